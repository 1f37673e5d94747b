package transport

import (
	"context"
	"net/netip"
	"syscall"
	"time"

	"github.com/weft/weft/internal/wire"
)

// A NIC is a Socket whose frames pass through an RDMA device, which also reaches the other end's memory by itself. Its
// descriptor is only a doorbell: it is PollDevice that tells whether it is ready.
type NIC interface {
	Socket
	// PollDevice polls the device, and reports whether the link is what is wanted. Like Ready, it needs no lock.
	PollDevice(want Events) bool

	// Expose lets the device use mem, and the other end's device do these things to it. It pins every page, so it can take
	// long. It needs no lock, and the link is not freed before the window is closed.
	Expose(mem []byte, a Exposure) (Window, error)
	// Move starts on as many bytes of m as there is room for, and returns their number. They leave with the next Flush,
	// before any later frame. The end of each move comes from Poll, in order, as m.Echo with Own set. Its payload is the
	// bytes moved, which for a read have yet to be copied to their place, unless they are there.
	// The error is for a Local that faults, and leaves the link as it was.
	Move(m *Move) (n int, err error)
	// Quiesce waits until no move is in progress. If that takes too long, it fails the link.
	Quiesce()
	// Fail ends the link. Once it has returned, neither device touches this end's memory.
	Fail(cause error)
	// Freed is closed some time after Close, when the last packets have arrived and the device has all its memory back.
	Freed() <-chan struct{}
}

// Exposure is what may be done to a Window.
type Exposure uint8

// The exposures.
const (
	PeerReads Exposure = 1 << iota
	PeerWrites
	OwnMoves // in both directions
)

// A Window is memory that a NIC can reach.
type Window interface {
	Key() wire.MemoryKey
	// Close must be called once, and needs no lock. If a device uses the window afterwards, the link fails.
	Close()
}

// A Move is a read or a write of the other end's memory.
type Move struct {
	Write  bool
	Remote wire.MemoryKey
	Local  []byte
	// Within, unless nil, has all of Local. Nothing is then copied, and the device has Local until the move has ended.
	Within Window
	Echo   wire.Header
}

// Polled returns the link as a Socket if its descriptor tells whether it is ready, and otherwise nil.
func Polled(link Link) Socket {
	if _, ok := link.(NIC); ok {
		return nil
	}
	socket, _ := link.(Socket)
	return socket
}

// A Driver makes NICs.
type Driver interface {
	// Probe reports why no NIC can be made here, or nil.
	Probe() error
	// Open begins one, for a connection that has this address at this end.
	Open(local netip.Addr, peerTimeout time.Duration) (PendingLink, error)
}

// A PendingLink is a NIC during the handshake.
type PendingLink interface {
	// ConnectInfo is what the other end needs for its Connect.
	ConnectInfo() string
	Connect(info string) error
	// Probe returns nil once a packet has reached the other end, which has connected, and has been acknowledged.
	Probe(ctx context.Context) error
	// Link ends the handshake. The link keeps a copy of the connection, by which each end learns of the other's death.
	Link(tether syscall.Conn) (Link, error)
	// Close is for one that has not become a link.
	Close()
}

// A Provider is a Driver as the public API holds it, which shows none of its methods.
type Provider interface{ driver() Driver }

// Provision is the Provider that package rdma embeds.
type Provision struct{ of Driver }

// Provide returns the Provider of d.
func Provide(d Driver) Provision { return Provision{d} }

func (p Provision) driver() Driver { return p.of }

// DriverOf undoes Provide.
func DriverOf(p Provider) Driver { return p.driver() }
