package msg

import (
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// exposure is a send's part in a fetch by the peer's NIC, which fetch.go explains.
type exposure struct {
	token     uint64 // of the Pull that is yet to be answered by a Source
	window    transport.Window
	cancelled error
	deadline  *time.Timer
}

// resume answers a Pull.
func (s *send[P]) resume(token uint64) error {
	offset := token &^ (stretch - 1)
	if token != 0 && (s.conn.conn.NIC == nil || offset >= uint64(s.from.length) || offset != 0 && !s.from.single()) {
		return errs.Protocolf("a message of %d bytes cannot be pulled from %d", s.from.length, token)
	}
	if !s.from.single() {
		token = 0
	}
	s.sent, s.token = int(offset), token
	if s.sent < s.from.length {
		s.place.MoveTo(&s.conn.streaming)
		s.conn.conn.MarkBacklog()
	}
	return nil
}

// writeSource reports false if there is no room for the frame.
func (c *Conn[P]) writeSource(s *send[P]) bool {
	payload, ok := c.conn.Link.Reserve(wire.Header{Kind: wire.Source, A: s.id, B: s.token}, wire.MemoryKeySize)
	if !ok {
		return false
	}
	bytes := s.from.from(s.sent)
	s.token = 0
	window, err := c.conn.NIC.Expose(bytes[:min(len(bytes), stretch)], transport.PeerReads)
	if err != nil {
		return true
	}
	s.window = window
	if sys.CheckOpen(bytes) != nil { // the device has zeros; the first piece fails the send
		s.conceal()
		return true
	}
	window.Key().Append(payload[:0])
	c.conn.Link.Commit()
	s.place.MoveTo(nil)
	return true
}

func (s *send[P]) conceal() {
	if s.window != nil {
		s.window.Close()
		s.window = nil
	}
}

// recall cancels a send that the receiver may be reading. It ends when that has let go, or after Linger, when a read
// would break the link.
func (s *send[P]) recall(err error) {
	c := s.conn
	if s.cancelled != nil {
		return
	}
	var deadline *time.Timer
	deadline = time.AfterFunc(c.ep.cfg.Linger, func() {
		c.conn.Lock()
		defer c.conn.Unlock()
		if s.deadline == deadline {
			s.finish(err)
			c.conn.TransmitLater()
		}
	})
	s.cancelled, s.deadline = err, deadline
	s.withdraw(wire.WantsDone)
}
