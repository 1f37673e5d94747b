package stream

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/weft/weft/internal/transport"
)

// Close ends the calls in progress with [net.ErrClosed], and the loans. The other end reads what was written, and then
// [io.EOF]. Close does not wait for that. On shared memory it holds even if this process then exits; over TCP and RDMA,
// see [Conn.Shutdown]. A second call returns nil.
func (c *Conn) Close() error { return c.close(true) }

// Abort is Close after which the other end gets [weft.ErrPeerLost] in the place of io.EOF, as after a crash. It tells
// a reader that the stream is incomplete, unless CloseWrite has come first.
func (c *Conn) Abort() error { return c.close(false) }

func (c *Conn) close(cleanly bool) error {
	c.mu.Lock()
	if c.in.state&closed != 0 {
		c.mu.Unlock()
		return nil
	}
	if cleanly {
		c.shutWrite()
		c.link.Leave()
	}
	for _, s := range [...]*side{&c.in.side, &c.out.side} {
		s.state, s.deadline = s.state|closed, time.Time{}
		s.stopTimer()
		s.rouse()
	}
	if c.trimmer != nil {
		c.trimmer.Stop()
	}
	watcher := c.watcher
	c.mu.Unlock()

	if watcher != nil {
		watcher.forget()
	}
	c.reactor.part(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.socket != nil && !c.socket.Settle():
		go c.lingerAndClose()
	case c.lender != nil && c.lending():
		c.lender.Hangup()
		link := c.link
		c.free = sync.OnceFunc(func() { _ = link.Close() })
		runtime.AddCleanup(c, func(free func()) { free() }, c.free) // the program need not end its loan
	default:
		return c.link.Close()
	}
	return nil
}

func (c *Conn) lending() bool { return (c.in.state|c.out.state)&lent != 0 }

func (c *Conn) freeIfDue() {
	if c.free != nil && !c.lending() {
		c.free()
	}
}

const (
	// maxLinger is how long a closed socket is kept for a reader that is silent.
	maxLinger = 2 * time.Minute
	// pestering is more than the marks that a reader sends when it closes.
	pestering = 1 << 10
)

// lingerAndClose keeps a socket open until the other end's kernel has everything: once it is closed, anything that the
// other end sends would reset it, and drop the rest. An end that goes on writing for Linger is given up, as it would
// never learn that nobody reads.
func (c *Conn) lingerAndClose() {
	start, dropped := time.Now(), 0
	_ = retry(context.Background(), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		late, bytes := time.Since(start)-c.linger, c.socket.Drop()
		if late > 0 {
			dropped += bytes
		}
		if !c.socket.Settle() && dropped < pestering && late < maxLinger {
			return false
		}
		_ = c.link.Close()
		return true
	})
}

// retry calls done until it reports true, with pauses of a quarter of the time so far, up to half a second. What it
// waits for has no event.
func retry(ctx context.Context, done func() bool) error {
	for start := time.Now(); !done(); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(max(time.Since(start)/4, 100*time.Microsecond), time.Second/2)):
		}
	}
	return nil
}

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
// if that was by Close, and [weft.ErrPeerLost] if not. It may learn of that half a second late.
func (c *Conn) WaitClosed(ctx context.Context) error {
	return c.awaitOutcome(ctx, func() (known bool, err error) {
		if err = c.link.Err(); c.link.Left() {
			return true, nil
		}
		return err != nil, err
	})
}

// awaitOutcome asks, with the lock, until the outcome is known.
func (c *Conn) awaitOutcome(ctx context.Context, ask func() (known bool, err error)) error {
	var outcome error
	err := retry(ctx, func() (known bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.in.state&closed != 0 {
			outcome = net.ErrClosed
			return true
		}
		if c.socket != nil && c.in.state&ended != 0 { // marks come after the end of the stream too
			c.socket.Observe(transport.Readable)
			_, _, _ = c.link.Poll() // a failure shows in Err
		}
		known, outcome = ask()
		return known
	})
	if err = cmp.Or(err, outcome); err != nil {
		return c.fail("close", err)
	}
	return nil
}

func (c *Conn) confirmed() (known bool, err error) {
	gone := c.link.Err() // first: what it has taken is final by then
	if c.link.Taken() == c.link.Position() {
		return c.link.Flush() || gone != nil, nil // the end mark has yet to leave too
	}
	if gone != nil {
		return true, fmt.Errorf("the other end has not read everything: %w", brokenPipe{gone})
	}
	return false, nil
}
