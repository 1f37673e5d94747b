package msg

import (
	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
	"github.com/weft/weft/internal/wire"
)

// outbound is the messages that a connection has to send.
type outbound[P any] struct {
	credit     int
	maxMessage int    // -1 if none may be sent
	maxEager   int    // likewise
	lastEager  uint64 // the link's position behind the latest eager message
	batching   batching

	owesCredit      bool // a Credit frame is due, if only of 0
	unsentCredit    int  // that is granted, and has not yet found room in the link
	requestedCredit int  // the cost in the Starved frame that went out since the latest credit
	wantedCredit    int  // the cost of a message that TrySend has refused since then

	control                     controlQueue
	pinged                      ticket
	queue, unflushed, streaming list.List[send[P]]
	offered                     list.Table[send[P]] // by id
	offers                      uint64              // how many were ever made
	pushing                     wait.Backoff
	loans                       map[uint64]conn.Loan // of the buffers that the peer may borrow, by id
	keys                        *keys[P]             // nil until a message is fetched by the peer's NIC
	pending                     int                  // sends in progress
	spareSends                  list.Spares[send[P]]
	sweptAt                     uint64 // the count of messages at the last sweep
}

// maxCredit is far beyond any honest grant, and keeps the sum from overflowing.
const maxCredit = 1 << 30

// WriteUrgent implements conn.Messages.
func (c *Conn[P]) WriteUrgent() (room bool) {
	c.grantCredit()
	return c.writeControl() && c.writeCredit() && c.writeMessages()
}

// Queued implements conn.Messages.
func (c *Conn[P]) Queued() bool { return !c.queue.Empty() }

// Unflushed implements conn.Messages.
func (c *Conn[P]) Unflushed() bool { return !c.unflushed.Empty() }

// Flushed implements conn.Messages.
func (c *Conn[P]) Flushed() {
	for s := c.unflushed.Front(); s != nil; s = c.unflushed.Front() {
		s.finish(nil)
	}
}

// LastMessage implements conn.Messages.
func (c *Conn[P]) LastMessage() uint64 { return c.lastEager }

// sendControl sends the control frames now, and leaves all else to the connection's turn.
func (c *Conn[P]) sendControl() {
	if c.conn.Writable() && c.writeControl() {
		c.conn.Flush()
	}
	c.conn.TransmitLater()
}

// Like the others here, writeControl reports whether there was room.
func (c *Conn[P]) writeControl() bool {
	for ; !c.control.empty(); c.control.pop() {
		if !c.conn.WriteHeader(c.control.front()) {
			return false
		}
	}
	return true
}

func (c *Conn[P]) writeMessages() bool {
	for s := c.queue.Front(); s != nil; s = c.queue.Front() {
		if !c.conn.MayFollow(s.mark) {
			break
		}
		cost := s.cost()
		if cost > c.credit {
			return c.requestCredit(cost)
		}
		if s.rendezvous && s.awaitsFirstKey() {
			break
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
	return c.requestCredit(c.wantedCredit)
}

// writeMessage returns an error, and writes nothing, if the caller's buffer faults.
func (c *Conn[P]) writeMessage(s *send[P]) (room bool, err error) {
	if s.rendezvous {
		return c.writeOffer(s), nil
	}
	position, err := c.writeGathered(wire.Header{Kind: wire.Eager, A: s.tag, B: s.data}, s.from.first, s.from.rest, s.from.length)
	if position != 0 {
		c.lastEager = position
		s.place.MoveTo(&c.unflushed)
	}
	return position != 0, err
}

// writeEager writes a message that mayWrite allows. It changes nothing if the link has no room, or a buffer faults.
func (c *Conn[P]) writeEager(m *Outgoing, more [][]byte, length int) (written bool, err error) {
	var position uint64
	if h := (wire.Header{Kind: wire.Eager, A: m.Tag, B: m.Data}); len(more) == 0 && length > transport.MaxInline {
		position, err = transport.WriteFrom(c.conn.Link, h, m.Buf)
	} else {
		position, err = c.writeGathered(h, m.Buf, more, length)
	}
	if position != 0 {
		c.noteWritten(position, wire.Cost(length))
	}
	return position != 0, err
}

// writeGathered returns the position behind the frame, or 0.
func (c *Conn[P]) writeGathered(h wire.Header, first []byte, rest [][]byte, length int) (position uint64, err error) {
	payload, ok := c.conn.Link.Reserve(h, length)
	if !ok {
		return 0, nil
	}
	err = sys.CopyFrom(payload, first)
	for i, at := 0, len(first); i < len(rest) && err == nil; i, at = i+1, at+len(rest[i]) {
		err = sys.CopyFrom(payload[at:], rest[i])
	}
	if err != nil {
		return 0, err
	}
	return c.conn.Link.Commit(), nil
}

// noteWritten follows the writing of an eager message.
func (c *Conn[P]) noteWritten(position uint64, cost int) {
	c.lastEager, c.credit = position, c.credit-cost
	c.conn.MarkSent()
}

// requestCredit tells the peer what the message that waits for credit costs, or 0 if none does any more.
func (c *Conn[P]) requestCredit(cost int) bool {
	if c.requestedCredit == cost || !c.conn.AdmittedByPeer() {
		return true
	}
	if !c.conn.WriteHeader(wire.Header{Kind: wire.Starved, A: uint64(cost)}) {
		return false
	}
	c.requestedCredit = cost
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
	c.requestedCredit, c.wantedCredit = 0, 0
	c.conn.OnAdmitted()
	c.conn.Changed() // it may also be the answer to a Flush
	return nil
}
