package msg

import (
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/wire"
)

// quantum is how much of one large message is sent before the next has a turn.
const quantum = 1 << 20

// writePieces writes pieces of the large messages that are being pulled, up to about limit bytes, unless
// something more urgent has found no room.
func (c *Conn[P]) writePieces(limit int, room bool) (status progress.Status) {
	if !c.fetchers.Empty() {
		status = c.fetch()
	}
	for s := c.streaming.Front(); s != nil && room; s = c.streaming.Front() {
		if limit <= 0 {
			return status | progress.More
		}
		before := s.data.offset
		if !c.writePiece(s) {
			return status | progress.Blocked
		}
		limit, status = limit-(s.data.offset-before), progress.Worked
		if s.data.left() == 0 {
			s.place.MoveTo(nil)
		} else if s.data.offset/quantum != before/quantum {
			c.streaming.Rotate()
		}
	}
	return status
}

// gatherBelow is the length under which buffers are gathered into one piece, rather than each being one.
const gatherBelow = 16 << 10

func (c *Conn[P]) writePiece(s *send[P]) bool {
	if s.token != 0 {
		return c.writeSource(s)
	}
	h := wire.Header{Kind: wire.Data, A: s.id, B: uint64(s.data.offset)}
	n := min(c.link.PieceSize(s.data.length), s.data.left())
	if next := s.data.next(); len(next) >= min(n, gatherBelow) {
		n = min(n, len(next))
		ok := c.link.WritePiece(h, next[:n])
		if ok {
			s.data.skip(n)
		}
		return ok
	}
	payload, ok := c.link.Reserve(h, min(n, gatherBelow))
	if ok {
		s.data.read(payload)
		c.link.Commit()
	}
	return ok
}

// onAnswer handles what the receiver says about a large message.
func (c *Conn[P]) onAnswer(h wire.Header) error {
	if h.A >= c.offers {
		return errs.Protocolf("an answer to message %d, which was never offered", h.A)
	}
	s := c.offered.Get(h.A)
	switch {
	case s == nil: // withdrawn meanwhile
	case h.Kind == wire.Done || s.cancelled != nil:
		s.finish(s.cancelled)
	case h.Kind == wire.Pull:
		s.conceal()
		return s.resume(h.B)
	default:
		s.conceal()
		s.place.MoveTo(nil)
	}
	return nil
}
