package msg

import (
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// A Rider is the protocol of remote memory, which shares a connection's link and its end. Its methods are called
// with the lock held.
type Rider interface {
	// Take handles a request or an answer.
	Take(h wire.Header, payload []byte) error
	// Mute has later requests take effect without an answer.
	Mute()
	transport.Placer
	// WindowOf returns the window of a NIC that has buf, or nil.
	WindowOf(buf []byte) transport.Window
	// Transmit writes what is waiting, and copies about limit bytes. It does not flush.
	Transmit(limit int) progress.Status

	// A message may leave once the Mark of the time of its send has Passed.
	Mark() uint64
	Passed(mark uint64) bool

	// Goodbye waits for these to be false.
	Asking() bool
	Owing() bool
	Maps() bool

	Trim() (done bool)
	BeginClose() (interrupted int)
	Refuse(err error)
	End(err error) (dropped int, failedInClosing error)
}

// Post is for the rider, when it has something to transmit. If that is posted, it says how many such are unfinished.
func (c *Conn[P]) Post(unfinished int) {
	c.riding = true
	c.postOrHold(unfinished)
}

// PostLater is Post that completes nothing now.
func (c *Conn[P]) PostLater() {
	c.riding = true
	c.postLater()
}

func (c *Conn[P]) onRiderFrame(h wire.Header, payload []byte) error {
	if !c.admitted {
		return errs.Protocolf("a frame of kind %d came before the peer was admitted", h.Kind)
	}
	if h.Kind.IsRequest() {
		if !c.writable() || c.onlyOwes() {
			c.rider.Mute() // goodbye is the answer, and must not be put off for ever
		}
		c.engine.Served()
	}
	c.riding, c.backlog = true, true
	return c.rider.Take(h, payload)
}

// onMoved is for the end of a move of either protocol, which makes room for both.
func (c *Conn[P]) onMoved(h wire.Header, bytes []byte) error {
	if c.riding, c.backlog = true, true; h.Kind != wire.Data {
		return c.rider.Take(h, bytes)
	}
	c.onFetched(h.A, h.B, bytes)
	return nil
}

// onlyOwes reports whether the connection is closing, and has nothing of its own left to wait for.
func (c *Conn[P]) onlyOwes() bool {
	return c.closing && c.pending == 0 && !c.rider.Asking() && !c.sentUnwelcomed()
}

// writeBulk gives the rider and the large messages their turns. Whichever has just had the room goes second next.
func (c *Conn[P]) writeBulk(limit int, room bool) (status progress.Status) {
	if !c.riding || !c.credited {
		return c.writePieces(limit, room)
	}
	if c.piecesFirst {
		status = c.writePieces(limit, room)
		c.piecesFirst = status&progress.Worked == 0 && status != 0
		return status | c.rider.Transmit(limit)
	}
	status = c.rider.Transmit(limit)
	c.piecesFirst = status&progress.Worked != 0 || status == 0
	return status | c.writePieces(limit, room)
}
