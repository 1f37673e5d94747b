package stream

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
	"github.com/weft/weft/internal/wire"
)

// writing is the outgoing direction.
type writing struct {
	side
	answering bool // something was written since the last direct Read, so what that gets is probably answered
	heard     bool // something was read since the last long write
	loan      loan
}

// maxDirect is the longest write that is one frame on every link.
const maxDirect = 16 << 10

// Write writes all of p, and waits while the stream is full. Writes of several goroutines do not mix. When it returns,
// p is free, and the bytes need nothing more from this process on shared memory, and are with the kernel over TCP. Over
// RDMA they can be lost if it exits before [Conn.Shutdown].
func (c *Conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	if len(p) > transport.MaxInline {
		c.rewind()
	}
	if w := &c.out; w.state == 0 && len(p) > 0 && len(p) <= maxDirect && c.socket == nil {
		if position, sent := c.link.Write(wire.Header{Kind: wire.Data}, p); sent || position != 0 && c.flushed() {
			w.answering = true
			c.owned.totals.written += uint64(len(p))
			if len(p) > transport.MaxInline && !c.trimming {
				c.trimLater()
			}
			c.unlock(len(p))
			return len(p), nil
		}
	}
	c.enter(&c.out.side)
	n, err := c.write(p)
	c.leave(&c.out.side, n)
	return n, err
}

// rewind precedes a long write. One that follows a read is a request or an answer, and probably finds the link empty.
func (c *Conn) rewind() {
	if w := &c.out; w.heard && w.state&(lent|closed) == 0 && c.ring != nil {
		w.heard = false
		c.ring.Rewind()
	}
}

func (c *Conn) write(p []byte) (n int, err error) {
	c.out.answering = true
	for err = c.writeRefusal(); err == nil && n < len(p); {
		var piece int
		err = c.awaitRoom(func() bool {
			if piece = min(len(p)-n, c.link.PieceSize(len(p))); c.out.state&lent != 0 && c.ring != nil {
				piece = min(piece, transport.MaxInline)
			}
			position, _ := c.link.Write(wire.Header{Kind: wire.Data}, p[n:][:piece])
			return position != 0
		})
		if err == nil {
			n += piece
			c.owned.totals.written += uint64(piece)
		}
		if err == nil && n < len(p) && c.mu.Wanted() {
			c.giveWay()
		}
	}
	return n, c.flush(err)
}

// flush ends a call that has written, and whose error so far is err.
func (c *Conn) flush(err error) error {
	if c.out.state&closed == 0 && !c.flushed() && err == nil && (!c.gathers || c.link.State().Err != nil) {
		// The link has the bytes, so a deadline no longer stops them.
		if err = c.awaitRoom(c.flushed); errors.Is(err, os.ErrDeadlineExceeded) {
			err = nil
		}
	}
	if c.out.state&closed == 0 {
		c.out.state &^= busy
		c.serviceUnattended()
	}
	return err
}

// flushed flushes the link, and reports whether that needs nothing more from this process.
func (c *Conn) flushed() bool {
	sent, _ := c.link.Flush() // awaitRoom reports the error
	return sent
}

// awaitRoom waits until try succeeds.
func (c *Conn) awaitRoom(try func() bool) error {
	var waiting wait.State
	for w := &c.out; ; c.pause(&w.side, &waiting) {
		err := c.writeRefusal()
		if err == nil && try() {
			w.policy.Found(&waiting)
			return nil
		}
		if err == nil {
			err = c.broken()
		}
		if err != nil {
			waiting.End()
			return err
		}
	}
}

// writeRefusal returns why this end lets nothing be written, or nil.
func (c *Conn) writeRefusal() error {
	switch err := c.out.state.interruption(); {
	case err != nil:
		return c.fail("write", err)
	case c.out.state&shut != 0:
		return c.fail("write", syscall.EPIPE)
	}
	return nil
}

// broken flushes the link, since its reader may be asleep. It returns why the other end takes nothing more, or nil.
func (c *Conn) broken() error {
	if _, err := c.link.Flush(); err != nil {
		return c.fail("write", brokenPipe{err})
	}
	return nil
}

// A brokenPipe is also EPIPE, for programs that were written for sockets.
type brokenPipe struct{ cause error }

func (b brokenPipe) Error() string {
	if errors.Is(b.cause, errs.ErrHangup) { // which only the reading side can tell from a close
		return fmt.Sprintf("%v: it has closed the connection, or ended", errs.ErrPeerLost)
	}
	return b.cause.Error()
}

func (b brokenPipe) Unwrap() []error { return []error{b.cause, errs.ErrPeerLost, syscall.EPIPE} }

// CloseWrite has the other end read [io.EOF] after what was written. Writes, now or later, get [syscall.EPIPE].
func (c *Conn) CloseWrite() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out.state&closed != 0 {
		return c.fail("close", net.ErrClosed)
	}
	c.shutWrite()
	c.serviceUnattended()
	return nil
}

func (c *Conn) shutWrite() {
	if c.out.state&shut == 0 {
		c.out.state |= shut
		c.link.Shutdown(transport.EndFrames)
		c.out.wake()
	}
}
