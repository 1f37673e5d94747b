package msg

import (
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/wire"
)

const (
	// quantum is how much of one large message is sent before the next has a turn.
	quantum = 1 << 20
	// minPiece is the smallest piece in which a message is sent, so that its two copies overlap.
	minPiece = 16 << 10
)

// writePieces writes pieces of the large messages that are being pulled, up to about limit bytes.
func (c *Conn[P]) writePieces(limit int) (written int, room bool) {
	for s := c.streaming.Front(); s != nil && written < limit; s = c.streaming.Front() {
		n := min(pieceSize(s.data.length), s.data.left())
		payload, ok := c.link.Reserve(wire.Header{Kind: wire.Data, A: s.id, B: uint64(s.data.offset)}, n)
		if !ok {
			return written, false
		}
		s.data.read(payload, c.streamCopy)
		c.link.Commit()
		c.link.Flush() // a receiver that sleeps should start on this piece now
		written += n
		if s.data.left() == 0 {
			s.place.MoveTo(nil)
		} else if s.data.offset%quantum == 0 {
			c.streaming.Rotate()
		}
	}
	return written, true
}

// pieceSize returns a divisor of quantum.
func pieceSize(length int) int {
	if length < 8*wire.MaxPayload {
		return minPiece
	}
	return wire.MaxPayload
}

// onAnswer handles what the receiver says about a large message.
func (c *Conn[P]) onAnswer(kind wire.Kind, id uint64) error {
	if id >= c.offers {
		return errs.Protocolf("an answer to message %d, which was never offered", id)
	}
	s := c.offered.Get(id)
	switch {
	case s == nil: // withdrawn meanwhile
	case kind == wire.Done:
		s.finish(nil)
	case kind == wire.Pull:
		s.data.rewind()
		s.place.MoveTo(&c.streaming)
		c.backlog = true
	default:
		s.place.MoveTo(nil)
	}
	return nil
}
