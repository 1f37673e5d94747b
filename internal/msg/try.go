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

// TryRecv is Recv that gives ErrEmpty where that would wait. It is flat for the reason that fast.go gives.
func (e *Endpoint[P]) TryRecv(m Match[P], buf []byte) (notify.Message[P], error) {
	c, empty := m.From, false
	if c == nil {
		c = e.current.Load()
		if c == nil || !e.engine.OnlyHot(&c.conn.Handle) {
			c = e.nextReady(false)
			empty = c == nil && e.engine.OnlyRingsHot()
		}
	}
	if c == nil || c.ep != e || !c.conn.TryLock() {
		return e.tryMatched(m, buf, empty)
	}
	readable := c.conn.Ring != nil && c.mayRead()
	empty = readable && !c.conn.Ring.Ready(transport.Readable)
	var data uint64
	tag, ignore, n := m.Tag, m.Ignore, -1
	if readable && !empty && c.waitingBefore(m) != 0 {
		tag, readable = c.nextIsFor(m)
		ignore = 0 // a hostile peer may change the frame meanwhile
	}
	if readable && !empty {
		tag, data, n = c.conn.LinkFor(buf).Read(wire.Eager, tag, ignore, buf[:min(len(buf), e.maxEager)])
	}
	if n < 0 {
		c.conn.Unlock()
		return e.tryMatched(m, buf, empty)
	}
	if c.countRead(n) {
		c.pauseReading(m.From, false)
	} else {
		c.conn.Unlock()
	}
	return notify.Message[P]{From: c.peer, Tag: tag, Len: n, Data: data}, nil
}

// nextIsFor reports whether the next frame of a ring is a message that a new receive would get: no waiting message is for m, and no
// waiting receive wants this one.
func (c *Conn[P]) nextIsFor(m Match[P]) (tag uint64, ok bool) {
	tag, ok = c.conn.Ring.NextTag()
	if !ok || (tag^m.Tag)&^m.Ignore != 0 {
		return 0, false
	}
	e := c.ep
	e.mu.Lock()
	ok = !e.closed && e.findMessage(m) == nil && e.matcher.FindReceive(c.source, tag, nil) == nil
	e.mu.Unlock()
	return tag, ok
}

var errOnOffer = fmt.Errorf("%w: a message that is synchronous, or longer than %d bytes, cannot be received at once", errs.ErrOutOfRange, wire.EagerSize)

// tryMatched is the general path of TryRecv. empty says that the rings on which the message could come have no frame.
func (e *Endpoint[P]) tryMatched(m Match[P], buf []byte, empty bool) (notify.Message[P], error) {
	if !empty || e.tries.Add(1)%triesPerPoll == 0 {
		e.poller.Poll()
	} else if e.waiting.Load()&(messagesWaiting|endpointClosed) == 0 {
		return notify.Message[P]{}, errs.ErrEmpty
	}
	return e.takeWaiting(m, buf)
}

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
