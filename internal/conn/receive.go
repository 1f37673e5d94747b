package conn

import (
	"errors"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/wire"
)

// One turn of a connection takes in at most this much, and writes as much, so that others get theirs.
const (
	turnFrames = 256
	turnBytes  = 256 << 10
)

// turn is the state of the Service that is in progress.
type turn struct {
	kind       progress.Turn
	status     progress.Status
	framesLeft int
	readOn     bool
	expected   int // 1 if the program is about to take a message from this turn, and more behind it
}

// ErrLeaveFrame is what Protocol.Receive returns to leave its frame in the link and end the turn. A piece cannot be left.
var ErrLeaveFrame = errors.New("the frame is left for later")

// Service implements progress.Source.
func (c *Conn) Service(kind progress.Turn) progress.Status {
	if c.broken {
		return 0
	}
	c.Touch()
	c.turn = (turn{kind: kind, framesLeft: turnFrames})
	if kind&progress.Scheduled != 0 {
		c.backlog = true
	} else if kind&progress.OneFrame != 0 {
		c.framesLeft = 1
	}
	err := c.receiveFrames()
	if c.memoryBusy {
		c.memory.EndBatch()
	}
	if c.afterMoves != nil {
		c.runAfterMoves()
	}
	if err != nil || c.phase == confirming || c.cuttingOff {
		c.endIfDue(err)
		if c.phase == ended || c.broken {
			return progress.Worked
		}
	}
	if c.backlog {
		c.status |= c.transmit(turnBytes, c.expected)
	}
	return c.status
}

func (c *Conn) receiveFrames() error {
	c.readOn = true
	for bytes := 0; c.framesLeft > 0 && bytes < turnBytes; c.framesLeft-- {
		if c.readOn {
			c.readOn = false
			if n := c.messages.ReadInOrder(c.framesLeft); n > 0 {
				c.status |= progress.Worked
				if c.framesLeft -= n; c.framesLeft <= 0 {
					break
				}
			}
		}
		h, payload, err := c.Link.Poll()
		switch h.Kind {
		case 0:
			return err
		case wire.Eager:
			err = c.messages.ReceiveEager(h.A, h.B, payload)
		default:
			err = c.dispatch(h, payload)
		}
		if err == ErrLeaveFrame { //nolint:errorlint // it is never wrapped
			break
		} else if err != nil {
			return err
		}
		c.Link.Release()
		c.status |= progress.Worked
		bytes += len(payload)
	}
	return nil
}

// EndTurn makes the frame that is being handled the last of its turn.
// Replies that are held back stay so, if more requests are buffered.
func (c *Conn) EndTurn() {
	c.framesLeft = 0
	if c.held {
		c.expected = 1
	}
}

// ReadOn has ReadInOrder tried again after the frame that is being handled.
func (c *Conn) ReadOn() { c.readOn = true }

// Unawaited reports whether the frame that is being handled was found by maintenance alone.
func (c *Conn) Unawaited() bool { return c.kind&progress.Maintenance != 0 }

func (c *Conn) dispatch(h wire.Header, payload []byte) error {
	switch {
	case h.Kind == wire.Refuse:
		return c.onRefuse(h.A, payload)
	case h.Own: // the end of a move or a read key of either protocol makes room for both
		c.memoryBusy, c.backlog = true, true
	}
	if h.Kind.IsForMemory() {
		return c.onMemoryFrame(h, payload)
	}
	return c.messages.Receive(h, payload)
}

func (c *Conn) onMemoryFrame(h wire.Header, payload []byte) error {
	if !c.Admitted() {
		return errs.Protocolf("a frame of kind %d came before the peer was admitted", h.Kind)
	}
	if h.Kind.IsRequest() {
		if !c.Writable() || c.drained() {
			c.memory.Mute() // goodbye is the answer, and must not be put off for ever
		}
		c.status |= progress.Served
	}
	c.memoryBusy, c.backlog = true, true
	return c.memory.Receive(h, payload)
}

// Place implements transport.Placer.
func (c *Conn) Place(h wire.Header, n int) []byte {
	switch {
	case !h.Kind.IsForMemory():
		return c.messages.Place(h, n)
	case !c.Admitted():
		return nil
	}
	c.memoryBusy = true
	return c.memory.Place(h, n)
}
