package stream

import (
	"context"
	"errors"
	"net"
	"sync"
	"weak"

	"github.com/weft/weft/internal/ready"
	"github.com/weft/weft/internal/transport"
)

// A Poller lets one goroutine read from many connections, at a cost that follows the number that are ready.
//
// A connection is ready when a Read would not wait. They are reported in the order in which they became so. One that
// has data left at the next Wait is reported again, behind the others, and the end of its stream is reported once. So is
// a read deadline that has passed; nothing more is then reported until that deadline is set again or cleared.
type Poller[T any] struct {
	mu      sync.Mutex // taken before a Conn's
	members map[*Conn]*member[T]
	ready   ready.List[Ready[T]]
	bell    chan struct{} // holds a token once something may be ready
	closed  chan struct{}
}

// Ready is a connection that is, and the value that it was added with.
type Ready[T any] struct {
	Conn  *Conn
	Value T
}

// A watcher is a Conn's place in a Poller. Its methods are called without the Conn's lock. The Conn holds it weakly, or a
// Poller that the program has dropped would live on through one member, and keep all the others.
type watcher struct{ membership }

type membership interface {
	mark()
	forget()
}

// unlockAndMark lets go of the lock, and then tells c's Poller if c may have become ready.
func (c *Conn) unlockAndMark(mayBeReady bool) {
	place := c.watcher
	c.mu.Unlock()
	if !mayBeReady {
		return
	}
	if watcher := place.Value(); watcher != nil {
		watcher.mark()
	}
}

type member[T any] struct {
	poller  *Poller[T]
	watcher watcher
	entry   ready.Entry[Ready[T]]
	toldEnd bool
}

// NewPoller returns a poller without connections.
func NewPoller[T any]() *Poller[T] {
	return &Poller[T]{members: map[*Conn]*member[T]{}, bell: make(chan struct{}, 1), closed: make(chan struct{})}
}

var errWatched = errors.New("weft: the Conn is in a Poller already")

// Add starts watching c, which is in no poller. Closing it removes it.
func (p *Poller[T]) Add(c *Conn, value T) error {
	if c == nil {
		return nilArgument("Conn")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case p.members == nil || c.in.state&closed != 0:
		return c.fail("poll", net.ErrClosed)
	case c.watcher.Value() != nil:
		return errWatched
	}
	m := &member[T]{poller: p}
	m.watcher, m.entry.Source, m.entry.Value = watcher{m}, m, Ready[T]{c, value}
	c.watcher, p.members[c] = weak.Make(&m.watcher), m
	c.in.expiryReported = false
	if m.state() != ready.Idle {
		m.toldEnd, c.in.expiryReported = false, false
		p.mark(m)
	}
	return nil
}

// Remove stops watching c, if it is in p.
func (p *Poller[T]) Remove(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(c)
}

func (p *Poller[T]) remove(c *Conn) {
	if m := p.members[c]; m != nil {
		p.ready.Unmark(&m.entry)
		delete(p.members, c)
		c.mu.Lock()
		c.watcher = weak.Pointer[watcher]{}
		c.mu.Unlock()
	}
}

func (p *Poller[T]) mark(m *member[T]) {
	p.ready.Mark(&m.entry)
	p.ring()
}

func (p *Poller[T]) ring() {
	select {
	case p.bell <- struct{}{}:
	default:
	}
}

func (m *member[T]) mark() {
	p := m.poller
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.members[m.entry.Value.Conn] == m {
		p.mark(m)
	}
}

func (m *member[T]) forget() { m.poller.Remove(m.entry.Value.Conn) }

// Readiness implements ready.Source.
func (m *member[T]) Readiness() ready.State {
	c := m.entry.Value.Conn
	c.mu.Lock()
	defer c.mu.Unlock()
	return m.state()
}

// state arms a connection that is not ready. It needs both locks.
func (m *member[T]) state() ready.State {
	c := m.entry.Value.Conn
	for r := &c.in; r.state&(closed|lent) == 0 && !m.toldEnd && !r.expiryReported; {
		if r.state&expired != 0 { // it hides any data, since a Read would only fail
			r.expiryReported = true
			return ready.Once
		}
		hasData := r.state&shut == 0 && c.peek(nil)
		c.trimLater()
		atEnd := r.state&(shut|ended) != 0
		if hasData || atEnd {
			r.wake() // a Read may sleep on the socket, which this has emptied
		}
		switch {
		case hasData:
			return ready.Again
		case atEnd:
			m.toldEnd = true
			return ready.Once
		case c.arm(transport.Readable):
			return ready.Idle
		}
	}
	return ready.Idle
}

var errNoRoom = errors.New("weft: Poller.Wait needs room for at least one connection")

// Wait waits until some connections are ready, puts them in out, each once, and returns their number. One with bytes
// that are borrowed is passed over until their Release.
//
// Several goroutines may wait at once, each with an out of its own. A connection that stays ready can then be reported to
// more than one, and the Read of the slower may wait.
func (p *Poller[T]) Wait(ctx context.Context, out []Ready[T]) (int, error) {
	if ctx == nil {
		return 0, nilArgument("context")
	}
	if len(out) == 0 {
		return 0, errNoRoom
	}
	if r := current(); r != nil {
		r.TryPoll() // connections that stay ready must not keep the others from becoming so
	}
	for {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if n := p.take(out); n > 0 {
			return n, nil
		}
		select {
		case <-p.bell:
		case <-ctx.Done():
		case <-p.closed:
			return 0, net.ErrClosed
		}
	}
}

func (p *Poller[T]) take(out []Ready[T]) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.ready.Take(out)
	if !p.ready.Empty() {
		p.ring() // for another goroutine that waits
	}
	return n
}

// Close ends the waits with [net.ErrClosed], and removes the connections, which stay open.
func (p *Poller[T]) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.members != nil {
		for c := range p.members {
			p.remove(c)
		}
		p.members = nil
		close(p.closed)
	}
	return nil
}
