package msg

import (
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/wire"
)

// A peer may only send what it has credit for, so a link is always read and control frames always pass.
//
// Credit is a promise of memory. A connected peer owns one floor of it, so that others cannot starve it,
// and borrows the rest from the endpoint. Idle peers cannot give credit back, so what they may sit on is
// capped: floors count for at most half of the budget, and wide windows for about a quarter.
const (
	floor     = 64 << 10
	maxWindow = 1 << 20

	// MinBudget is the smallest budget, for a peer and for an endpoint.
	MinBudget = floor
)

// A budget bounds the memory of an endpoint's unmatched messages.
type budget struct {
	limit, peerLimit int
	floors           int // the sum of the accounts' floors
	borrowed         int // the sum of what the accounts use beyond them
}

// An account is one peer's part of a budget.
type account struct {
	granted int // credit that the peer has not yet spent
	booked  int // what granted was when the books were last settled
	used    int // that, and the cost of its messages that wait
	floor   int // 0 until the budget has room for one, and after the peer has left
	window  int // what granted was last topped up to
	need    int // the cost of a message that the peer cannot send for lack of credit
}

func (a *account) borrowed() int { return max(a.used-a.floor, 0) }

// low reports whether it is time to top up the peer's credit.
func (a *account) low() bool { return 2*a.granted < a.window || a.need != 0 }

func (b *budget) room() int { return b.limit - b.borrowed - min(b.floors, b.limit/2) }

func (b *budget) change(a *account, used, floor int) {
	b.borrowed -= a.borrowed()
	a.used += used
	a.floor += floor
	b.floors += floor
	b.borrowed += a.borrowed()
}

// allowance returns how much more credit the peer can have now.
func (b *budget) allowance(a *account) int {
	b.change(a, a.granted-a.booked, 0)
	a.booked = a.granted
	if a.floor == 0 && b.room() >= floor {
		b.change(a, 0, floor)
	}
	if a.window != 0 && b.borrowed < b.limit/4 { // it has used up its first credit
		a.window = max(floor, min(maxWindow, b.limit/16))
	} else {
		a.window = floor
	}
	affordable := max(a.floor-a.used, 0) + max(b.room(), 0)
	return max(min(a.window-a.granted, b.peerLimit-a.used, affordable), 0)
}

func (b *budget) grant(a *account, amount int) {
	b.change(a, amount, 0)
	a.booked += amount
	if a.granted += amount; a.granted >= a.need {
		a.need = 0
	}
}

// depart leaves only the peer's waiting messages on the books.
func (b *budget) depart(a *account) {
	b.change(a, -a.booked, -a.floor)
	*a = account{used: a.used}
}

// spend books a message that has come and waits. Its cost stays in use until release. One that goes straight to
// a receive is only taken off granted.
func (a *account) spend(cost int) {
	a.granted -= cost
	a.booked -= cost
}

// release frees the budget of a message that no longer waits.
func (c *Conn[P]) release(cost int) {
	c.ep.budget.change(&c.account, -cost, 0)
	if !c.ep.starved.Empty() {
		c.ep.feedStarved()
	}
}

// feedStarved hands out the room in the endpoint's budget, in the order in which peers ran short.
func (e *Endpoint[P]) feedStarved() {
	for c := e.starved.Front(); c != nil && e.budget.room() >= c.account.need-c.account.granted; c = e.starved.Front() {
		e.starved.Remove(&c.starving)
		c.post()
	}
}

// writeCredit tops up the peer's credit, if that is worth a frame.
func (c *Conn[P]) writeCredit() bool {
	a, b := &c.account, &c.ep.budget
	if !c.admitted || !c.owesCredit && !a.low() {
		return true
	}
	amount, worthwhile := b.allowance(a), floor/4
	if a.need != 0 {
		worthwhile = a.need - a.granted
	}
	if amount >= worthwhile || c.owesCredit {
		if !c.write(wire.Header{Kind: wire.Credit, A: uint64(amount)}) {
			return false
		}
		b.grant(a, amount)
		c.owesCredit = false
	}
	// A peer held back by its own budget is topped up when one of its messages is received.
	if short := a.need - a.granted; short <= 0 || short > b.peerLimit-a.used {
		c.ep.starved.Remove(&c.starving)
	} else if !c.starving.Linked() {
		c.ep.starved.Push(&c.starving)
	}
	return true
}

func (c *Conn[P]) onStarved(cost uint64) error {
	if cost > wire.MaxCost {
		return errs.Protocolf("no message costs %d", cost)
	}
	c.account.need = 0
	if int(cost) > c.account.granted { // or else enough credit is on its way
		c.account.need = int(cost)
	}
	return nil
}
