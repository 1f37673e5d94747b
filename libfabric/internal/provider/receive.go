//go:build linux

package provider

import (
	"context"
	"errors"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A receive that names its sender can be posted only once there is a connection. It waits in its link until then. So that messages
// still go to the oldest receive, a later one that could take its message is held meanwhile, and so are all that follow.

// Receive is every call that receives a message, or peeks at one.
func (e *Endpoint) Receive(r *Request) error {
	e.domain.lock()
	err := e.receive(r)
	e.domain.unlock()
	return err
}

// MayDefer returns the classes of message whose receives may wait for the domain's next call, if they are for at most InjectSize bytes.
// Nobody can tell: the sender of such a message does not wait for its receive, and this end learns of it only by a call. That does
// not hold if a thread can be asleep in one.
func (e *Endpoint) MayDefer() uint64 {
	e.domain.lock()
	defer e.domain.unlock()
	c := *e.counter(fi.Recv)
	if e.state != enabled || e.caps&fi.Recv == 0 || e.rx.cq == nil || e.rx.cq.blocking || c != nil && c.blocking {
		return 0
	}
	return e.caps & messages
}

// PostDeferred is Receive for [Deferred.Drain]. The call has returned long since, so an error becomes an entry.
func (e *Endpoint) PostDeferred(r *Request) {
	if err := e.receive(r); err != nil {
		e.report(r, &Entry{Source: fi.AddrNotAvail, Err: err})
	}
}

func (e *Endpoint) receive(r *Request) (err error) {
	if err := e.admit(r, &e.rx); err != nil {
		return err
	}
	switch {
	case r.Tag&^r.Ignore&reservedBits != 0, r.has(fi.MultiRecv) && len(r.More) > 0, r.has(fi.Claim) && r.Context == 0:
		return fi.EINVAL
	case r.has(fi.Claim) && !r.has(fi.Peek):
		return e.receiveClaimed(r)
	case r.has(fi.Discard) && !r.has(fi.Peek):
		return fi.EBADFLAGS
	}
	var l *link
	if e.caps&fi.DirectedRecv != 0 && r.Addr != fi.AddrUnspec {
		if l, err = e.linkAt(r.Addr); err != nil {
			return err
		}
	}
	o := e.newOp(r, l)
	o.minFree = max(e.minMultiRecv, 1)
	if !e.held.empty() || o.wouldPass() {
		e.held.push(o)
	} else {
		o.place()
	}
	return nil
}

// MinMultiRecv is FI_OPT_MIN_MULTI_RECV.
func (e *Endpoint) MinMultiRecv() int {
	e.domain.lock()
	defer e.domain.unlock()
	return e.minMultiRecv
}

// SetMinMultiRecv sets that for later receives.
func (e *Endpoint) SetMinMultiRecv(n int) {
	e.domain.lock()
	defer e.domain.unlock()
	e.minMultiRecv = n
}

func (r *Request) match() weft.Match {
	return weft.Match{Tag: r.weftTag(), Ignore: r.Ignore&^untagged | zeroData}
}

// wouldPass reports whether o, if it were posted now, could take the message of an older receive that waits for a dial.
func (o *op) wouldPass() bool {
	if o.link != nil || len(o.endpoint.dialling) == 0 {
		return false
	}
	m := o.match()
	for l := range o.endpoint.dialling {
		for older := l.receives.front; older != nil; older = older.next {
			if n := older.match(); (m.Tag^n.Tag)&^(m.Ignore|n.Ignore) == 0 {
				return true
			}
		}
	}
	return false
}

// releaseHeld places the held receives that need wait no longer.
func (e *Endpoint) releaseHeld() {
	for o := e.held.front; o != nil && !o.wouldPass(); o = e.held.front {
		e.held.remove(o)
		o.place()
	}
}

// place posts a receive, or has it wait for its sender's connection.
func (o *op) place() {
	m, l := o.match(), o.link
	if l != nil {
		m.From = l.sourceFor(m)
	}
	switch {
	case o.has(fi.Peek):
		o.peek(m)
	case l == nil || m.From != nil:
		o.postReceive(m)
	default:
		l.receives.push(o)
		if !l.closedCleanly() {
			l.dial()
		}
	}
}

// sourceFor returns the connection on which the next message for m is or will be, or nil if there is none.
func (l *link) sourceFor(m weft.Match) *weft.Peer {
	p := l.current()
	if len(l.former) == 0 {
		return p
	}
	for _, m.From = range l.withMessages() {
		if _, found := l.endpoint.weft.Probe(m); found {
			return m.From
		}
	}
	return p
}

func (o *op) postReceive(m weft.Match) {
	var err error
	if in := (weft.Incoming{Buf: o.Buf, Truncate: true}); o.has(fi.MultiRecv) {
		o.taken = 0
		err = o.endpoint.weft.PostRecvMany(m, in, o.minFree, o.notify())
	} else {
		err = o.endpoint.weft.PostRecvMessage(m, in, o.notify(), o.More...)
	}
	if err != nil {
		o.finish(err)
	}
}

// received handles a completion of a receive.
func (o *op) received(c *weft.Completion) {
	if c.Err != nil && !errors.Is(c.Err, weft.ErrTruncated) {
		o.receiveFailed(c)
		return
	}
	entry, room := o.endpoint.describe(&c.Message), o.length()-c.Offset
	if c.Err != nil {
		entry.Len, entry.Excess, entry.Err = room, c.Len-room, fi.ETRUNC
	}
	if o.has(fi.MultiRecv) {
		entry.Buf, o.taken = o.Buf[c.Offset:], c.Offset+entry.Len
		if !c.More {
			entry.Flags |= fi.MultiRecv
		}
	} else {
		entry.Buf = o.Buf
	}
	o.endpoint.report(&o.Request, &entry)
	if !c.More {
		o.free()
	}
}

// receiveFailed ends a receive, unless its sender has only closed its endpoint or has been replaced.
func (o *op) receiveFailed(c *weft.Completion) {
	l := o.link
	switch {
	case l == nil || !peerEnded(c.Err) || l.current() == nil && !l.closedCleanly():
		o.finish(c.Err)
	case o.has(cancelled):
		o.finish(context.Canceled)
	default:
		if o.has(fi.MultiRecv) {
			o.Buf = o.Buf[o.taken:]
		}
		o.place()
	}
}

// describe returns the entry for a message.
func (e *Endpoint) describe(m *weft.Message) Entry {
	entry := Entry{Len: m.Len, Tag: m.Tag &^ reservedBits, Data: m.Data, Source: e.sourceOf(m.From)}
	if m.Data != 0 || m.Tag&zeroData != 0 {
		entry.Flags = fi.RemoteCQData
	}
	return entry
}
