package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/weft/weft"
)

// A Server runs handlers for the calls of its clients.
type Server struct {
	host host

	mu        sync.Mutex
	listeners []*weft.Listener
	conns     map[*conn]struct{}
}

// NewServer returns a server without methods, which does not listen yet.
func NewServer(d *weft.Domain, cfg *ServerConfig) (*Server, error) {
	s, own := &Server{conns: map[*conn]struct{}{}}, *cmp.Or(cfg, new(ServerConfig))
	accept := own.Accept
	own.Accept = func(p *weft.Peer) error {
		if accept != nil {
			if err := accept(p); err != nil {
				return err
			}
		}
		go s.serve(p)
		return nil
	}
	if err := s.host.init(d, &own); err != nil {
		return nil, fmt.Errorf("rpc: new server: %w", err)
	}
	return s, nil
}

// Handle makes h the handler of a method, also while the server is listening. The handler of "" gets the calls of all methods that have
// none. Handle panics if the method has a handler already, or its name is longer than [MaxMethod].
func (s *Server) Handle(method string, h Handler) { s.host.handle(method, h) }

// Listen starts serving the clients that connect to addr, and returns at once. A server can listen at several addresses. Closing the
// listener leaves its clients connected.
func (s *Server) Listen(addr string) (*weft.Listener, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.host.running.isClosed() {
		return nil, fmt.Errorf("rpc: listen: %w", net.ErrClosed)
	}
	l, err := s.host.endpoint.Listen(addr)
	if err != nil {
		return nil, err
	}
	s.listeners = append(s.listeners, l)
	return l, nil
}

func (s *Server) serve(p *weft.Peer) {
	c := s.add(p)
	if c == nil {
		_ = p.Close() // the client has made no call
		return
	}
	if err := c.awaitHello(); err != nil {
		if errors.Is(err, weft.ErrProtocol) {
			s.host.logger().Warn("rpc: closing a connection", "peer", p, "error", err)
		}
		s.remove(c)
		return
	}
	c.loop.onEnd = func() { s.remove(c) }
	c.serve()
}

// add returns nil once the server takes no more calls. A client makes calls as soon as it has the hello, so that is sent under the
// lock: every client that gets it also gets the signals of Shutdown.
func (s *Server) add(p *weft.Peer) *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.host.running.isClosed() {
		return nil
	}
	c := newConn(&s.host, p)
	s.conns[c] = struct{}{}
	return c
}

func (s *Server) remove(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

// Shutdown stops listening, refuses new calls as not delivered, waits until the handlers have returned, and closes the server. If ctx
// ends first, it returns the error of that and leaves the handlers running; [Server.Close] then cancels them.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.host.running.close()
	for _, l := range s.listeners {
		_ = l.Close() // the program may have closed it
	}
	s.mu.Unlock()
	s.tell(signalDraining)
	if !isClosed(s.host.running.idle) {
		select {
		case <-s.host.running.idle:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if s.host.ctx.Err() == nil { // otherwise some answers may have been dropped
		s.tell(signalDrained)
	}
	return s.Close()
}

func (s *Server) tell(signal uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		c.post(kindStop, 0, signal)
	}
}

// Close closes the listeners and the connections, within the domain's Linger. That ends the contexts of the handlers, for which it does
// not wait. It always returns nil.
func (s *Server) Close() error {
	s.host.running.close()
	s.host.close()
	return nil
}
