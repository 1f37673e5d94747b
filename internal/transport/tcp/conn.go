// Package tcp makes a TCP connection, with or without TLS, a pipe for package framing.
package tcp

import (
	"crypto/tls"
	"io"
	"net"
	"time"

	"github.com/weft/weft/internal/transport/framing"
)

// MinTimeout is the least time in which a peer can be found lost. Kernels count keepalive in seconds, and answer at
// most two probes in one.
const MinTimeout = 2 * time.Second

// minBuffer is two of the longest segments, those of loopback. With smaller buffers the kernel drops segments for which it
// has already offered a window, and the rest wait for delayed acknowledgements.
const minBuffer = 128 << 10

// A Conn is a connection during its handshake, when its calls block.
type Conn struct {
	net.Conn // what the handshake speaks on: wire, or TLS over it
	wire     wireConn
	tls      *tls.Conn
	handover handover
}

// NewConn starts a handshake on c.
func NewConn(c *net.TCPConn) *Conn {
	conn := &Conn{wire: wireConn{Conn: c, socket: c}}
	conn.Conn = &conn.wire
	return conn
}

// Peek returns the first n bytes that the peer sends, which are then read again.
func (c *Conn) Peek(n int) ([]byte, error) {
	c.wire.peeked = make([]byte, n)
	_, err := io.ReadFull(c.wire.socket, c.wire.peeked)
	return c.wire.peeked, err
}

// Secure has everything further go through what start makes: tls.Client or tls.Server.
func (c *Conn) Secure(start func(net.Conn, *tls.Config) *tls.Conn, cfg *tls.Config) (*tls.ConnectionState, error) {
	c.tls = start(&c.wire, cfg)
	c.Conn = c.tls
	if err := c.tls.Handshake(); err != nil {
		return nil, err
	}
	state := c.tls.ConnectionState()
	return &state, nil
}

// Prepare takes the descriptor that Link needs, while the other end can still be told that there is none.
func (c *Conn) Prepare() error { return c.handover.prepare(c.wire.socket) }

// Release undoes Prepare, for a connection that does not become a link. It leaves the socket open.
func (c *Conn) Release() { c.handover.release() }

// Link ends the handshake, after Prepare. Unless there is an error, the link owns the connection, and finds within
// about timeout that the peer's host is gone.
func (c *Conn) Link(timeout time.Duration) (*framing.Link, error) {
	socket, err := c.Tether(timeout)
	if err != nil {
		return nil, err
	}
	p, err := c.handover.takeOver(socket, max(timeout, MinTimeout))
	if err != nil {
		return nil, err
	}
	if c.tls != nil {
		c.wire.pipe = p
		p = &tlsPipe{Pipe: p, tls: c.tls, wire: &c.wire}
	}
	return framing.NewLink(p), nil
}

// Tether returns the bare socket, which while it is idle fails within about timeout if the peer's host is gone.
func (c *Conn) Tether(timeout time.Duration) (*net.TCPConn, error) {
	return c.wire.socket, c.wire.socket.SetKeepAliveConfig(keepAlive(max(timeout, MinTimeout)))
}

// keepAlive spends most of the timeout on probes, so that a few can be lost, and leaves a tenth to the kernel's
// coarse timers.
func keepAlive(timeout time.Duration) net.KeepAliveConfig {
	const longest = 32767 // seconds that Linux takes
	seconds := int(min(timeout/time.Second, longest))
	seconds -= seconds / 10
	idle, interval := max(1, seconds/3), max(1, seconds/10)
	return net.KeepAliveConfig{
		Enable: true, Idle: time.Duration(idle) * time.Second, Interval: time.Duration(interval) * time.Second,
		Count: (seconds - idle) / interval,
	}
}
