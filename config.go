package weft

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"time"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

const (
	defaultBudget      = 256 << 20
	defaultPeerBudget  = 48 << 20 // room for 100,000 small messages
	defaultMaxPending  = 16 << 10
	defaultMaxBorrowed = 1 << 30
)

// Config is the settings of a [Domain]. A nil Config, and each zero field, means the default.
type Config struct {
	_ struct{}

	// Secret is what both ends must prove that they know when they meet over TCP. It never crosses the wire, and
	// it encrypts nothing. Make it long and random: whoever sees a handshake can test guesses against that.
	// [ReadSecretFile] reads one from a file. An empty Secret is none, and unless it is nil the Logger gets a warning.
	Secret []byte
	// TLS secures what meets over TCP, for dialling and listening alike. A dialler without a ServerName expects the
	// host of the address. A listener admits anyone, unless ClientAuth asks for a certificate or there is a Secret too.
	TLS *tls.Config
	// Insecure allows listening beyond loopback with neither. On loopback that needs no leave, and admits every user of
	// the host.
	Insecure bool

	// AllowUIDs and AllowGIDs name the users and groups, besides this process's own user, with which it
	// shares memory. Both ends check, so each must allow the other; root is no exception.
	AllowUIDs, AllowGIDs []int
	// SocketMode is the permission bits of a listener's socket file. The default is 0600, or 0666 if other
	// users or groups are allowed, which leaves the decision to those lists.
	SocketMode fs.FileMode

	// Transports, unless empty, restricts the domain to those named: "shm", "rdma", "tcp". The environment variable
	// WEFT_TRANSPORTS, a list with commas, restricts it further.
	Transports []string
	// RDMA, from package rdma, lets connections between hosts use RDMA devices. Closing the domain leaves it open.
	RDMA Driver

	// PeerTimeout bounds a handshake, and how long a peer that has stopped in the middle of a large message
	// may hold up a wildcard receive. Over TCP, a peer whose kernel has acknowledged nothing for so long, or for 2
	// seconds if that is longer, is lost; one that is only slow or stopped never is. docs/network.md says where the system
	// makes that later. The default is 10 seconds.
	PeerTimeout time.Duration
	// Linger is how long Close waits for sends to leave and for the peer to confirm, and over RDMA how long a peer has to
	// let go of a closed region or of the buffer of a cancelled send. The default is 3 seconds.
	Linger time.Duration

	// MaxSpin trades latency for processor time. It is how long a call that waits goes on polling before it sleeps, and waking
	// it then takes some tens of microseconds. The default is 60 µs, and 200 µs on a stream. With [NoSpin], or any negative
	// value, a call sleeps at once.
	MaxSpin time.Duration

	// Logger gets rare events: peers that come, go, stall or are refused, and settings that look like mistakes. The
	// default is silence.
	// Its handler may call Weft, but not Close, which waits for it.
	Logger *slog.Logger
}

// NoSpin is the [Config.MaxSpin] of a program that never spins.
const NoSpin time.Duration = -1

// A Driver is a *rdma.Driver. It is an interface so that programs without that package do not link it.
type Driver interface{ transport.Provider }

// EndpointConfig is the settings of an [Endpoint]. A nil EndpointConfig, and each zero field, means the
// default.
type EndpointConfig struct {
	_ struct{}

	// Name is what peers see in [PeerInfo]. It has at most 255 bytes.
	Name string

	// Caps is what the endpoint does, and lets its peers do. The default is everything.
	Caps Caps
	// NoMapping keeps its peers from mapping this domain's regions or reaching them by RDMA, and it from theirs. Every operation is
	// then checked by the owner, and a peer that is closed reaches nothing any more.
	NoMapping bool

	// Accept sees each inbound peer before any message of it, on a goroutine of that peer's own. An error
	// turns the peer away: its Dial gets [ErrDenied] with the error's text. That Dial waits for Accept to
	// return, so Accept must not wait for the peer or close it; it may start a goroutine that does.
	Accept func(*Peer) error

	// MaxMessage is the longest message that peers may send, in bytes. Their calls enforce it, with
	// [ErrOutOfRange]. By default there is no limit but that of an int.
	MaxMessage int

	// PeerBudget and Budget bound the memory of messages that have come and are not yet received: from one peer
	// (48 MiB by default, at least 64 KiB), and from all, departed ones too (256 MiB, at least 256 KiB). A full
	// budget holds back the sender's later messages.
	//
	// A message counts 384 bytes, plus, up to [EagerSize], its length rounded up to a power of two from 64. A large one in
	// mapped memory counts a little more.
	// A peer that has left counts about 3 KiB, and more with TLS certificates, until its last message is received.
	// Each peer gets 64 KiB of Budget to itself, and an eighth of Budget is kept for those of newcomers; with
	// less than a share free, a newcomer waits. Where the shares add up to more than half of Budget, the excess
	// comes on top.
	PeerBudget, Budget int

	// MaxPending is how many sends to one peer may be unfinished before a post gets [ErrFull], and likewise how
	// many operations on its memory. The default is 16,384.
	MaxPending int

	// MaxBorrowed is how many bytes of large or synchronous messages the program may have from [Claim.Borrow] at once, copied or
	// not. The default is 1 GiB.
	MaxBorrowed int
}

// resolve returns a checked copy of c with the defaults filled in.
func (c *EndpointConfig) resolve() (EndpointConfig, error) {
	r := *cmp.Or(c, &EndpointConfig{})
	r.Budget = cmp.Or(r.Budget, max(defaultBudget, r.PeerBudget))
	r.PeerBudget = cmp.Or(r.PeerBudget, defaultPeerBudget)
	if math.MaxInt < math.MaxInt64 { // so that a 64-bit peer knows what a 32-bit program cannot receive
		r.MaxMessage = cmp.Or(r.MaxMessage, math.MaxInt)
	}
	r.MaxPending = cmp.Or(r.MaxPending, defaultMaxPending)
	r.MaxBorrowed = cmp.Or(r.MaxBorrowed, defaultMaxBorrowed)
	switch {
	case len(r.Name) > wire.MaxName:
		return r, fmt.Errorf("%w: EndpointConfig.Name has %d bytes, and the limit is %d", ErrOutOfRange, len(r.Name), wire.MaxName)
	case caps.Set(r.Caps)&^caps.All != 0:
		return r, fmt.Errorf("%w: EndpointConfig.Caps is %v, which has unknown bits", ErrOutOfRange, r.Caps)
	case r.Budget < msg.MinBudget || r.PeerBudget < msg.MinPeerBudget:
		return r, fmt.Errorf("%w: EndpointConfig.Budget is at least %d bytes, and PeerBudget %d",
			ErrOutOfRange, msg.MinBudget, msg.MinPeerBudget)
	case r.MaxMessage < 0 || r.MaxPending < 0 || r.MaxBorrowed < 0:
		return r, fmt.Errorf("%w: EndpointConfig.MaxMessage, MaxPending and MaxBorrowed cannot be negative", ErrOutOfRange)
	}
	return r, nil
}
