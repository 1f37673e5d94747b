package msg

import (
	"time"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
	"github.com/weft/weft/internal/wire"
)

// inbound is what a connection knows of the peer's messages, under its own lock.
type inbound[P any] struct {
	granted     int                    // credit that the peer has not yet spent
	topUpAt     int                    // the credit below which it gets more
	announced   list.Table[arrival[P]] // its large messages, by id
	announces   uint64                 // how many it ever offered
	pulls       list.List[receive[P]]  // the receives that are pulling one of those
	fetchers    list.List[receive[P]]  // those that have reads to start
	fetches     uint64                 // the serial number of the latest Pull
	whole       int                    // how many of the pulls have all their bytes
	withdrawals uint64                 // counts the Withdraw frames that have come
	move        transport.Move
	pieces      uint32 // counts those that have come
	stalled     bool   // some of its messages are hidden from wildcard receives

	readsMany bool   // the latest message has gone to a receive of many
	manyTag   uint64 // of that message

	pauseAt int // the credit below which the fast path calls pauseReading
	// readCount is what MessagesReceived would be if the fast path had read nothing since leftSince.
	readCount uint64
	leftSince time.Duration
	kept      int // messages that maintenance has taken since then

	silence silence
}

// matching is what the endpoint knows of them, under its lock.
type matching[P any] struct {
	account  account
	starving list.Place[Conn[P]]   // among the endpoint's newcomers or borrowers
	charged  int                   // of the footprint, what counts against the budget because messages keep it from being freed
	directed list.List[receive[P]] // the waiting receives that name this peer
	endErr   error                 // what those get once the connection has ended
	closed   bool                  // by this end

	// waiting counts those receives and the unmatched messages. The fast path reads it without the endpoint's lock.
	waiting wait.Hint[int]

	unmatched, unmatchedBytes int
	failedReceives            uint64
}

// An arrival is a message that has come and is not yet delivered: a copy of an eager one, or the offer of a
// large one. It is waiting in the matcher, being pulled, or claimed. The endpoint's lock guards it, apart from its transfer.
// With its share of the matcher's tables it must fit in wire.Overhead.
type arrival[P any] struct {
	entry             match.Message[arrival[P]]
	conn              *Conn[P]
	length            int
	word              uint64      // the sender's Data
	data              []byte      // the message, or the extents of its Offer
	generation        uint64      // tells a Claim that this is still its message
	receive           *receive[P] // that an offered one is paired with
	gone              error       // why a claimed one can no longer be had
	loan              *loan       // of an offered one that is borrowed
	offered, lent     bool
	claimed, borrowed bool
	tooLong           bool // a receive has failed because of its length

	// These are of the transfer, and are here to save room.
	pushed bool // its pieces are coming unasked, and none has been dropped
	whole  bool // the pull has all its bytes

	transfer[P]
}

// cost returns what it counts against the budget.
func (a *arrival[P]) cost() int { return wire.Overhead + cap(a.data) }

func (a *arrival[P]) describe() notify.Message[P] {
	return notify.Message[P]{From: a.conn.peer, Tag: a.entry.Tag, Len: a.length, Data: a.word}
}

// ReceiveEager implements conn.Messages.
func (c *Conn[P]) ReceiveEager(tag, data uint64, payload []byte) error {
	e := c.ep
	if len(payload) > e.maxEager || wire.Cost(len(payload)) > c.granted {
		return errUnwelcome(uint64(len(payload)))
	}
	if c.stalled {
		c.endStall()
	}
	if c.conn.Unawaited() && e.waiting.Load()&receivesWaiting == 0 && c.leavesMessage() {
		return conn.ErrLeaveFrame
	}
	e.mu.Lock()
	awaited := e.matcher.HasReceives()
	if r := e.matcher.FindReceive(c.source, tag, nil); r == nil || !c.deliver(r, tag, data, payload) {
		c.keep(tag, data, payload)
	}
	c.unlockEndpoint()
	if awaited && e.waiting.Load()&receivesWaiting == 0 { // the next receive can read its message from the link, with one copy
		c.conn.EndTurn()
	}
	c.countDelivered(1, len(payload), wire.Cost(len(payload)))
	if c.granted < c.topUpAt {
		c.conn.MarkBacklog()
	}
	return nil
}

// countDelivered follows eager messages that a turn has taken from the link.
func (c *Conn[P]) countDelivered(messages, bytes, cost int) {
	c.readCount += uint64(messages)
	c.stats.MessagesReceived += uint64(messages)
	c.stats.BytesReceived += uint64(bytes)
	c.granted -= cost
}

const (
	// leaveFor is how long maintenance leaves messages in a link, with a few links hot. It grows with their number, so that a
	// reader has time to visit them all.
	leaveFor = time.Millisecond
	// maxKeptInARow is how many messages maintenance takes from one link before it leaves the next again.
	maxKeptInARow = 64
)

// leavesMessage reports whether maintenance should leave a message that nobody waits for in the link. The program is busy
// receiving, and is several times faster if it reads its messages from there.
func (c *Conn[P]) leavesMessage() bool {
	now := sys.Now()
	if c.readCount != c.stats.MessagesReceived || c.kept >= maxKeptInARow {
		c.readCount, c.leftSince, c.kept = c.stats.MessagesReceived, now, 0
	}
	if now-c.leftSince < leaveFor*time.Duration(1+c.ep.engine.HotLinks()/8) {
		return true
	}
	c.kept++
	return false
}

func errUnwelcome(length uint64) error {
	return errs.Protocolf("a message of %d bytes is beyond the peer's credit, or this endpoint's limit", length)
}

// deliver copies an eager message to a waiting receive, and reports whether that has consumed it.
func (c *Conn[P]) deliver(r *receive[P], tag, data uint64, payload []byte) bool {
	if r.claiming || !r.fits(len(payload)) {
		return false
	}
	c.matched(r)
	if r.minFree > 0 {
		c.readsMany, c.manyTag = true, tag
		c.conn.ReadOn()
	}
	var err error
	if buf := r.into.first; len(payload) <= min(len(buf), maxLockedCopy) && sys.OnHeap(buf) {
		copy(buf, payload)
	} else {
		c.unlockEndpoint()
		err = r.into.write(0, payload)
		c.ep.mu.Lock()
	}
	if r.cancelled != nil {
		r.finish(notify.Message[P]{}, r.cancelled)
		return false
	}
	r.received(notify.Message[P]{From: c.peer, Tag: tag, Len: len(payload), Data: data}, err)
	return err == nil
}

// matched takes r out of the matcher for a message of c's. The next wildcard receive is likely to find its message there too.
func (c *Conn[P]) matched(r *receive[P]) {
	r.delist()
	if r.from == nil && c.ep.current.Load() != c {
		c.ep.current.Store(c)
	}
}

// keep has an eager message wait in a buffer of the endpoint's.
func (c *Conn[P]) keep(tag, data uint64, payload []byte) {
	a := c.newArrival(tag, data, len(payload), len(payload), wire.Cost(len(payload)))
	if len(payload) <= maxLockedCopy {
		copy(a.data, payload)
	} else {
		c.unlockEndpoint()
		copy(a.data, payload)
		c.ep.mu.Lock()
	}
	a.wait()
}

// newArrival returns a message of a length, with room for so many bytes of its frame.
func (c *Conn[P]) newArrival(tag, data uint64, length, kept, cost int) *arrival[P] {
	a := c.ep.spares.getArrival(cost)
	a.conn, a.length, a.entry.From, a.entry.Tag, a.word, a.data = c, length, c.source, tag, data, a.data[:kept]
	c.account.booked -= cost // it stays in use until the message is freed
	c.countWaiting(1, cost)
	return a
}

// wait puts a new message behind the waiting messages, from where a receive may take it at once.
func (a *arrival[P]) wait() {
	matcher := &a.conn.ep.matcher
	matcher.NumberMessage(&a.entry)
	matcher.AddMessage(&a.entry)
	if matcher.HasReceives() {
		a.seekReceive()
	}
}

// seekReceive gives a waiting message to the oldest receive that wants it. If that one is too short it
// fails, but no other will: only one that fits is tried next.
func (a *arrival[P]) seekReceive() {
	matcher := &a.conn.ep.matcher
	hidden := matcher.Hidden(&a.entry)
	suits := func(r *receive[P]) bool { return (!hidden || r.from != nil) && (!a.tooLong || r.fits(a.length)) }
	for a.entry.Waiting() {
		r := matcher.FindReceive(a.entry.From, a.entry.Tag, suits)
		if r == nil {
			return
		}
		r.delist()
		r.pair(a)
	}
}

// take copies a waiting or claimed eager message to a buffer that fits it and cannot fault, and frees it. It unlocks the
// endpoint during a long copy.
func (a *arrival[P]) take(buf []byte) {
	e := a.conn.ep
	e.matcher.RemoveMessage(&a.entry)
	a.generation++
	if a.length <= maxLockedCopy {
		copy(buf, a.data)
	} else {
		e.unlock()
		copy(buf, a.data)
		e.mu.Lock()
	}
	a.free()
}

// takePosted is take for a posted receive, for which t is locked and has room.
func (a *arrival[P]) takePosted(buf []byte, t *notify.Target[P]) {
	e, message := a.conn.ep, a.describe()
	t.Unlock()
	a.take(buf)
	t.Relock()
	t.Complete(&e.mu, message, nil)
}

// takable reports whether take can copy a to buf.
func (a *arrival[P]) takable(buf []byte) bool {
	return !a.offered && len(buf) >= a.length && sys.OnHeap(buf)
}

// free forgets a message that is not in the matcher, nor among its connection's offers.
func (a *arrival[P]) free() {
	c, cost := a.conn, a.cost()
	a.generation++
	a.conn, a.gone, a.loan = nil, nil, nil
	a.offered, a.claimed, a.borrowed, a.tooLong = false, false, false, false
	c.ep.spares.putArrival(a)
	c.ep.markSparesUsed()

	if c.unmatched == 1 {
		cost += c.charged
		c.charged = 0
	}
	c.countWaiting(-1, -cost)
	c.release(cost)
}
