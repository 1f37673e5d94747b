package stream

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/list"
)

// A Listener is a [net.Listener] whose connections are [*Conn]. The garbage collector closes one that the program has dropped.
type Listener struct {
	_ [0]func() // the API does not promise that Listeners can be compared

	// Nothing here changes or leads back to the Listener. So package metrics can watch a copy, and the original can still be dropped.
	settings settings
	addr     net.Addr
	backlog  backlog
	arrivals *arrivals
	roster   *roster
	onDrop   runtime.Cleanup
}

// arrivals is the part of a Listener that its goroutines keep alive.
type arrivals struct {
	source *connect.Listener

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

// Listen starts accepting connections at addr, as [weft.Endpoint.Listen] does. That includes fd://3 and fd://NAME, for
// an inherited socket.
func Listen(addr string, cfg *Config) (*Listener, error) {
	s, err := cfg.resolve()
	a := new(arrivals)
	a.arrival.L = &a.mu
	l := &Listener{settings: s, backlog: make(backlog, s.backlog), arrivals: a, roster: new(roster)}
	if err == nil {
		a.source, err = connect.Listen(s.Config, addr, hello, l.backlog, a.arrive)
	}
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: unparsed(addr), Err: err}
	}
	l.addr = a.source.Addr
	if a.source.Addr.Transport == "" {
		l.addr = a.source.Bound()
	}
	l.onDrop = runtime.AddCleanup(l, func(a *arrivals) { go func() { _ = a.close() }() }, a) // closing waits for the handshakes
	return l, nil
}

func (a *arrivals) arrive(met *connect.Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		_ = met.Link.Close()
		return
	}
	*a.waiting.Push() = met
	a.arrival.Signal()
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
	for met := l.arrivals.next(); met != nil; met = l.arrivals.next() {
		l.backlog.Leave()
		c, err := newConn(met, l.settings, false)
		if err == nil {
			l.roster.add(c)
			return c, nil
		}
		l.settings.Logger.Error("weft: cannot add a stream", "addr", l.addr.String(), "err", err)
	}
	return nil, &net.OpError{Op: "accept", Net: network, Addr: l.addr, Err: net.ErrClosed}
}

// next returns nil once the listener is closed.
func (a *arrivals) next() *connect.Conn {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.waiting.Len() == 0 && !a.closed {
		a.arrival.Wait()
	}
	return a.pop()
}

func (a *arrivals) backlog() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.waiting.Len()
}

func (a *arrivals) pop() (met *connect.Conn) {
	if a.waiting.Len() > 0 {
		met, *a.waiting.At(0) = *a.waiting.At(0), nil
		a.waiting.Pop()
	}
	return met
}

// Addr returns the listener's address, whose String can be dialled. For a plain host:port it is a [*net.TCPAddr].
func (l *Listener) Addr() net.Addr { return l.addr }

// Close stops listening. The connections that were accepted stay; the diallers of those that were not get
// [weft.ErrPeerLost].
func (l *Listener) Close() error {
	l.onDrop.Stop()
	return l.arrivals.close()
}

func (a *arrivals) close() error {
	err := a.source.Close()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	for met := a.pop(); met != nil; met = a.pop() {
		_ = met.Link.Close()
	}
	a.arrival.Broadcast()
	return err
}
