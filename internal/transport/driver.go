package transport

import (
	"context"
	"fmt"
	"net/netip"
	"syscall"
	"time"
)

// A Driver makes NICs.
type Driver interface {
	// Probe reports why no NIC can be made here, or else which port it would try first.
	Probe() (route string, err error)
	// Connect makes one together with the driver at the other end. If it cannot, both return an error and have no more to say.
	// The end of ctx ends the trying, not the talk.
	Connect(ctx context.Context, h *Handshake) (PendingLink, error)
}

// A Handshake is the TCP connection on which two drivers meet.
type Handshake struct {
	Talk
	Dialler       bool
	ChoosesPorts  bool // the other end has said so
	Local, Remote netip.Addr
	PeerTimeout   time.Duration
}

// A Talk carries what two drivers say to each other. They take turns, and the dialler begins.
type Talk interface {
	// Say sends info, or the problem if that is not nil. It returns the connection's error, or else the problem.
	Say(info string, problem error) error
	// Hear returns the other end's problem as Declined.
	Hear() (info string, err error)
	// Broken reports whether the connection has failed.
	Broken() bool
}

// Declined is a problem in the words of the other end.
type Declined string

func (d Declined) Error() string { return fmt.Sprintf("at the other end: %q", string(d)) }

// A PendingLink is a NIC at the end of the handshake.
type PendingLink interface {
	// Route names the two ports, and says why they were chosen.
	Route() string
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
