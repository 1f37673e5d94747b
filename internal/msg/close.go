package msg

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/weft/weft/internal/errs"
)

// ending is the state of a connection's end. Goodbye is the link's CloseWrite, and the other end
// acknowledges it with its own.
type ending struct {
	closing      bool // Close was called
	saidGoodbye  bool
	heardGoodbye bool
	cut          bool // the next turn ends it, whatever is left
	interrupted  int  // blocking operations that Close ended
	unconfirmed  bool // it ended before the peer had taken every eager message

	done    chan struct{}
	err     error // why it ended; nil until then
	sendErr error // what a send gets once it is closing or has ended
	loss    error // what Close has yet to report
}

var (
	errGoodbye = fmt.Errorf("%w: it has closed the connection", errs.ErrPeerLost)
	errLinger  = fmt.Errorf("the time to linger has passed: %w", context.DeadlineExceeded)
)

// Done is closed when the connection has ended.
func (c *Conn[P]) Done() <-chan struct{} { return c.done }

// Err returns why the connection ended, or nil.
func (c *Conn[P]) Err() error {
	select {
	case <-c.done:
		return c.err // never changes again
	default:
		return nil
	}
}

// Close sends what is posted, calls unmap, says goodbye and waits for the answer, all within Linger. It reports, once,
// whether anything sent may not have arrived.
//
// Goodbye waits for the rider's mappings to be gone, which unmap sees to without the lock: once the peer has heard it, it
// may give that memory to another.
func (c *Conn[P]) Close(unmap func()) error {
	ctx, cancel := context.WithTimeout(context.Background(), c.ep.cfg.Linger)
	defer cancel()
	c.engine.Lock()
	c.beginClose()
	c.drain(ctx)
	c.engine.Unlock()
	unmap()
	c.engine.Lock()
	defer c.engine.Unlock()
	c.awaitEnd(ctx)
	loss := c.loss
	c.loss = nil
	return loss
}

func (c *Conn[P]) beginClose() {
	c.closing, c.sendErr = true, net.ErrClosed
	for _, s := range c.sends() {
		if !s.Posted() && !s.irrevocable() {
			c.interrupted++
			s.Abort(net.ErrClosed)
		}
	}
	c.interrupted += c.rider.BeginClose()
	c.post()
}

// drain waits until a closing connection has no operation left, and cuts it off when ctx ends.
func (c *Conn[P]) drain(ctx context.Context) {
	for c.err == nil && !c.onlyOwes() {
		if c.engine.Await(ctx, &c.drained) != nil {
			c.cutOff()
		}
	}
}

// awaitEnd waits for the connection to end, and cuts it off when ctx does.
func (c *Conn[P]) awaitEnd(ctx context.Context) {
	for c.err == nil {
		if c.engine.Await(ctx, &c.changed) != nil {
			c.cutOff()
		}
	}
}

// cutOff ends the connection without waiting for the peer. Only its turn may do that, as another goroutine
// may be watching the link.
func (c *Conn[P]) cutOff() {
	c.cut = true
	for c.err == nil {
		c.engine.Kick(&c.handle)
		_ = c.engine.Await(context.Background(), &c.changed) // the engine outlives its connections
	}
}

// writable reports whether frames may still be sent.
func (c *Conn[P]) writable() bool { return c.err == nil && !c.saidGoodbye }

// sayGoodbye first stops using the peer's memory and keys, which the peer may reuse as soon as it sees the goodbye.
func (c *Conn[P]) sayGoodbye() {
	if !c.saidGoodbye {
		c.rider.Refuse(cmp.Or(c.sendErr, errGoodbye))
		if c.nic != nil {
			c.nic.Quiesce()
		}
		c.saidGoodbye, c.backlog = true, true
		c.link.CloseWrite()
	}
}

// ends decides whether this is the end, in a turn in which the link gave an error, or after a goodbye or a cut.
func (c *Conn[P]) ends(err error) bool {
	if err == nil && c.heardGoodbye {
		err = io.EOF
	}
	if errors.Is(err, io.EOF) && !c.cut {
		c.sayGoodbye()
		// The peer's goodbye may have crossed messages that it is still going to take, and the answer may need room.
		if c.link.Taken() < c.lastEager || !c.link.Flush() {
			c.heardGoodbye, c.clearBelow, c.sendErr = true, 0, cmp.Or(c.sendErr, errGoodbye)
			return false
		}
	}
	if c.heardGoodbye && errors.Is(err, errs.ErrPeerLost) {
		err = io.EOF
	}
	c.end(cmp.Or(err, net.ErrClosed))
	return true
}

// end ends every operation that depends on the peer, after which the engine closes the link.
func (c *Conn[P]) end(cause error) {
	if !errors.Is(cause, errs.ErrProtocol) {
		c.sayGoodbye()
	}
	c.err, c.sendErr, c.clearBelow = cause, lost(cause), 0
	if c.closing {
		c.err, c.sendErr = net.ErrClosed, net.ErrClosed
	}
	c.endSends(cause)
	c.endReceives()

	e := c.ep
	if e.latest == c {
		e.latest = nil
	}
	e.direct, e.directFor = nil, Match[P]{}
	e.conns.Remove(&c.member)
	c.starving.MoveTo(nil)
	e.active.Remove(&c.active)
	c.depart()
	e.feedStarved()
	c.stats = c.snapshot()
	e.totals.add(c.stats)
	if e.closed && c.loss != nil {
		e.losses = append(e.losses, c.loss)
	}
	c.link, c.guarded.Link, c.socket, c.nic = nil, nil, nil, nil

	close(c.done)
	c.engine.Broadcast(&c.changed)
	c.engine.Broadcast(&c.drained)
	e.cfg.OnEnd(c.peer, c.err)
}

// endSends fails the sends in progress and the rider's operations, and works out what Close has to report.
func (c *Conn[P]) endSends(cause error) {
	if c.unconfirmed = c.link.Taken() < c.lastEager; !c.unconfirmed {
		c.flushed() // the peer has those that still wait for word that they have left
	}
	pending := c.sends()
	for _, s := range pending {
		s.Abort(c.sendErr)
	}
	dropped, failed := c.rider.End(c.sendErr)
	dropped += len(pending)
	c.control = controlQueue{}
	c.offered.Trim()

	why := lost(cause)
	if c.cut {
		why = errLinger
	}
	switch {
	case c.closing && dropped > 0:
		c.loss = fmt.Errorf("weft: closing dropped %d posted operations: %w", dropped, why)
	case failed != nil:
		c.loss = fmt.Errorf("weft: a posted operation failed during closing: %w", failed)
	case c.sentUnwelcomed():
		c.loss = fmt.Errorf("weft: the peer was never accepted, and drops the messages sent: %w", net.ErrClosed)
	case c.unconfirmed:
		c.loss = fmt.Errorf("weft: the peer has not confirmed the last messages sent: %w", why)
	case c.interrupted > 0:
		c.loss = fmt.Errorf("weft: closing interrupted %d operations: %w", c.interrupted, net.ErrClosed)
	}
}

// lost returns what an operation gets from a connection that ended for this cause.
func lost(cause error) error {
	switch {
	case errors.Is(cause, io.EOF):
		return errGoodbye
	case errors.Is(cause, errs.ErrPeerLost), errors.Is(cause, net.ErrClosed):
		return cause
	}
	return fmt.Errorf("%w: %w", errs.ErrPeerLost, cause)
}
