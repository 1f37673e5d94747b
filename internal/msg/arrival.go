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
	granted   int                    // credit that the peer has not yet spent
	topUpAt   int                    // the credit below which it gets more
	announced list.Table[arrival[P]] // its large messages, by id
	announces uint64                 // how many it ever offered
	pulls     list.List[receive[P]]  // the receives that are pulling one of those
	fetchers  list.List[receive[P]]  // those that have reads to start
	fetches   uint64                 // the serial number of the latest Pull
	move      transport.Move
	pieces    uint32 // counts those that have come
	stalled   bool   // some of its messages are hidden from wildcard receives

	pauseAt int // the credit below which the fast path calls pauseReading
	// readCount is what MessagesReceived would be if the fast path had read nothing since leftSince.
	readCount uint64
	leftSince time.Duration
	kept      int // messages that maintenance has taken since then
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
	entry      match.Message[arrival[P]]
	conn       *Conn[P]
	length     int
	data       []byte
	generation uint64      // tells a Claim that this is still its message
	receive    *receive[P] // that a large one is paired with
	gone       error       // why a claimed one can no longer be had
	claimed    bool
	tooLong    bool // a receive has failed because of its length

	transfer[P]
}

func (a *arrival[P]) large() bool { return a.length > wire.EagerSize }

func (a *arrival[P]) describe() notify.Message[P] {
	return notify.Message[P]{From: a.conn.peer, Tag: a.entry.Tag, Len: a.length}
}

// ReceiveEager implements conn.Messages.
func (c *Conn[P]) ReceiveEager(tag uint64, payload []byte) error {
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
	if r := e.matcher.FindReceive(c.source, tag, nil); r == nil || !c.deliver(r, tag, payload) {
		c.keep(tag, payload)
	}
	if awaited && !e.matcher.HasReceives() { // the next receive can read its message from the link, with one copy
		c.conn.EndTurn()
	}
	c.unlockEndpoint()
	c.countDelivered(len(payload))
	if c.granted < c.topUpAt {
		c.conn.MarkBacklog()
	}
	return nil
}

// countDelivered follows an eager message that a turn has taken from the link.
func (c *Conn[P]) countDelivered(length int) {
	c.readCount++
	c.stats.countReceived(length)
	c.granted -= wire.Cost(length)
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
func (c *Conn[P]) deliver(r *receive[P], tag uint64, payload []byte) bool {
	if r.claiming || len(r.buf) < len(payload) {
		return false
	}
	c.matched(r)
	var err error
	if len(payload) <= maxLockedCopy && sys.OnHeap(r.buf) {
		copy(r.buf, payload)
	} else {
		c.unlockEndpoint()
		err = sys.CopyTo(r.buf, payload)
		c.ep.mu.Lock()
	}
	if r.cancelled != nil {
		r.finish(notify.Message[P]{}, r.cancelled)
		return false
	}
	r.finish(notify.Message[P]{From: c.peer, Tag: tag, Len: len(payload)}, err)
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
func (c *Conn[P]) keep(tag uint64, payload []byte) {
	a := c.newArrival(tag, len(payload))
	if len(payload) <= maxLockedCopy {
		copy(a.data, payload)
	} else {
		c.unlockEndpoint()
		copy(a.data, payload)
		c.ep.mu.Lock()
	}
	a.wait()
}

func (c *Conn[P]) newArrival(tag uint64, length int) *arrival[P] {
	a := c.ep.spares.getArrival(length)
	a.conn, a.length, a.entry.From, a.entry.Tag = c, length, c.source, tag
	c.account.booked -= wire.Cost(length) // its cost stays in use until it is freed
	c.countWaiting(1, wire.Cost(length))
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

// takable reports whether take can copy a to buf.
func (a *arrival[P]) takable(buf []byte) bool {
	return !a.large() && len(buf) >= a.length && sys.OnHeap(buf)
}

// free forgets a message that is not in the matcher, nor among its connection's offers.
func (a *arrival[P]) free() {
	c, cost := a.conn, wire.Cost(a.length)
	a.generation++
	a.conn, a.gone, a.claimed, a.tooLong = nil, nil, false, false
	c.ep.spares.putArrival(a)
	c.ep.markSparesUsed()

	if c.unmatched == 1 {
		cost += c.charged
		c.charged = 0
	}
	c.countWaiting(-1, -cost)
	c.release(cost)
}
