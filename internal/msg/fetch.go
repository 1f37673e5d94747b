package msg

import (
	"time"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// On a NIC the receiver fetches a large message itself, a stretch at a time. The sender answers a Pull by exposing that
// stretch, and nothing else of its memory, until it hears of the message again. If it cannot, it sends pieces as on any link.
//
// The B of a Pull is the offset of the stretch plus a serial number, and its Source has the same. So a receiver never
// uses the key of an earlier Pull, which would break the link.
const stretch = 8 << 20

// fetching is a receive's part of that.
type fetching[P any] struct {
	token      uint64 // the B of its latest Pull
	source     wire.MemoryKey
	asked, end int // of the stretch, once its Source has come; or else 0
	turn       list.Link[receive[P]]
}

// ask sends a Pull for what follows the bytes that have come.
func (a *arrival[P]) ask() {
	c, f := a.conn, &a.pulling.fetch
	f.token, f.asked, f.end = 0, 0, 0
	if c.conn.NIC != nil {
		c.fetches = c.fetches%(stretch-1) + 1
		f.token = uint64(a.got) + c.fetches
	}
	a.tell(wire.Pull, f.token)
}

func (c *Conn[P]) onSource(id, token uint64, payload []byte) error {
	a, err := c.offer(id)
	key, ok := wire.ReadMemoryKey(payload)
	if c.conn.NIC == nil || !ok {
		return errs.Protocolf("a message cannot be fetched by a key of %d bytes on this link", len(payload))
	}
	if a == nil || a.pulling == nil || a.pulling.fetch.token != token || a.pulling.fetch.end != 0 {
		return err
	}
	f := &a.pulling.fetch
	a.got, a.quiet = int(token&^(stretch-1)), 0
	f.source, f.asked, f.end = key, a.got, min(a.got+stretch, a.length)
	c.fetchers.Push(&f.turn)
	c.conn.MarkBacklog()
	return nil
}

// fetch starts reads while the NIC has room, for each message in turn. The end of one brings the next call.
func (c *Conn[P]) fetch() (status progress.Status) {
	for r := c.fetchers.Front(); r != nil; r = c.fetchers.Front() {
		f, m := &r.fetch, &c.move
		*m = transport.Move{Remote: f.source, Local: r.buf[f.asked:f.end], Echo: wire.Header{Kind: wire.Data, A: r.message.id, B: f.token}}
		m.Within = c.conn.Order().WindowOf(m.Local)
		n, _ := c.conn.NIC.Move(m) // only a write touches the buffer at once
		*m = (transport.Move{})
		if n == 0 {
			break
		}
		f.source.Address += uint64(n)
		status, f.asked = progress.Worked, f.asked+n
		if f.asked == f.end {
			c.fetchers.Remove(&f.turn)
		} else {
			c.fetchers.Rotate()
		}
	}
	return status
}

func (c *Conn[P]) onFetched(id, token uint64, piece []byte) {
	a := c.announced.Get(id)
	if a == nil || a.pulling == nil || a.pulling.fetch.token != token || !c.conn.Writable() {
		return
	}
	end := a.pulling.fetch.end
	if !a.copyPiece(a.got, piece) && a.got == end {
		a.ask()
	}
}

// stopFetching waits for the reads that are in progress. Afterwards the buffer is free, and the sender's key not needed.
func (r *receive[P]) stopFetching(a *arrival[P]) {
	a.conn.fetchers.Remove(&r.fetch.turn)
	if r.fetch.asked > a.got {
		a.conn.conn.NIC.Quiesce()
	}
	r.fetch.token, r.fetch.asked, r.fetch.end = 0, 0, 0
}

// exposure is a send's part.
type exposure struct {
	token     uint64 // of the Pull that is yet to be answered by a Source
	window    transport.Window
	cancelled error
	deadline  *time.Timer
}

// resume answers a Pull.
func (s *send[P]) resume(token uint64) error {
	offset := token &^ (stretch - 1)
	if token != 0 && (s.conn.conn.NIC == nil || offset >= uint64(s.data.length) || offset != 0 && len(s.data.bufs) != 1) {
		return errs.Protocolf("a message of %d bytes cannot be pulled from %d", s.data.length, token)
	}
	s.data.rewind()
	s.data.skip(int(offset))
	if len(s.data.bufs) != 1 {
		token = 0
	}
	s.token = token
	s.place.MoveTo(&s.conn.streaming)
	s.conn.conn.MarkBacklog()
	return nil
}

// writeSource reports false if there is no room for the frame.
func (c *Conn[P]) writeSource(s *send[P]) bool {
	payload, ok := c.conn.Link.Reserve(wire.Header{Kind: wire.Source, A: s.id, B: s.token}, wire.MemoryKeySize)
	if !ok {
		return false
	}
	bytes := s.data.next()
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
	c.control.push(wire.Header{Kind: wire.Withdraw, A: s.id, B: wire.WantsDone})
}
