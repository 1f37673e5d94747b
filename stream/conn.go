package stream

import (
	"errors"
	"net"
	"os"
	"runtime"
	"weak"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wait"
)

// A Conn is a [net.Conn] that behaves as a [net.TCPConn] does: every method is safe from any goroutine, and errors other
// than [io.EOF] are [*net.OpError].
//
// Reading gives all that the other end wrote, and then io.EOF if that closed, or [weft.ErrPeerLost] if it crashed,
// aborted or exited without Close. Writing to an end that is gone gives ErrPeerLost too, though as on a socket the
// first writes may still succeed.
//
// The garbage collector aborts a Conn that the program has dropped without Close.
type Conn struct {
	mu      wait.Mutex // guards the link and all that changes, and is held during copies
	link    transport.Link
	socket  transport.Socket // the same link, if it is one
	ring    transport.Ring   // likewise
	gathers bool             // it may keep what is written until a Flush that no call waits for

	in     reading
	out    writing
	armed  transport.Events // what the reactor is to tell of
	effort int              // since the last maintenance

	trimming bool // the timer that gives back memory runs

	changed chan struct{} // for the calls that wait for an outcome, or nil

	owned   *resources
	onDrop  runtime.Cleanup
	watcher weak.Pointer[watcher] // its place in a Poller, if it has one
	free    func()                // closes a link that was hung up while it had a buffer on loan

	local, remote net.Addr
	info          weft.PeerInfo
}

var _ net.Conn = (*Conn)(nil)

// newConn takes over the link of met.
func newConn(met *connect.Conn, s settings, dialled bool) (*Conn, error) {
	c := &Conn{link: met.Link, local: met.Addr, remote: met.Addr, info: weft.PeerInfo{
		Transport: met.Transport, Route: met.Route, Addr: met.Addr.String(), Inbound: !dialled,
		PID: met.PID, UID: met.UID, GID: met.GID, RemoteAddr: met.Remote, TLS: met.TLS,
	}}
	if met.Remote.IsValid() {
		c.local, c.remote = net.TCPAddrFromAddrPort(met.Local), net.TCPAddrFromAddrPort(met.Remote)
	}
	c.owned, c.in.placer = &resources{link: c.link, linger: s.Linger}, new(placer)
	c.in.init(transport.Readable, &c.owned.readTimer, s.MaxSpin)
	c.out.init(transport.Writable, &c.owned.writeTimer, s.MaxSpin)
	c.ring, _ = c.link.(transport.Ring)
	c.socket, _ = c.link.(transport.Socket)
	_, c.gathers = c.link.(transport.NIC)
	if err := join(c, transport.Options{Placer: c.in.placer, Buffer: s.bufferSize, Gather: true}); err != nil {
		_ = c.link.Close()
		return nil, err
	}
	// Closing an RDMA link can take a moment, in which other cleanups should run.
	c.onDrop = runtime.AddCleanup(c, func(r *resources) { go r.drop() }, c.owned)
	return c, nil
}

// LocalAddr returns a [*net.TCPAddr] if the two ends met over TCP, and otherwise the address of the listener.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr is [Conn.LocalAddr] for the other end.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// Info says who the other end is, and how it is reached. A stream has no Name, ID or Caps.
func (c *Conn) Info() weft.PeerInfo { return c.info }

func (c *Conn) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: network, Source: c.local, Addr: c.remote, Err: err}
}

// nilArgument is the error for one that would otherwise panic, perhaps with a lock or a loan held.
func nilArgument(name string) error { return errors.New("weft: the " + name + " is nil") }

// A condition is something unusual about one direction of a Conn.
type condition uint8

const (
	busy    condition = 1 << iota // a call has the turn
	expired                       // its deadline has passed
	lent                          // the program has one of its buffers
	shut                          // by CloseRead or CloseWrite
	closed
	ended // reading has met the end of the stream
)

// interruption returns why no call can go on in a direction, apart from its being shut.
func (s condition) interruption() error {
	switch {
	case s&closed != 0:
		return net.ErrClosed
	case s&expired != 0:
		return os.ErrDeadlineExceeded
	}
	return nil
}
