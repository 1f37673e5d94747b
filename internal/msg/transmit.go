package msg

import (
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// outbound is what a connection has to send. Control frames go first, then messages in order, and the
// pieces of large messages and the rider's frames fill what room is left.
type outbound[P any] struct {
	credit     int
	maxMessage int
	clearBelow int    // shorter messages may go straight to the link; 0 while anything must go first
	lastEager  uint64 // the link's position behind the latest eager message

	backlog     bool // transmit has something to do
	owesCredit  bool // a Credit frame is due, if only of 0
	toldHunger  int  // the cost in the Starved frame that went out since the latest credit
	replying    bool // a message was sent since the last direct receive, so the next is probably answered
	wasBlocked  bool
	riding      bool // the rider may have something to do
	piecesFirst bool

	control                   controlQueue
	pinged                    ticket
	queue, leaving, streaming list.List[send[P]]
	offered                   list.Table[send[P]] // by id
	offers                    uint64              // how many were ever made
	pending                   int                 // sends in progress
}

// maxCredit is far beyond any honest grant, and keeps the sum from overflowing.
const maxCredit = 1 << 30

// post writes what can be written without copying much, and leaves the rest to the connection's turn.
func (c *Conn[P]) post() { c.postOrHold(0) }

// postOrHold is post for a posted operation, of which so many are unfinished. While the sender is ahead, it leaves
// the flush to that turn too.
func (c *Conn[P]) postOrHold(unfinished int) {
	c.backlog, c.clearBelow = true, 0
	if !c.servicing && c.err == nil && c.transmit(0, unfinished)&(progress.More|progress.Blocked) != 0 {
		c.engine.Kick(&c.handle)
	}
}

// postControl is post that writes only control frames now. It completes nothing, so that a caller that is
// aborting several sends never sees a later one leave in the place of an earlier.
func (c *Conn[P]) postControl() {
	if c.servicing || !c.writable() || !c.writeControl() || !c.link.Flush() || c.backlog {
		c.postLater()
	}
}

// postLater leaves it all to the connection's turn.
func (c *Conn[P]) postLater() {
	c.backlog, c.clearBelow = true, 0
	c.engine.Kick(&c.handle)
}

// transmit writes what is waiting, with about so many bytes of what is long.
func (c *Conn[P]) transmit(streamBytes, unfinished int) (status progress.Status) {
	if c.writable() {
		status = c.writeFrames(streamBytes)
	} else {
		c.queueForBudget(false)
		c.backlog = false
	}
	switch mayHold := unfinished > 0 && c.socket != nil; {
	case mayHold && status&progress.More != 0 && c.leaving.Empty(): // it leaves with the next piece
	case mayHold && c.hold(unfinished):
		status |= progress.More
	case c.link.Flush():
		c.flushed()
		if status&progress.Blocked == 0 && c.writable() && c.onlyOwes() && !c.rider.Owing() && !c.rider.Maps() {
			c.sayGoodbye()
			status |= progress.More // to see that it has left
		}
	default:
		status |= progress.Blocked
		c.clearBelow = 0
	}
	if c.onlyOwes() {
		c.engine.Broadcast(&c.drained)
	}
	blocked := status&progress.Blocked != 0
	if blocked && !c.wasBlocked {
		c.stats.LinkStalls++
	}
	c.wasBlocked, c.backlog = blocked, c.backlog || status&(progress.Blocked|progress.More) != 0
	return status
}

// hold reports whether the frames should wait for more, and if so sees to it that they do not wait long.
func (c *Conn[P]) hold(unfinished int) bool {
	now := sys.Now()
	held := c.socket.Hold(unfinished, now)
	if held {
		c.engine.Hurry(now)
	}
	return held
}

// writeFrames writes in the order of urgency, and notes whether anything has to go before a new message.
func (c *Conn[P]) writeFrames(streamBytes int) (status progress.Status) {
	c.used()
	room := c.writeControl() && c.writeCredit()
	c.queueForBudget(room && c.admitted)
	room = room && c.writeMessages()
	status = c.writeBulk(streamBytes, room)
	ahead := c.closing
	if c.riding {
		room = room && c.writeMessages() // those that have waited for the rider
		ahead = ahead || !c.rider.Passed(c.rider.Mark())
		c.riding = c.rider.Asking() || c.rider.Owing()
	}
	if c.clearBelow, c.backlog = 0, ahead || !room || !c.queue.Empty(); !c.backlog {
		c.clearBelow = min(c.maxMessage, wire.EagerSize) + 1
	}
	if !room {
		status |= progress.Blocked
	}
	return status
}

func (c *Conn[P]) flushed() {
	for s := c.leaving.Front(); s != nil; s = c.leaving.Front() {
		s.finish(nil)
	}
	if c.wasBlocked {
		c.engine.Broadcast(&c.changed)
	}
}

// write writes a frame without payload. Like the others here, it reports whether there was room.
func (c *Conn[P]) write(h wire.Header) bool {
	_, ok := c.link.Reserve(h, 0)
	if ok {
		c.link.Commit()
	}
	return ok
}

func (c *Conn[P]) writeControl() bool {
	for ; !c.control.empty(); c.control.pop() {
		if !c.write(c.control.front()) {
			return false
		}
	}
	return true
}

func (c *Conn[P]) writeMessages() bool {
	for s := c.queue.Front(); s != nil; s = c.queue.Front() {
		if c.riding && !c.rider.Passed(s.mark) {
			break
		}
		cost := wire.Cost(s.data.length)
		if cost > c.credit {
			return c.writeHunger(cost)
		}
		switch room, err := c.writeMessage(s); {
		case err != nil:
			s.finish(err)
		case !room:
			return false
		default:
			c.credit -= cost
		}
	}
	return c.writeHunger(0)
}

// writeMessage returns an error, and writes nothing, if the caller's buffer faults.
func (c *Conn[P]) writeMessage(s *send[P]) (room bool, err error) {
	if s.data.length > wire.EagerSize {
		return c.writeOffer(s), nil
	}
	payload, ok := c.link.Reserve(wire.Header{Kind: wire.Eager, A: s.tag}, s.data.length)
	if !ok {
		return false, nil
	}
	if err := s.data.read(payload); err != nil {
		return false, err
	}
	c.lastEager = c.link.Commit()
	s.place.MoveTo(&c.leaving)
	return true, nil
}

func (c *Conn[P]) writeOffer(s *send[P]) bool {
	if !c.write(wire.Header{Kind: wire.Offer, A: s.tag, B: uint64(s.data.length)}) {
		return false
	}
	s.id = c.offers
	c.offers++
	s.place.MoveTo(nil)
	c.offered.Push(s.id, &s.byID)
	if c.pending == 1 {
		c.link.ExpectPiece()
	}
	return true
}

// writeHunger tells the peer what the message that waits for credit costs, or 0 if none does any more.
func (c *Conn[P]) writeHunger(cost int) bool {
	if c.toldHunger == cost || !c.credited {
		return true
	}
	if !c.write(wire.Header{Kind: wire.Starved, A: uint64(cost)}) {
		return false
	}
	c.toldHunger = cost
	if cost != 0 {
		c.stats.BudgetStalls++
	}
	return true
}

func (c *Conn[P]) onCredit(amount uint64) error {
	if amount > uint64(maxCredit-c.credit) {
		return errs.Protocolf("a credit of %d is beyond any budget", amount)
	}
	c.credit += int(amount)
	c.toldHunger = 0
	if !c.credited {
		c.credited, c.backlog = true, true
	}
	c.engine.Broadcast(&c.changed) // it may also be the answer to a Flush
	return nil
}
