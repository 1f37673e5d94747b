package stream

import (
	"runtime"
	"sync"
	"time"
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
	c.announce()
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
	for ; ; time.Sleep(retryPause(start)) {
		late, bytes := time.Since(start)-c.linger, c.socket.Drop()
		if late > 0 {
			dropped += bytes
		}
		if c.socket.Settle() || dropped >= pestering || late >= maxLinger {
			_ = c.link.Close()
			return
		}
	}
}

// retryPause is for a wait that has no event: a quarter of the time so far, up to half a second.
func retryPause(start time.Time) time.Duration {
	return min(max(time.Since(start)/4, 100*time.Microsecond), time.Second/2)
}
