package msg

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A transfer is the receiving side of a large message.
//
// Its bytes never change while it is on offer. So when a pull starts again, pieces of the earlier one that
// are still on their way need no telling apart: any piece that continues what is there is good.
type transfer[P any] struct {
	id      uint64
	byID    list.Node[arrival[P]]
	receive *receive[P] // that pulls it
	got     int
	told    ticket // the latest control frame about it
	quiet   int32  // sweeps for which it has kept a wildcard receive waiting
	pieces  uint32 // the connection's count during those
	gone    error  // why a claimed one can no longer be had
}

func (c *Conn[P]) onOffer(tag, length uint64) error {
	limit := cmp.Or(c.ep.cfg.MaxMessage, math.MaxInt)
	if length <= wire.EagerSize || length > uint64(limit) || wire.Overhead > c.account.granted {
		return errUnwelcome(length)
	}
	a := c.newArrival(tag, int(length))
	a.id, a.byID.Value = c.announces, a
	c.announces++
	c.announced.Push(a.id, &a.byID)
	a.wait()
	return nil
}

// offer returns the large message that a frame is about, or nil if this end is done with it.
func (c *Conn[P]) offer(id uint64) (*arrival[P], error) {
	if id >= c.announces {
		return nil, errs.Protocolf("a frame about message %d, which was never offered", id)
	}
	return c.announced.Get(id), nil
}

func (a *arrival[P]) tell(kind wire.Kind, b uint64) {
	if c := a.conn; c.writable() {
		a.told = c.control.supersede(a.told, wire.Header{Kind: kind, A: a.id, B: b})
		c.postControl()
	}
}

func (a *arrival[P]) pull(r *receive[P]) {
	a.receive, r.pulling, a.got = r, a, 0
	a.conn.pulls.Push(&r.pull)
	a.ask()
	a.conn.used()
}

// detach parts a from the receive that pulls it, and returns that.
func (a *arrival[P]) detach() *receive[P] {
	r := a.receive
	r.stopFetching(a)
	a.conn.pulls.Remove(&r.pull)
	a.receive, r.pulling = nil, nil
	return r
}

func (a *arrival[P]) pause() *receive[P] {
	r := a.detach()
	a.tell(wire.Pause, 0)
	return r
}

// place returns where n bytes from offset belong, if they continue a pull.
func (a *arrival[P]) place(offset uint64, n int) []byte {
	if a == nil || a.receive == nil || a.receive.fetch.end != 0 || offset != uint64(a.got) || n > a.length-a.got ||
		!sys.OnHeap(a.receive.buf) {
		return nil
	}
	return a.receive.buf[offset:][:n]
}

func (c *Conn[P]) onData(id, offset uint64, piece []byte) error {
	a, err := c.offer(id)
	if a == nil {
		return err
	}
	if offset > uint64(a.length) || len(piece) > a.length-int(offset) {
		return errs.Protocolf("%d bytes at offset %d of a message of %d", len(piece), offset, a.length)
	}
	end := int(offset) + len(piece)
	// After goodbye the sender could not be told, and would report a message as lost that was delivered.
	if a.receive != nil && a.receive.fetch.end == 0 && int(offset) <= a.got && end > a.got && c.writable() {
		a.gain(int(offset), piece)
	}
	return nil
}

// gain takes a piece that continues what has come, and reports whether that has ended the receive.
func (a *arrival[P]) gain(offset int, piece []byte) (ended bool) {
	if err := sys.CopyTo(a.receive.buf[offset:], piece); err != nil {
		a.fault(err)
		return true
	}
	a.conn.pieces++
	if a.got = offset + len(piece); a.got < a.length {
		return false
	}
	r, message := a.detach(), a.describe()
	a.consume()
	r.finish(message, nil)
	return true
}

// fault ends a receive whose buffer has faulted, and the send with it. If the sender cannot be told, the message stays.
func (a *arrival[P]) fault(err error) {
	if a.conn.features&wire.MessageFaults == 0 {
		a.receive.Abort(err)
		return
	}
	r, message := a.detach(), a.describe()
	a.tell(wire.Done, wire.Faulted)
	a.free()
	r.finish(message, err)
}

var errSendersMemory = fmt.Errorf("%w, which cannot read its buffer: %w", errs.ErrWithdrawn, errs.ErrBadMemory)

func (c *Conn[P]) onWithdraw(id, flags uint64) error {
	a, err := c.offer(id)
	if a == nil {
		return err
	}
	told, message, why := a.told, a.describe(), errs.ErrWithdrawn
	faulted := flags&wire.Faulted != 0
	if faulted {
		why = errSendersMemory
	}
	r := a.vanish(why)
	if flags&wire.WantsDone != 0 && c.writable() {
		c.control.supersede(told, wire.Header{Kind: wire.Done, A: id})
		c.backlog = true
	}
	switch {
	case r == nil:
	case faulted && r.from != nil: // a wildcard receive never fails because of a peer
		r.finish(message, why)
	case !r.settle():
		r.enlist()
	}
	return nil
}

// vanish ends a large message that will never be sent. It returns the receive that has to go back to its
// place, if there is one.
func (a *arrival[P]) vanish(why error) (orphan *receive[P]) {
	c := a.conn
	if a.receive != nil {
		orphan = a.detach()
	}
	switch {
	case !a.claimed:
		c.ep.matcher.RemoveMessage(&a.entry)
		a.free()
		return orphan
	case orphan != nil:
		orphan.finish(a.describe(), why)
		a.free()
	default: // the claim's holder learns of it later
		a.gone = why
		c.announced.Remove(&a.byID)
	}
	return nil
}

// checkStalls frees the wildcard receives that the peer has kept waiting for more than patience sweeps. A piece of any
// message counts for all, since they take turns. It reports whether any such receive was waiting.
func (c *Conn[P]) checkStalls(patience int) (waiting bool) {
	var stalled []*arrival[P]
	for r := range c.pulls.All() {
		if r.from != nil {
			continue
		}
		a := r.pulling
		if waiting = true; a.pieces != c.pieces {
			a.pieces, a.quiet = c.pieces, 0
		}
		if a.quiet++; int(a.quiet) > patience {
			stalled = append(stalled, a)
		}
	}
	if stalled != nil {
		c.stall(stalled)
	}
	return waiting
}

// stall hides messages from wildcard receives until the peer is heard from, and asks it to speak.
func (c *Conn[P]) stall(messages []*arrival[P]) {
	slices.SortFunc(messages, func(a, b *arrival[P]) int { return int(a.id - b.id) })
	c.ep.matcher.Hide(&messages[0].entry)
	if !c.stalled {
		c.stalled = true
		c.ping()
		c.ep.cfg.OnStall(c.peer)
	}
	var orphans []*receive[P]
	for _, a := range messages {
		a.quiet = 0
		orphans = append(orphans, a.pause())
		c.ep.returned = append(c.ep.returned, &a.entry)
	}
	c.ep.offerReturned()
	restore(orphans)
}

// resume undoes stall.
func (c *Conn[P]) resume() {
	c.stalled = false
	for _, m := range c.ep.matcher.Show(c.source) {
		m.Value.seekReceive()
	}
}
