package msg

import (
	"errors"
	"fmt"
	"net"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A receive of many messages is an ordinary one that starts again after each, with the rest of its buffer and its old place
// in the order. In between it is among the endpoint's continuing receives, or among its paused ones while its queue is full.

var errNoQueue = errors.New("weft: a receive of many messages needs a CQ, which tells where each one is")

// PostRecvMany starts receiving messages into buf, until fewer than minFree bytes are left.
func (e *Endpoint[P]) PostRecvMany(m Match[P], buf []byte, minFree int, t *notify.Target[P]) error {
	switch {
	case t.CQ == nil:
		return errNoQueue
	case minFree < 1:
		return fmt.Errorf("%w: minFree is at least 1, not %d", errs.ErrOutOfRange, minFree)
	}
	e.mu.Lock()
	defer e.unlock()
	if err := e.check(m); err != nil {
		return err
	}
	if err := t.Reserve(e.engine); err != nil {
		return err
	}
	if e.manyFrames == nil {
		e.manyFrames = new([maxManyReads]transport.Frame)
	}
	r := e.newReceive(m, buf, nil)
	r.minFree = minFree
	r.Post(t)
	r.between.MoveTo(&e.continuing)
	return nil
}

// goesOn reports whether r has room for more after a message of this length.
func (r *receive[P]) goesOn(length int) bool {
	return r.minFree > 0 && r.into.length-length >= r.minFree
}

// Resume implements notify.Resumer.
func (r *receive[P]) Resume() {
	if e := r.ep; r.between.In() == &e.paused {
		r.between.MoveTo(&e.continuing)
	}
}

// continueReceives starts those again that have just had a message. It is put off until the endpoint is unlocked, so that
// whoever pairs messages with receives need not expect others to be taken meanwhile.
func (e *Endpoint[P]) continueReceives() {
	for r := e.continuing.Front(); r != nil; r = e.continuing.Front() {
		r.takeWaiting()
	}
}

// takeWaiting goes on until r has to wait, or has ended. Between two messages it lets others have the endpoint's lock.
func (r *receive[P]) takeWaiting() {
	for e := r.ep; ; {
		r.between.MoveTo(nil)
		switch {
		case e.closed:
			r.finish(notify.Message[P]{}, net.ErrClosed)
		case r.ReserveNext():
			r.start(e.matcher.FindMessage(r.entry.Pattern))
		default:
			r.between.MoveTo(&e.paused)
		}
		if r.between.In() != &e.continuing {
			return
		}
		if e.mu.Wanted() && e.matcher.HasMessages() {
			r.between.MoveTo(&e.paused)
			e.mu.Unlock()
			e.mu.Lock()
			if r.between.In() != &e.paused {
				return
			}
		}
	}
}

// maxManyReads is how many messages readMany reads while it has the endpoint and the queue locked.
const maxManyReads = 128

// readMany is the fast path after a message that has gone to a receive of many, which stays in the matcher. The next ones go
// to the same receive if they have the same tag, or if it is the oldest of all. A message that could end or pause it is left to
// the general path. It returns the number of messages read.
func (c *Conn[P]) readMany(limit int) int {
	e := c.ep
	r := e.matcher.FindReceive(c.source, c.manyTag, nil)
	c.readsMany = r != nil && r.minFree > 0 && sys.OnHeap(r.into.first)
	if !c.readsMany || r.into.length < r.minFree {
		return 0
	}
	tag, ignore := c.manyTag, uint64(0)
	if e.matcher.NextInOrder() == &r.entry {
		ignore = r.entry.Ignore
	}
	buf := r.into.first[:min(r.into.length-r.minFree, c.maxQuickRead)]
	affordable := max(c.granted-2*len(buf), 0) / wire.Cost(0)
	frames, cost := c.readFrames(tag, ignore, buf, e.manyFrames[:min(limit, maxManyReads, affordable, r.LockParts())])
	bytes := r.ReportParts(c.peer, frames)
	c.countDelivered(len(frames), bytes, cost)
	r.into.set(r.into.first[bytes:], nil)
	return len(frames)
}

// readFrames reads messages to buf, one behind the other. It returns the start of out, which describes them, and their cost.
func (c *Conn[P]) readFrames(tag, ignore uint64, buf []byte, out []transport.Frame) (frames []transport.Frame, cost int) {
	on := c.conn
	if on.Ring != nil {
		if n := on.Ring.ReadMany(tag, ignore, buf, out); n > 0 {
			return out[:n], n * wire.Cost(transport.MaxMany)
		}
	}
	for frames = out[:0]; len(frames) < len(out) && on.Buffered(transport.Readable); {
		a, b, n := on.Link.Read(wire.Eager, tag, ignore, buf)
		if n < 0 {
			break
		}
		frames, buf, cost = append(frames, transport.Frame{A: a, B: b, Len: n}), buf[n:], cost+wire.Cost(n)
	}
	return frames, cost
}
