package msg

import (
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/wire"
)

// A peer may only send what it has credit for, so a link is always read and control frames always pass.
//
// Credit is a promise of memory. A peer owns one floor of it, so that others cannot starve it, and borrows the
// rest from the endpoint, which keeps some room back for the floors of newcomers. Idle peers cannot give credit
// back, so what they may sit on is capped: floors count for at most half of the budget, and wide windows for
// about a quarter.
const (
	floor     = 64 << 10
	maxWindow = 1 << 20

	// MinPeerBudget is the smallest budget for a peer.
	MinPeerBudget = floor
	// MinBudget is the smallest budget for an endpoint.
	MinBudget = 4 * floor
)

// A budget bounds the memory of an endpoint's unmatched messages.
type budget struct {
	limit, peerLimit int
	floors           int // the sum of the accounts' floors
	borrowed         int // the sum of what the accounts use beyond them
}

// An account is one peer's part of a budget.
type account struct {
	booked int  // the credit that the peer had not yet spent when the account was last settled
	used   int  // that, and the cost of its messages that wait
	floor  int  // 0 until the budget has room for one, and after the peer has left
	window int  // what its credit was last topped up to
	need   int  // the cost of a message that the peer cannot send for lack of credit
	short  bool // the last top-up has left it with too little
}

func (a *account) borrowed() int { return max(a.used-a.floor, 0) }

func (b *budget) room() int { return b.limit - b.borrowed - min(b.floors, b.limit/2) }

// reserve is the room that is not lent.
func (b *budget) reserve() int { return max(floor, b.limit/8) }

// roomFor returns the room that it takes to meet the peer's need.
func (b *budget) roomFor(a *account) int {
	if a.floor == 0 {
		return floor
	}
	return a.need - a.booked - max(a.floor-a.used, 0) + b.reserve()
}

func (b *budget) change(a *account, used, floor int) {
	b.borrowed -= a.borrowed()
	a.used += used
	a.floor += floor
	b.floors += floor
	b.borrowed += a.borrowed()
}

// settle books the messages that have gone straight to a receive, which only the connection has counted.
func (b *budget) settle(a *account, granted int) {
	b.change(a, granted-a.booked, 0)
	a.booked = granted
}

// allowance returns how much more credit the peer can have now.
func (b *budget) allowance(a *account) int {
	if a.floor == 0 {
		if b.room() < floor {
			return 0
		}
		b.change(a, 0, floor)
	}
	if a.window != 0 && b.borrowed < b.limit/4 { // it has used up its first credit
		a.window = max(floor, min(maxWindow, b.limit/16))
	} else {
		a.window = floor
	}
	affordable := max(a.floor-a.used, 0) + max(b.room()-b.reserve(), 0)
	return max(min(a.window-a.booked, b.peerLimit-a.used, affordable), 0)
}

func (b *budget) grant(a *account, amount int) {
	b.change(a, amount, 0)
	a.booked += amount
	if a.booked >= a.need {
		a.need = 0
	}
}

// leaveBudget leaves only the peer's waiting messages on its account. They keep its handle from being freed, so that counts too.
func (c *Conn[P]) leaveBudget() {
	if c.unmatched > 0 {
		c.charged = c.footprint
		c.countWaiting(0, c.charged)
	}
	a := &c.account
	c.ep.budget.change(a, c.charged-a.booked, -a.floor)
	*a = account{used: a.used}
	c.starving.MoveTo(nil)
	c.ep.topUpNextStarved()
}

// release frees the budget of a message that no longer waits.
func (c *Conn[P]) release(cost int) {
	c.ep.budget.change(&c.account, -cost, 0)
	c.ep.topUpNextStarved()
	if c.account.short {
		c.queueUpdate()
	}
}

// topUpNextStarved queues a top-up for the peer that has waited longest for room in the endpoint's budget, if there now is
// some. That top-up calls this again, for the next peer.
func (e *Endpoint[P]) topUpNextStarved() {
	c := e.newcomers.Front() // they may have the reserve, so room for anyone is room for them
	if c == nil {
		c = e.borrowers.Front()
	}
	if c != nil && e.budget.room() >= e.budget.roomFor(&c.account) {
		c.queueUpdate()
	}
}

// grantCredit tops up the peer's credit, if that is due and worth a frame. It needs no room in the link, since other peers may
// be waiting for this one to have had its share of the budget.
func (c *Conn[P]) grantCredit() {
	if c.conn.Admitted() && c.unsentCredit == 0 && (c.owesCredit || c.granted < c.topUpAt) {
		c.ep.mu.Lock()
		c.topUp()
		c.unlockEndpoint()
	}
}

func (c *Conn[P]) writeCredit() bool {
	if !c.owesCredit || !c.conn.Admitted() {
		return true
	}
	if c.conn.WriteHeader(wire.Header{Kind: wire.Credit, A: uint64(c.unsentCredit)}) {
		c.owesCredit, c.unsentCredit = false, 0
	}
	return !c.owesCredit
}

// topUp needs both locks.
func (c *Conn[P]) topUp() {
	a, b := &c.account, &c.ep.budget
	b.settle(a, c.granted)
	amount, worthwhile := 0, floor/4
	if c.cannotReceive == nil { // without credit, any message breaks the protocol
		amount = b.allowance(a)
	}
	if a.need != 0 {
		worthwhile = a.need - a.booked
	}
	if amount >= worthwhile || c.owesCredit {
		b.grant(a, amount)
		c.granted, c.unsentCredit, c.owesCredit = a.booked, amount, true
	}
	c.topUpAt = max(a.window/2, a.need)
	c.pauseAt = max(c.granted-readBatch, c.topUpAt)
	a.short = c.granted < c.topUpAt
	c.queueForBudget(true)
}

// queueForBudget keeps c among the endpoint's starved peers for just as long as that budget is all that
// holds it back. One held back by its own is topped up when one of its messages is received.
func (c *Conn[P]) queueForBudget(canWrite bool) {
	a, e := &c.account, c.ep
	var queue *list.List[Conn[P]]
	if short := a.need - a.booked; canWrite && short > 0 && short <= e.budget.peerLimit-a.used {
		if queue = &e.borrowers; a.floor == 0 {
			queue = &e.newcomers
		}
	}
	if queue != c.starving.In() {
		c.starving.MoveTo(queue)
	}
	e.topUpNextStarved()
}

func (c *Conn[P]) onStarved(cost uint64) error {
	if cost > wire.MaxCost || c.cannotReceive != nil {
		return errs.Protocolf("no message that the peer may send costs %d", cost)
	}
	a := &c.account
	c.ep.mu.Lock()
	defer c.unlockEndpoint()
	a.need = 0
	if int(cost) > c.granted { // or else enough credit is on its way
		a.need = int(cost)
	}
	c.topUpAt = max(a.window/2, a.need)
	c.queueForBudget(false) // until the top-up has been tried
	c.conn.MarkBacklog()
	return nil
}
