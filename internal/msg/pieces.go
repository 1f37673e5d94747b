package msg

import (
	"fmt"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// quantum is how much of one large message is sent before the next has a turn.
const quantum = 1 << 20

// WriteBulk implements conn.Protocol. It moves the bytes of large messages, in both directions.
func (c *Conn[P]) WriteBulk(limit int) (status progress.Status) {
	if !c.fetchers.Empty() || c.whole > 0 {
		status = c.fetch(limit)
		status |= c.finishWhole()
		if !c.writeControl() {
			status |= progress.Blocked
		}
		if c.updates.pending.Load() {
			status |= progress.More
		}
	}
	if limit < 0 {
		return status
	}
	for s := c.streaming.Front(); s != nil; s = c.streaming.Front() {
		if limit <= 0 {
			return status | progress.More
		}
		before := s.sent
		if ok, err := c.writePiece(s); err != nil {
			s.fault(err)
			return status | progress.More // to write the Withdraw
		} else if !ok {
			return status | progress.Blocked
		}
		limit, status = limit-(s.sent-before), status|progress.Worked
		if s.sent == s.from.length {
			s.place.MoveTo(nil)
		} else if s.sent/quantum != before/quantum {
			c.streaming.Rotate()
		}
	}
	return status
}

// gatherBelow is the length under which buffers are gathered into one piece, rather than each being one.
const gatherBelow = 16 << 10

// writePiece returns an error, and writes nothing, if the caller's buffer faults.
func (c *Conn[P]) writePiece(s *send[P]) (ok bool, err error) {
	if s.token != 0 {
		return c.writeSource(s), nil
	}
	h := wire.Header{Kind: wire.Data, A: s.id, B: uint64(s.sent)}
	n := min(c.conn.Link.PieceSize(s.from.length), s.from.length-s.sent)
	if next := s.from.from(s.sent); len(next) >= min(n, gatherBelow) {
		n = min(n, len(next))
		position, err := transport.WriteFrom(c.conn.Link, h, next[:n])
		if position != 0 {
			s.sent += n
		}
		return position != 0, err
	}
	payload, ok := c.conn.Link.Reserve(h, min(n, gatherBelow))
	if !ok {
		return false, nil
	}
	if err := s.from.read(payload, s.sent); err != nil {
		return false, err
	}
	s.sent += len(payload)
	c.conn.Link.Commit()
	return true, nil
}

// fault ends a large send whose buffer has faulted.
func (s *send[P]) fault(err error) {
	var flags uint64
	if s.conn.conn.Has(wire.MessageFaults) {
		flags = wire.Faulted
	}
	s.withdraw(flags)
	s.finish(err)
}

var errReceiversMemory = fmt.Errorf("weft: the receiver cannot write to its buffer: %w", errs.ErrBadMemory)

// onAnswer handles what the receiver says about a large message.
func (c *Conn[P]) onAnswer(h wire.Header) error {
	if h.A >= c.offers {
		return errs.Protocolf("an answer to message %d, which was never offered", h.A)
	}
	if h.Kind == wire.Done && h.B&wire.Borrowed == 0 {
		c.returnLoan(h.A)
	}
	s := c.offered.Get(h.A)
	if s == nil { // withdrawn meanwhile, or borrowed until now
		return nil
	}
	s.notePush(h.Kind)
	switch {
	case h.Kind == wire.PullAhead:
		return s.resumeAhead(h.B)
	case h.Kind == wire.Done && h.B&wire.Faulted != 0:
		s.finish(errReceiversMemory)
	case h.Kind == wire.Done || s.cancelled != nil:
		s.finish(s.cancelled)
	case h.Kind == wire.Pull:
		return s.resume(h.B)
	default:
		s.conceal()
		s.place.MoveTo(nil)
	}
	return nil
}
