package stream

import (
	"errors"
	"io"
	"net"
	"syscall"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
	"github.com/weft/weft/internal/wire"
)

// reading is the incoming direction. The bytes of a stream are the payloads of its Data frames.
type reading struct {
	side
	rest   []byte // what is unread of the frame that the link has handed out
	err    error  // once ended: io.EOF, or why not
	placer *placer
	loan   loan
}

// minPlace is the shortest buffer that is worth a system call of its own.
const minPlace = 8 << 10

// A placer has the buffer of the Read in progress. The link keeps it, so it is no part of the Conn.
type placer struct{ place []byte }

// Place implements transport.Placer.
func (p *placer) Place(_ wire.Header, n int) []byte {
	if len(p.place) < minPlace {
		return nil
	}
	return p.place[:min(n, len(p.place))]
}

// watchPolls is how often a Read looks for a frame before it goes the general way: for about a microsecond.
const watchPolls = 40

// Read waits until there is something to read, and returns as much of it as fits in p. It may use all of p until it
// returns. It fails while bytes are borrowed.
func (c *Conn) Read(p []byte) (int, error) {
	c.mu.Lock()
	// The usual case between two busy ends: the next frame is about to come, and fits.
	if r := &c.in; r.state == 0 && len(r.rest) == 0 && len(p) > 0 && c.socket == nil {
		if r.policy.SpinsFirst() {
			if polled := c.ring.Watch(watchPolls, c.mu.Waiters()); polled > 0 {
				r.policy.Spun(polled < watchPolls && !c.mu.Wanted())
			}
		}
		if _, _, n := c.link.Read(wire.Data, 0, 0, p[:min(len(p), wire.MaxPayload)]); n > 0 {
			c.out.heard = true
			c.owned.totals.read += uint64(n)
			if c.out.answering && n <= transport.MaxInline { // looking for more would delay the next answer
				c.out.answering = false
			} else if n < len(p) {
				n += c.take(p[n:])
			}
			c.unlock(n)
			return n, nil
		}
	}
	c.enter(&c.in.side)
	n, err := c.read(p)
	watcher := c.watcher.Value()
	c.leave(&c.in.side, n)
	if watcher != nil && c.socket != nil {
		watcher.mark() // what is left over may now lie in the link, where it makes no event
	}
	return n, err
}

var errBorrowed = errors.New("borrowed bytes are not yet released")

func (c *Conn) read(p []byte) (int, error) {
	if len(p) == 0 && c.in.state&closed == 0 {
		return 0, nil
	}
	if err := c.awaitData(&p); err != nil {
		return 0, err
	}
	return c.take(p), nil
}

// awaitData waits until rest is not empty. That may already lie at the start of place, which can change
// while the call sleeps.
func (c *Conn) awaitData(place *[]byte) error {
	var waiting wait.State
	for r := &c.in; ; c.pause(&r.side, &waiting) {
		err := c.readRefusal()
		if err == nil && c.probe(*place) {
			r.policy.Found(&waiting)
			return nil
		}
		if err != nil || r.state&ended != 0 {
			waiting.End()
			return c.readRefusal()
		}
	}
}

// readRefusal returns why nothing can be read, or nil.
func (c *Conn) readRefusal() error {
	r := &c.in
	switch err := r.state.interruption(); {
	case err != nil:
		return c.fail("read", err)
	case r.state&lent != 0:
		return c.fail("read", errBorrowed)
	case r.state&shut != 0, errors.Is(r.err, io.EOF):
		return io.EOF
	case r.err != nil:
		return c.fail("read", r.err)
	}
	return nil
}

// probe is peek that does not rely on what a socket was last known to have.
func (c *Conn) probe(place []byte) bool {
	if c.socket != nil && len(c.in.rest) == 0 {
		c.socket.Observe(transport.Readable)
	}
	return c.peek(place)
}

// peek reports whether rest is not empty, and tries to make it so.
func (c *Conn) peek(place []byte) bool {
	r := &c.in
	if len(r.rest) > 0 || r.state&ended != 0 {
		return len(r.rest) > 0
	}
	r.placer.place = place
	h, payload, err := c.link.Poll()
	r.placer.place = nil
	if h.Kind != 0 && (h.Kind != wire.Data || len(payload) == 0) {
		err = errs.Protocolf("a frame of kind %d with %d bytes has no place in a stream", h.Kind, len(payload))
	}
	if err != nil {
		r.end(err)
		c.announce()
		return false
	}
	r.rest = payload
	return len(payload) > 0
}

func (r *reading) end(err error) {
	if !errors.Is(err, io.EOF) {
		err = reset{err}
	}
	r.state, r.err = r.state|ended, err
}

// take copies to p what has come, and stops early for a goroutine that waits for the lock.
func (c *Conn) take(p []byte) (n int) {
	for n < len(p) && c.peek(p[n:]) {
		copied := copy(p[n:], c.in.rest)
		c.consume(copied)
		n += copied
		if c.mu.Wanted() {
			break
		}
	}
	return n
}

func (c *Conn) consume(n int) {
	c.in.rest = c.in.rest[n:]
	c.owned.totals.read += uint64(n)
	if len(c.in.rest) == 0 {
		c.in.rest, c.out.heard = nil, true
		c.link.Release()
	}
}

// discard drops what has come, up to a limit.
func (c *Conn) discard() {
	for dropped := 0; dropped < 4<<20 && c.probe(nil); {
		dropped += len(c.in.rest)
		c.consume(len(c.in.rest))
	}
}

// CloseRead has every Read, now or later, return [io.EOF]. What the other end has written, and goes on to write, is
// dropped.
func (c *Conn) CloseRead() error {
	c.mu.Lock()
	if c.in.state&closed != 0 {
		c.mu.Unlock()
		return c.fail("close", net.ErrClosed)
	}
	c.in.state |= shut
	c.in.wake()
	c.serviceUnattended()
	c.unlockAndMark(true)
	return nil
}

// A reset is also ECONNRESET, for programs that were written for sockets.
type reset struct{ error }

func (r reset) Unwrap() []error { return []error{r.error, errs.ErrPeerLost, syscall.ECONNRESET} }
