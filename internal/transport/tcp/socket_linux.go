//go:build !portable

package tcp

import (
	"errors"
	"net"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/transport/framing"
)

// A socket is a pipe straight to the kernel, on a descriptor that Go's poller does not watch.
type socket struct {
	fd       int
	watchdog watchdog
}

// A handover has the descriptor for a socket, from prepare until takeOver or release.
type handover struct {
	fd   int
	held bool
}

func (h *handover) prepare(conn *net.TCPConn) (err error) {
	h.fd, err = sys.Dup(conn)
	h.held = err == nil
	return err
}

func (h *handover) release() {
	if h.held {
		sys.CloseFD(h.fd)
		h.held = false
	}
}

// takeOver returns a pipe in the place of conn, which it closes.
func (h *handover) takeOver(conn *net.TCPConn, timeout time.Duration) (framing.Pipe, error) {
	if !h.held {
		return nil, net.ErrClosed
	}
	h.held = false
	_ = conn.Close() // the connection lives on in h.fd
	s := &socket{fd: h.fd}
	s.watchdog.init(h.fd, timeout)
	return s, nil
}

func (s *socket) Read(first, second []byte) (n int, more bool, err error) {
	n, err = sys.Receive(s.fd, first, second)
	return n, n == len(first)+len(second), s.explain(err)
}

func (s *socket) Write(first, second []byte) (n int, full bool, err error) {
	if n, err = sys.Send(s.fd, first, second); err != nil {
		sys.Hangup(s.fd) // so that reading ends too, after what has come
	}
	s.watchdog.wake()
	return n, err == nil && n < len(first)+len(second), s.explain(err)
}

func (s *socket) explain(err error) error {
	if err != nil && (s.watchdog.bit.Load() || errors.Is(err, sys.ErrTimedOut)) {
		return errSilent
	}
	return err
}

func (s *socket) Writable() bool  { return sys.Writable(s.fd) }
func (s *socket) PieceSize() int  { return framing.MaxPiece }
func (s *socket) Trim()           {}
func (s *socket) Descriptor() int { return s.fd }

func (s *socket) Configure(o transport.Options) {
	if o.Buffer != 0 {
		sys.SetBuffers(s.fd, max(o.Buffer, minBuffer))
	}
}

func (s *socket) Settle(bool) bool {
	sys.ShutWrite(s.fd)
	return !sys.Unacknowledged(s.fd)
}

func (s *socket) Close() error {
	s.watchdog.stop()
	sys.CloseGently(s.fd)
	return nil
}
