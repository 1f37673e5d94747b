//go:build linux

package provider

import (
	"context"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A Request is what every call that transfers data has in common.
type Request struct {
	// Kind is the class and the direction, such as fi.Tagged|fi.Send. They are the flags of the completion too.
	Kind  uint64
	Flags uint64
	// The local memory is Buf, and then the buffers in More. The provider keeps that slice.
	Buf  []byte
	More [][]byte

	Addr              uint64
	Tag, Ignore, Data uint64
	Context           uintptr
}

// The provider's own flags, in bits that libfabric leaves to providers.
const (
	UseDefaults = 1 << 60 // the call takes no flags, so the endpoint's op_flags apply
	Silent      = 1 << 61 // it is a form of fi_inject, which has no completion
	cancelled   = 1 << 62 // the operation is not to be posted again
)

const (
	unsupportedFlags = fi.Fence | fi.Trigger | fi.CommitComplete | fi.Multicast
	// opFlags is those that an endpoint can have as its defaults.
	opFlags = fi.Completion | fi.Inject | fi.TransmitComplete | fi.DeliveryComplete | fi.MatchComplete | fi.MultiRecv | unsupportedFlags
)

// InjectSize is the most that a call with fi.Inject may transfer.
const InjectSize = weft.EagerSize

func (r *Request) has(flags uint64) bool { return r.Flags&flags != 0 }

func (r *Request) length() int { return len(r.Buf) + totalLength(r.More) }

func totalLength(buffers [][]byte) (n int) {
	for _, b := range buffers {
		n += len(b)
	}
	return n
}

// gatherInto appends the bytes of a request's buffers to dst.
func (r *Request) gatherInto(dst []byte) []byte {
	dst = append(dst, r.Buf...)
	for _, b := range r.More {
		dst = append(dst, b...)
	}
	return dst
}

// scatter copies src to buffers.
func scatter(src []byte, buffers ...[]byte) {
	for _, b := range buffers {
		src = src[copy(b, src):]
	}
}

// An op is an operation that has not ended. Weft has it, or else it waits in a list.
type op struct {
	Request
	id       uint64 // in the table, and in Weft's completion
	endpoint *Endpoint
	link     *link // nil for a receive from any peer
	access   access
	sentTo   *weft.Peer // that is to confirm a send
	claim    weft.Claim // that a receive is for
	serial   uint64     // in the order of the endpoint's calls
	// Of a multi-receive: the room that ends it, and how much its messages have taken.
	minFree, taken int
	// staging holds the bytes where Weft cannot use the program's buffers as they are.
	staging []byte

	list       *opList // that it waits in, or nil
	prev, next *op
}

func (o *op) notify() weft.Notify { return weft.Notify{CQ: o.endpoint.domain.cq, ID: o.id} }

// completed handles a completion of Weft's.
func (o *op) completed(c *weft.Completion) {
	switch {
	case o.Kind&fi.Recv != 0:
		o.received(c)
	case o.Kind&fi.Send != 0:
		o.link.sent(o, c.From, c.Err)
	case o.Kind&fi.RemoteWrite != 0:
		o.noticed(c)
	default:
		o.link.accessEnded(o, c.Err)
	}
}

// finish reports the end of a transmit, or the failure of a receive, and frees the operation.
func (o *op) finish(err error) {
	if entry := o.endpoint.report(&o.Request, err); entry != nil && o.Kind&fi.Recv != 0 {
		entry.Flags, entry.Tag = entry.Flags|o.Flags&fi.MultiRecv, o.Tag
	}
	if o.claim.From != nil {
		o.claim.Discard() // or it would stay claimed, with no context that names it
	}
	o.free()
}

func (o *op) free() {
	e := o.endpoint
	if o.Kind&transmits != 0 {
		e.pendingTransmits--
	}
	e.domain.ops.put(o)
}

// cancel ends o with fi.ECANCELED, unless it is too late for that.
func (o *op) cancel() {
	o.Flags |= cancelled
	switch {
	case o.list == nil:
		o.endpoint.weft.Cancel(o.notify())
	case o.link == nil || o.list != &o.link.unconfirmed:
		e, l := o.endpoint, o.link
		o.list.remove(o)
		o.finish(context.Canceled)
		e.releaseHeld()
		if l != nil {
			l.advance()
		}
	}
}

// An opTable has the operations of a domain by their IDs, and keeps those that have ended for reuse.
type opTable struct {
	ops    []*op
	unused []uint64
	cursor int // where the last search has ended
}

// A burst of operations leaves only so much memory behind.
const (
	maxSpareOps     = 4096
	maxSpareStaging = 256
)

func (t *opTable) at(id uint64) *op { return t.ops[id] }

func (t *opTable) get() *op {
	id := uint64(len(t.ops))
	if n := len(t.unused); n > 0 {
		id, t.unused = t.unused[n-1], t.unused[:n-1]
	} else {
		t.ops = append(t.ops, nil)
	}
	if t.ops[id] == nil {
		t.ops[id] = &op{id: id}
	}
	return t.ops[id]
}

func (t *opTable) put(o *op) {
	o.endpoint, o.link = nil, nil
	if o.claim.From != nil {
		o.claim = weft.Claim{}
	}
	if cap(o.staging) > maxSpareStaging {
		o.staging, o.Request, o.access = nil, Request{}, access{}
	}
	if len(t.unused) >= maxSpareOps {
		t.ops[o.id] = nil
	}
	t.unused = append(t.unused, o.id)
}

// find returns an operation of e with this context, or nil. Programs seldom cancel, so there is no index. The search goes outward
// from the last one found, which makes it short for a program that cancels many, in either order.
func (t *opTable) find(e *Endpoint, context uintptr) *op {
	for distance := range len(t.ops) {
		for _, i := range [...]int{t.cursor + distance, t.cursor - distance} {
			if i < 0 || i >= len(t.ops) {
				continue
			}
			if o := t.ops[i]; o != nil && o.endpoint == e && o.Context == context {
				t.cursor = i
				return o
			}
		}
	}
	return nil
}

// each calls f for the operations of e. f may end any of them.
func (t *opTable) each(e *Endpoint, f func(*op)) {
	for i := range t.ops {
		if o := t.ops[i]; o != nil && o.endpoint == e {
			f(o)
		}
	}
}
