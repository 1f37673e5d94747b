package stream

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/list"
)

// A Listener is a [net.Listener] whose connections are [*Conn].
type Listener struct {
	settings settings
	inner    *connect.Listener
	addr     net.Addr
	backlog  backlog

	mu      sync.Mutex
	arrival sync.Cond
	waiting list.Queue[*connect.Conn] // that have passed the handshake
	closed  bool
}

var _ net.Listener = (*Listener)(nil)

// A backlog has a token for each connection that waits for Accept.
type backlog chan struct{}

func (b backlog) Enter(ctx context.Context) error {
	select {
	case b <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %d connections wait for Accept", weft.ErrFull, cap(b))
	}
}

func (b backlog) Leave() { <-b }

// Listen starts accepting connections at addr, as [weft.Endpoint.Listen] does.
func Listen(addr string, cfg *Config) (*Listener, error) {
	s, err := cfg.resolve()
	l := &Listener{settings: s, backlog: make(backlog, s.backlog)}
	l.arrival.L = &l.mu
	if err == nil {
		l.inner, err = connect.Listen(s.Config, addr, hello, l.backlog, l.arrive)
	}
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: unparsed(addr), Err: err}
	}
	if l.addr = l.inner.Addr; l.inner.Addr.Transport == "" {
		l.addr = l.inner.Bound()
	}
	return l, nil
}

func (l *Listener) arrive(met *connect.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		_ = met.Link.Close()
		return
	}
	*l.waiting.Push() = met
	l.arrival.Signal()
}

// Accept is [Listener.AcceptConn] for a [net.Listener].
func (l *Listener) Accept() (net.Conn, error) {
	c, err := l.AcceptConn()
	if err != nil {
		return nil, err
	}
	return c, nil
}

// AcceptConn waits for the next connection. It fails only when l is closed: a connection that cannot be served is
// logged and dropped.
func (l *Listener) AcceptConn() (*Conn, error) {
	for met := l.next(); met != nil; met = l.next() {
		l.backlog.Leave()
		c, err := newConn(met, l.settings, false)
		if err == nil {
			return c, nil
		}
		l.settings.Logger.Error("weft: cannot add a stream", "addr", l.addr.String(), "err", err)
	}
	return nil, &net.OpError{Op: "accept", Net: network, Addr: l.addr, Err: net.ErrClosed}
}

// next returns nil once l is closed.
func (l *Listener) next() *connect.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.waiting.Len() == 0 && !l.closed {
		l.arrival.Wait()
	}
	return l.pop()
}

func (l *Listener) pop() (met *connect.Conn) {
	if l.waiting.Len() > 0 {
		met, *l.waiting.At(0) = *l.waiting.At(0), nil
		l.waiting.Pop()
	}
	return met
}

// Addr returns the listener's address, whose String can be dialled. For a plain host:port it is a [*net.TCPAddr].
func (l *Listener) Addr() net.Addr { return l.addr }

// Close stops listening. The connections that were accepted stay; the diallers of those that were not get
// [weft.ErrPeerLost].
func (l *Listener) Close() error {
	err := l.inner.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for met := l.pop(); met != nil; met = l.pop() {
		_ = met.Link.Close()
	}
	l.arrival.Broadcast()
	return err
}
