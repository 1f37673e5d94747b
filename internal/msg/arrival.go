package msg

import (
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/msg/match"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// inbound is what a connection knows of the peer's messages.
type inbound[P any] struct {
	account   account
	footprint int                    // about the memory that the peer takes once it has left
	charged   int                    // of that, what counts against the budget because its messages keep it from being freed
	directed  list.List[receive[P]]  // the waiting receives that name this peer
	announced list.Table[arrival[P]] // its large messages, by id
	announces uint64                 // how many it ever offered
	pulls     list.List[receive[P]]  // the receives that have one of those
	fetchers  list.List[receive[P]]  // those that have reads to start
	fetches   uint64                 // the serial number of the latest Pull
	move      transport.Move
	pieces    uint32 // counts those that have come
	stalled   bool   // some of its messages are hidden from wildcard receives
}

// An arrival is a message that has come and is not yet delivered: a copy of an eager one, or the offer of a
// large one. It is waiting in the matcher, being pulled, or claimed. With its share of the matcher's tables
// it must fit in wire.Overhead.
type arrival[P any] struct {
	entry      match.Message[arrival[P]]
	conn       *Conn[P]
	length     int
	data       []byte
	generation uint64 // tells a Claim that this is still its message
	claimed    bool
	tooLong    bool // a receive has failed because of its length

	transfer[P]
}

func (a *arrival[P]) large() bool { return a.length > wire.EagerSize }

func (a *arrival[P]) describe() notify.Message[P] {
	return notify.Message[P]{From: a.conn.peer, Tag: a.entry.Tag, Len: a.length}
}

func (c *Conn[P]) onEager(tag uint64, payload []byte) error {
	cost := wire.Cost(len(payload))
	if len(payload) > c.ep.maxEager || cost > c.account.granted {
		return errUnwelcome(uint64(len(payload)))
	}
	c.ep.latest = c
	c.stats.countReceived(len(payload))
	r := c.ep.matcher.FindReceive(c.source, tag, nil)
	if r != nil && !r.claiming && len(r.buf) >= len(payload) && sys.CopyTo(r.buf, payload) == nil {
		c.account.granted -= cost
		r.delist()
		r.finish(notify.Message[P]{From: c.peer, Tag: tag, Len: len(payload)}, nil)
		return nil
	}
	a := c.newArrival(tag, len(payload))
	copy(a.data, payload)
	a.wait()
	return nil
}

func errUnwelcome(length uint64) error {
	return errs.Protocolf("a message of %d bytes is beyond the peer's credit, or this endpoint's limit", length)
}

func (c *Conn[P]) newArrival(tag uint64, length int) *arrival[P] {
	a := c.ep.spares.getArrival(length)
	a.conn, a.length, a.entry.From, a.entry.Tag = c, length, c.source, tag
	c.ep.matcher.NumberMessage(&a.entry)
	c.account.spend(wire.Cost(length))
	c.countWaiting(1, wire.Cost(length))
	return a
}

// wait puts a new message behind the waiting messages, from where a receive may take it at once.
func (a *arrival[P]) wait() {
	a.conn.ep.matcher.AddMessage(&a.entry)
	a.seekReceive()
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

// consume ends a message that was received or discarded.
func (a *arrival[P]) consume() {
	c := a.conn
	if a.byID.Linked() {
		c.stats.countReceived(a.length)
		a.tell(wire.Done, 0)
	}
	a.free()
}

// free forgets a message that is not in the matcher.
func (a *arrival[P]) free() {
	c, cost := a.conn, wire.Cost(a.length)
	c.announced.Remove(&a.byID)
	a.generation++
	a.conn, a.claimed, a.tooLong, a.transfer = nil, false, false, transfer[P]{}
	c.ep.spares.putArrival(a)
	c.ep.stir()

	if c.stats.Unmatched == 1 {
		cost += c.charged
		c.charged = 0
	}
	c.countWaiting(-1, -cost)
	c.release(cost)
	if c.account.low() {
		c.post()
	}
}
