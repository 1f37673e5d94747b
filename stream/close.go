package stream

import (
	"runtime"
	"sync"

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
		c.link.Shutdown(transport.Leave)
	}
	for _, s := range [...]*side{&c.in.side, &c.out.side} {
		s.state |= closed
		s.wake()
	}
	c.announce()
	c.onDrop.Stop()
	c.owned.listed.leave(c.owned.totals)
	watcher := c.watcher.Value()
	c.mu.Unlock()

	if watcher != nil {
		watcher.forget()
	}
	c.owned.detach()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.owned.hangUpIfLending() {
		return c.owned.closeLink()
	}
	link := c.link
	c.free = sync.OnceFunc(func() { _ = link.Close() })
	runtime.AddCleanup(c, func(free func()) { free() }, c.free) // the program need not end its loan
	return nil
}

func (c *Conn) freeIfDue() {
	if c.free != nil && c.owned.loans == 0 {
		c.free()
	}
}
