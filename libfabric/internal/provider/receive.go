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
	if e.directs(r) {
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

// directs reports whether a receive names its sender. Without the capability, a program may pass any address.
func (e *Endpoint) directs(r *Request) bool {
	return e.caps&fi.DirectedRecv != 0 && r.Addr != fi.AddrUnspec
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
		l.receives.insertBySerial(o)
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
	var truncated error
	if c.Err != nil {
		truncated = fi.ETRUNC
	}
	var released uint64
	if o.has(fi.MultiRecv) && !c.More {
		released = fi.MultiRecv
		o.Flags |= fi.Completion // the program has to learn that the buffer is its own again
	}
	length := min(c.Len, o.length()-c.Offset)
	if entry := o.endpoint.reportMessage(&o.Request, &c.Message, truncated); entry != nil {
		entry.Flags, entry.Buf, entry.Len, entry.Excess = entry.Flags|released, o.Buf[c.Offset:], length, c.Len-length
	}
	o.taken = c.Offset + length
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

// reportMessage is report for a receive that has a message.
func (e *Endpoint) reportMessage(r *Request, m *weft.Message, err error) *Entry {
	entry := e.report(r, err)
	if entry == nil {
		return nil
	}
	entry.Buf, entry.Len, entry.Tag, entry.Data = r.Buf, m.Len, m.Tag&^reservedBits, m.Data
	if m.Data != 0 || m.Tag&zeroData != 0 {
		entry.Flags |= fi.RemoteCQData
	}
	if e.caps&fi.Source != 0 {
		entry.Source = e.sourceOf(m.From)
	}
	return entry
}
