package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weft/weft/internal/transport"
)

// Shutdown is Close that first waits until the other end has read all that was written, or has dropped it by CloseRead.
// Nil means that it has, and that this process can exit. Over TCP and RDMA that is known only once the other end has
// closed, or has both closed for writing and read on to [io.EOF]. What comes meanwhile is dropped.
func (c *Conn) Shutdown(ctx context.Context) error {
	defer func() { _ = c.Close() }()
	if err := cmp.Or(c.CloseWrite(), c.CloseRead()); err != nil {
		return err
	}
	return c.awaitOutcome(ctx, c.confirmed)
}

// WaitClosed is for after [io.EOF], which may only mean CloseWrite. It waits until the other end is gone, and returns nil
// if that was by Close, and [weft.ErrPeerLost] if not.
func (c *Conn) WaitClosed(ctx context.Context) error { return c.awaitOutcome(ctx, c.departed) }

// An outcomeState is what is known of an outcome.
type outcomeState uint8

const (
	decided   outcomeState = iota
	pending                // an event will tell when to ask again
	unwatched              // none will
)

func (c *Conn) confirmed() (outcomeState, error) {
	gone := c.gone() // first: what it has taken is final by then
	switch taken := c.link.State().Taken; {
	case taken == c.link.State().Written:
		if c.flushed() || gone != nil { // the end mark has yet to leave too
			return decided, nil //nolint:nilerr // it may go once it has everything
		}
	case gone != nil:
		return decided, fmt.Errorf("the other end has not read everything: %w", brokenPipe{gone})
	case c.ring != nil && !c.ring.AwaitTaken(taken):
		return unwatched, nil
	}
	return pending, nil
}

func (c *Conn) departed() (outcomeState, error) {
	switch gone := c.gone(); {
	case c.link.State().Left:
		return decided, nil
	case gone != nil:
		return decided, gone
	}
	return pending, nil
}

// gone returns why nothing more will be heard from the other end, or nil.
func (c *Conn) gone() error {
	if err := c.link.State().Err; err != nil || errors.Is(c.in.err, io.EOF) {
		return err
	}
	return c.in.err
}

// awaitOutcome asks, with the lock, until the outcome is decided.
func (c *Conn) awaitOutcome(ctx context.Context, ask func() (outcomeState, error)) error {
	if ctx == nil {
		return c.fail("close", nilArgument("context"))
	}
	for start := time.Now(); ; {
		changed, state, err := c.checkOutcome(ask)
		var retry <-chan time.Time
		switch {
		case err != nil:
			return c.fail("close", err)
		case state == decided:
			return nil
		case state == unwatched:
			retry = time.After(retryPause(start))
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
			return c.fail("close", ctx.Err())
		}
	}
}

// checkOutcome asks once. Unless the outcome is decided, it returns a channel that is closed when that may have changed.
func (c *Conn) checkOutcome(ask func() (outcomeState, error)) (changed <-chan struct{}, state outcomeState, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.in.state&closed != 0 {
		return nil, decided, net.ErrClosed
	}
	for armed := false; !armed; {
		marksFollow := c.socket != nil && errors.Is(c.in.err, io.EOF)
		if marksFollow {
			c.readMarks()
		}
		if state, err = ask(); state == decided {
			return nil, state, err
		}
		armed = !marksFollow || c.arm(transport.Readable)
	}
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return c.changed, state, nil
}

// readMarks reads what a socket has behind the end of the stream. That then makes no event, so it tells the other waiters.
func (c *Conn) readMarks() {
	taken, left := c.link.State().Taken, c.link.State().Left
	c.socket.Observe(transport.Readable)
	if _, _, err := c.link.Poll(); err != nil || c.link.State().Taken != taken || c.link.State().Left != left {
		c.announce()
	}
	c.trimLater()
}

// announce wakes the calls that wait for an outcome.
func (c *Conn) announce() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
