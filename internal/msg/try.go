package msg

import (
	"fmt"
	"io"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// triesPerPoll is how many calls of TryRecv in a row may look at empty rings without polling the other links. That polling would move
// a message which comes just then to the matcher, and so cost it a copy.
const triesPerPoll = 32

// TryRecv is Recv that gives ErrEmpty where that would wait.
func (e *Endpoint[P]) TryRecv(m Match[P], buf []byte) (notify.Message[P], error) {
	c, empty := m.From, false
	if current := e.current.Load(); c == nil && current != nil && e.engine.OnlyHot(&current.conn.Handle) {
		c = current
	} else if c == nil {
		c = e.nextReady(false)
		empty = c == nil && e.engine.OnlyRingsHot()
	}
	if c != nil && c.ep == e && c.conn.TryLock() {
		ring := c.conn.Ring
		if ring != nil && c.mayRead() {
			if empty = !ring.Ready(transport.Readable); !empty {
				if tag, data, n := c.readNext(m, buf); n >= 0 {
					c.finishRead(m.From, n)
					return notify.Message[P]{From: c.peer, Tag: tag, Len: n, Data: data}, nil
				}
			}
		}
		c.conn.Unlock()
	}
	if !empty || e.tries.Add(1)%triesPerPoll == 0 {
		e.poller.Poll()
	} else if e.waiting.Load()&(messagesWaiting|endpointClosed) == 0 {
		return notify.Message[P]{}, errs.ErrEmpty
	}
	return e.takeWaiting(m, buf)
}

// readNext reads the next frame of a ring if it is a message that a new receive would get. It returns the length, or -1.
func (c *Conn[P]) readNext(m Match[P], buf []byte) (tag, data uint64, n int) {
	if c.waitingBefore(m) != 0 {
		tag, ok := c.conn.Ring.NextTag()
		if !ok || (tag^m.Tag)&^m.Ignore != 0 || c.preceded(m, tag) {
			return 0, 0, -1
		}
		m.Tag, m.Ignore = tag, 0 // a hostile peer may change the frame meanwhile
	}
	return c.conn.LinkFor(buf).Read(wire.Eager, m.Tag, m.Ignore, buf[:min(len(buf), c.ep.maxEager)])
}

// preceded reports whether a waiting message is for m, or a waiting receive wants the message of c that has this tag.
func (c *Conn[P]) preceded(m Match[P], tag uint64) bool {
	e := c.ep
	e.mu.Lock()
	found := e.closed || e.findMessage(m) != nil || e.matcher.FindReceive(c.source, tag, nil) != nil
	e.mu.Unlock()
	return found
}

var errOnOffer = fmt.Errorf("%w: a message that is synchronous, or longer than %d bytes, cannot be received at once", errs.ErrOutOfRange, wire.EagerSize)

// takeWaiting is the general path of TryRecv.
func (e *Endpoint[P]) takeWaiting(m Match[P], buf []byte) (notify.Message[P], error) {
	e.mu.Lock()
	defer e.unlock()
	if err := e.check(m); err != nil {
		return notify.Message[P]{}, err
	}
	a := e.findMessage(m)
	switch {
	case a == nil && m.From != nil && m.From.endErr != nil:
		return notify.Message[P]{From: m.From.peer}, m.From.receiveErr()
	case a == nil:
		return notify.Message[P]{}, errs.ErrEmpty
	}
	message := a.describe()
	switch {
	case a.length > len(buf):
		return message, io.ErrShortBuffer
	case a.offered:
		return message, errOnOffer
	}
	if err := sys.CopyTo(buf, a.data); err != nil {
		return message, err
	}
	e.matcher.RemoveMessage(&a.entry)
	a.free()
	return message, nil
}
