package msg

import (
	"slices"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// An offer is the sending side of a message that waits for its receive. Its bytes get there in one of four ways:
//
//   - If they lie in memory that the receiver maps, the Offer says where, and the receiver copies or borrows them.
//   - If the receiver's NIC can read them for less than a copy costs, the Offer has the key for that.
//   - If they are few and no other message is on offer, their pieces follow the Offer unasked. A receiver that is not ready drops those.
//   - Otherwise, or if that has not worked, the receiver asks for them with a Pull.
type offer[P any] struct {
	rendezvous bool // the message is not sent in an Eager frame
	id         uint64
	byID       list.Node[send[P]]
	sent       int // where its next piece starts
	pushed     bool
	extents    []byte
	loans      []conn.Loan // of its buffers that are from a pool
	lent       bool        // the last of those is of its last buffer, and the receiver may borrow that
}

const (
	// maxPushed is the longest message that is sent unasked. With a longer one, a round trip is a small part of the time.
	maxPushed = 128 << 10
	// maxPushSkips is how many messages wait for their Pull between two that are pushed in vain.
	maxPushSkips = 256
)

// prepareOffer takes the lock of the table of regions, so no queue is locked.
func (s *send[P]) prepareOffer(m *Outgoing) {
	s.rendezvous = m.Sync || s.from.length > wire.EagerSize
	if s.rendezvous {
		s.locate()
	}
	for i := range 1 + len(s.from.rest) {
		loan := s.conn.conn.Mapped().Lend(s.from.at(i))
		if loan != nil {
			s.loans = append(s.loans, loan)
		}
		s.lent = m.Lend && loan != nil
	}
}

// locate lists the extents of the message, if the peer maps all but a little of it.
func (s *send[P]) locate() {
	c := s.conn
	if c.conn.Ring == nil || !c.conn.Has(wire.MessageOptions) {
		return
	}
	mapped := false
	for offset := 0; offset < s.from.length; {
		buf := s.from.from(offset)
		if place, ok := c.conn.Mapped().Locate(buf); ok {
			s.extents, mapped = wire.AppendPlace(s.extents, place, len(buf)), true
		} else if !s.appendInline(buf) {
			mapped = false
			break
		}
		offset += len(buf)
	}
	if !mapped || len(s.extents) > wire.MaxExtents {
		s.extents = s.extents[:0]
	}
}

// appendInline reports false if buf is too long, or faults.
func (s *send[P]) appendInline(buf []byte) bool {
	if len(s.extents)+len(buf) > wire.MaxExtents {
		return false
	}
	s.extents = slices.Grow(wire.AppendInline(s.extents, len(buf)), len(buf))
	start := len(s.extents)
	s.extents = s.extents[:start+len(buf)]
	return sys.CopyFrom(s.extents[start:], buf) == nil
}

// cost returns the credit that the message uses up.
func (s *send[P]) cost() int {
	if s.rendezvous {
		return wire.OfferCost(len(s.extents))
	}
	return wire.Cost(s.from.length)
}

// flags returns those of the message's Offer.
func (s *send[P]) flags() uint64 {
	switch c := s.conn; {
	case len(s.extents) > 0 && s.lent && len(c.loans) < c.ep.cfg.MaxPending:
		return wire.Lent
	case s.latest != nil:
		return wire.Keyed
	case len(s.extents) > 0 || s.from.length > c.maxPushed() || !c.conn.Has(wire.MessageOptions):
	case c.offered.Empty() && c.announced.Empty() && c.pushing.Due(): // beside others, it would not be ready, nor save time
		return wire.Pushed
	}
	return 0
}

// maxPushed is more on a NIC, so that any message which has no key can leave with its Offer.
func (c *Conn[P]) maxPushed() int {
	if c.conn.NIC != nil {
		return min(max(c.conn.NIC.MaxCopy(), maxPushed), quantum)
	}
	return maxPushed
}

// writeOffer reports false if there is no room for the frame.
func (c *Conn[P]) writeOffer(s *send[P]) bool {
	options, size := wire.Options{Data: s.data, Flags: s.flags()}, 0
	if options.Flags == wire.Keyed {
		size = wire.OptionsSize + wire.MemoryKeySize
	} else if options != (wire.Options{}) || len(s.extents) > 0 || s.from.length <= wire.EagerSize {
		size = wire.OptionsSize + len(s.extents)
	}
	payload, ok := c.conn.Link.Reserve(wire.Header{Kind: wire.Offer, A: s.tag, B: uint64(s.from.length)}, size)
	if !ok {
		return false
	}
	if size > 0 {
		options.Put(payload)
		copy(payload[wire.OptionsSize:], s.extents)
	}
	if options.Flags == wire.Keyed {
		s.latest.tell(payload[wire.OptionsSize:])
	}
	c.conn.Link.Commit()
	s.id = c.offers
	c.offers++
	s.place.MoveTo(nil)
	c.offered.Push(s.id, &s.byID)
	switch {
	case options.Flags == wire.Pushed:
		s.push()
	case options.Flags == wire.Lent:
		s.lend()
	case c.pending == 1 && c.conn.Ring != nil && len(s.extents) == 0:
		c.conn.Ring.Prefetch()
	}
	return true
}

// push writes the pieces at once, so that on a socket they share the Offer's system call. What does not work now is left to
// WriteBulk.
func (s *send[P]) push() {
	s.pushed = true
	for s.sent < s.from.length {
		if ok, _ := s.conn.writePiece(s); !ok {
			s.place.MoveTo(&s.conn.streaming)
			s.conn.conn.TransmitLater() // WriteBulk may have had its turn already
			return
		}
	}
}

// notePush follows the receiver's first word about a message.
func (s *send[P]) notePush(answer wire.Kind) {
	switch pushing := &s.conn.pushing; {
	case !s.pushed:
	case answer == wire.Done:
		pushing.Succeeded()
	default:
		pushing.Failed(maxPushSkips)
	}
	s.pushed = false
}

// withdraw takes back an Offer. The receiver may be copying from the buffer, which the caller is about to get back, so on a
// ring it can see at once that a Withdraw is coming.
func (s *send[P]) withdraw(flags uint64) {
	c := s.conn
	if c.loans[s.id] != nil {
		flags |= wire.WantsDone
	}
	c.control.push(wire.Header{Kind: wire.Withdraw, A: s.id, B: flags})
	if c.conn.Ring != nil {
		c.conn.Ring.CountWithdrawal()
	}
}

func (s *send[P]) endOffer() {
	s.conn.offered.Remove(&s.byID)
	for i, loan := range s.loans {
		loan.Return()
		s.loans[i] = nil
	}
	s.sent, s.pushed, s.extents, s.loans = 0, false, s.extents[:0], s.loans[:0]
}

// lend keeps the loan of the last buffer until the receiver's last word about the message, which can come long after the send has ended.
func (s *send[P]) lend() {
	c := s.conn
	if c.loans == nil {
		c.loans = map[uint64]conn.Loan{}
	}
	last := len(s.loans) - 1
	c.loans[s.id], s.loans[last], s.loans = s.loans[last], nil, s.loans[:last]
}

func (c *Conn[P]) returnLoan(id uint64) {
	if loan := c.loans[id]; loan != nil {
		delete(c.loans, id)
		loan.Return()
	}
}
