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

// Close ends the calls in progress with [net.ErrClosed]. The other end reads what was written, and then [io.EOF]. Close
// does not wait for that. On shared memory it holds even if this process then exits; over TCP, see [Conn.Shutdown]. A
// second call returns nil.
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
	}
	for _, s := range [...]*side{&c.in.side, &c.out.side} {
		s.state, s.deadline = s.state|closed, time.Time{}
		s.stopTimer()
		s.rouse()
	}
	if c.out.trimmer != nil {
		c.out.trimmer.Stop()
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
	case c.socket != nil && !c.delivered():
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

// delivered reports whether closing the socket now would lose nothing that can still arrive.
func (c *Conn) delivered() bool {
	c.socket.Observe(transport.Writable)
	return c.link.Flush() && c.socket.Delivered() || c.link.Err() != nil
}

// lingerAndClose keeps a socket open until the other end's kernel has everything. Once it is closed, anything that
// the other end sends would reset it, and drop the rest. After Linger the kernel is left to go on by itself, as soon as
// it has all the bytes; a peer that keeps writing and never reads is then given up.
func (c *Conn) lingerAndClose() {
	start := time.Now()
	_ = retry(context.Background(), func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		pestered := c.socket.Drop()
		if !c.delivered() && (time.Since(start) < c.linger || !pestered && !c.link.Flush()) {
			return false
		}
		_ = c.link.Close()
		return true
	})
}

// retry calls done, ever more rarely, until it reports true. What it waits for has no event.
func retry(ctx context.Context, done func() bool) error {
	for pause := 100 * time.Microsecond; !done(); pause = min(2*pause, 20*time.Millisecond) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return nil
}

// Shutdown is Close that first waits until the other end has read all that was written, or has dropped it by CloseRead. It
// drops what comes meanwhile. Nil means that it has, and that this process can exit. Over TCP that is known only once the other end has closed, at
// least for writing.
func (c *Conn) Shutdown(ctx context.Context) error {
	defer func() { _ = c.Close() }()
	if err := cmp.Or(c.CloseWrite(), c.CloseRead()); err != nil {
		return err
	}
	var outcome error
	err := retry(ctx, func() (done bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		done, outcome = c.confirmed()
		return done
	})
	if err = cmp.Or(err, outcome); err != nil {
		return c.fail("close", err)
	}
	return nil
}

func (c *Conn) confirmed() (known bool, err error) {
	if c.in.state&closed != 0 {
		return true, net.ErrClosed
	}
	if c.socket != nil && c.in.state&ended != 0 { // confirmations come after the end of the stream too
		c.socket.Observe(transport.Readable)
		_, _, _ = c.link.Poll() // a failure shows in Err
	}
	gone := c.link.Err() // first: what it has taken is final by then
	if c.link.Taken() == c.link.Position() {
		return c.link.Flush() || gone != nil, nil // the end mark has yet to leave too
	}
	if gone != nil {
		return true, fmt.Errorf("the other end has not read everything: %w", brokenPipe{gone})
	}
	return false, nil
}
