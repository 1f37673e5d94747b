package msg

import (
	"errors"
	"fmt"
	"net"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/notify"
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
		r.between.MoveTo(nil)
		switch {
		case e.closed:
			r.finish(notify.Message[P]{}, net.ErrClosed)
		case r.ReserveNext():
			r.start(e.matcher.FindMessage(r.entry.Pattern))
		default:
			r.between.MoveTo(&e.paused)
		}
	}
}

// readMany is the fast path for the oldest receive, which stays in the matcher. It leaves any message that could end or
// pause that to the general path. It returns the number of messages read.
func (c *Conn[P]) readMany(r *receive[P], limit int) (messages int) {
	buf, link := r.into.first, c.conn.Link
	limit = min(limit, r.LockParts())
	for stopAt := max(c.granted-lockedManyReads, wire.MaxCost); messages < limit && c.granted >= stopAt; messages++ {
		room := min(len(buf)-r.minFree, c.maxQuickRead)
		if room < 0 {
			break
		}
		tag, data, n := link.Read(wire.Eager, r.entry.Tag, r.entry.Ignore, buf[:room])
		if n < 0 {
			break
		}
		c.countDelivered(n)
		r.AppendPart(notify.Message[P]{From: c.peer, Tag: tag, Len: n, Data: data})
		buf = buf[n:]
	}
	r.UnlockParts(messages > 0)
	r.into.set(buf, nil)
	return messages
}

// lockedManyReads is how much credit's worth of messages readMany reads while it has the endpoint and the queue locked.
const lockedManyReads = 64 * (wire.Overhead + 64)
