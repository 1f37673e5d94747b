package msg

import (
	"cmp"
	"fmt"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/wire"
)

// How a large message ends at its receiver: delivered, discarded or withdrawn.

// finishWhole ends the receives that have all their bytes. It runs after the frames of a turn, so a message whose Withdraw
// is among those is not delivered. On a ring it also waits for every Withdraw that the sender had counted by the end of the copy,
// since the sender may have been changing the bytes. Messages of up to a quantum end in the order in which they began.
func (c *Conn[P]) finishWhole() (status progress.Status) {
	for c.whole > 0 {
		a := c.nextWhole()
		if a == nil {
			break
		}
		a.finishPull(nil)
		status = progress.Worked
	}
	return status
}

func (c *Conn[P]) nextWhole() *arrival[P] {
	for r := range c.pulls.All() {
		if a := r.message; a.whole && r.withdrawals <= c.withdrawals {
			return a
		} else if a.length <= quantum {
			break
		}
	}
	return nil
}

// finishPull ends the receive, and the send with it. If the buffer has faulted and the sender cannot be told, the message stays.
func (a *arrival[P]) finishPull(fault error) {
	c, message := a.conn, a.describe()
	a.stopPull()
	c.ep.mu.Lock()
	defer c.unlockEndpoint()
	if r := a.receive; r.cancelled != nil || fault != nil && !c.conn.Has(wire.MessageFaults) {
		a.tell(wire.Pause, 0)
		r.Abort(fault)
		return
	}
	r := a.unpair()
	switch {
	case fault != nil:
		a.tell(wire.Done, wire.Faulted)
		a.forget()
	case r.loan != nil:
		a.keepAsLoan(r.loan)
	default:
		a.consume()
	}
	r.received(message, fault)
}

// consume ends a large message that was received or discarded. Like forget, it needs both locks.
func (a *arrival[P]) consume() {
	if a.byID.Linked() {
		a.acknowledge(0)
	}
	a.forget()
}

func (a *arrival[P]) acknowledge(flags uint64) {
	a.conn.stats.countReceived(a.length)
	a.conn.readCount++
	a.tell(wire.Done, flags)
}

func (a *arrival[P]) forget() {
	a.conn.announced.Remove(&a.byID)
	a.free()
}

var errSendersMemory = fmt.Errorf("%w, which cannot read its buffer: %w", errs.ErrWithdrawn, errs.ErrBadMemory)

func (c *Conn[P]) onWithdraw(id, flags uint64) error {
	c.withdrawals++
	if c.whole > 0 {
		c.conn.MarkBacklog()
	}
	a, err := c.offer(id)
	if a == nil {
		return err
	}
	if !a.hasReads() {
		a.endWithdrawn(flags)
	} else if !a.pulling.fetch.withdrawn {
		a.pulling.fetch.withdrawn = true
		a.haltReads()
		c.conn.AfterMoves(func() { c.announced.Get(id).endWithdrawn(flags) })
	}
	return nil
}

// endWithdrawn does nothing to a nil message.
func (a *arrival[P]) endWithdrawn(flags uint64) {
	if a == nil {
		return
	}
	c := a.conn
	a.stopPull()
	if flags&wire.WantsDone != 0 {
		a.tell(wire.Done, 0)
	}
	message, why, faulted := a.describe(), errs.ErrWithdrawn, flags&wire.Faulted != 0
	if faulted {
		why = errSendersMemory
	}
	c.ep.mu.Lock()
	defer c.unlockEndpoint()
	switch r := a.drop(why); {
	case r == nil:
	case faulted && r.from != nil: // a wildcard receive never fails because of a peer
		r.finish(message, cmp.Or(r.cancelled, why))
	default:
		c.ep.restoreReceives([]*receive[P]{r})
	}
}

// drop ends a large message that will never be sent, after stopPull. It returns the receive that has to go back to its
// place, if there is one. It needs both locks.
func (a *arrival[P]) drop(why error) (unpaired *receive[P]) {
	c := a.conn
	if a.receive != nil {
		unpaired = a.unpair()
	}
	switch {
	case !a.claimed:
		c.ep.matcher.RemoveMessage(&a.entry)
		a.forget()
		return unpaired
	case unpaired != nil:
		unpaired.finish(a.describe(), why)
		a.forget()
	default: // the claim's holder learns of it later
		a.gone = why
		c.announced.Remove(&a.byID)
	}
	return nil
}
