package rpc

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/weft/weft"
)

// ServerConfig is the settings of a [Server]. A nil ServerConfig, and each zero field, means the default.
type ServerConfig struct {
	_ struct{}

	// Name is what clients see in [weft.PeerInfo].
	Name string
	// Accept sees each client before any call of it, and may refuse it, as [weft.EndpointConfig.Accept] does.
	Accept func(*weft.Peer) error

	// MaxMessage is the longest header, and the longest body, that the server receives. The default is 64 MiB.
	MaxMessage int
	// MaxCalls is how many handlers run at once, and MaxClientCalls how many calls one connection has in progress. Further calls wait.
	// The defaults are 65,536 and 4,096.
	MaxCalls, MaxClientCalls int
	// MaxBytes and MaxClientBytes likewise limit the bytes of the requests whose handlers are running, and apart from those the bytes
	// that streams are receiving. Messages of up to about 15 KiB do not count, and one that is longer than a limit runs alone. The
	// defaults are 2 GiB and 128 MiB.
	//
	// An eighth of MaxCalls and of MaxBytes is kept for the connections that use at most 1/128 of their own limit, so that a few clients
	// which stall cannot hold up the rest.
	MaxBytes, MaxClientBytes int64

	// Interceptors wrap every handler. The first is the outermost.
	Interceptors []func(next Handler) Handler
	// Logger gets the panics of handlers, and clients that break the protocol. The default is [slog.Default].
	Logger *slog.Logger
}

// ClientConfig is the settings of a [Client]. A nil ClientConfig, and each zero field, means the default.
type ClientConfig struct {
	_ struct{}

	// Name is what the server sees in [weft.PeerInfo].
	Name string

	// MaxMessage is the longest header, and the longest body, that the client receives. The default is 64 MiB.
	MaxMessage int
	// MaxCalls is how many calls are in progress at once, unless the server allows fewer. Further calls wait. A call that was given up
	// counts until its handler has returned, and a stream until it is closed. The default is 4,096.
	MaxCalls int
	// MaxBytes limits the bytes of long messages that are being received at once. One that is longer runs alone. The default is 128 MiB.
	MaxBytes int64

	// WaitForServer has a call go on trying to connect until its context ends. Without it, a call fails with the next attempt that fails.
	WaitForServer bool
	// MaxBackoff is the longest time between two attempts to connect. That starts at 5 ms and doubles. The default is 1 second.
	MaxBackoff time.Duration

	// Interceptors wrap every call, and the opening of every stream. The first is the outermost.
	Interceptors []func(next Invoker) Invoker
	// Logger gets the panics of the client's own handlers, and a server that breaks the protocol. The default is [slog.Default].
	Logger *slog.Logger
}

const (
	defaultMaxMessage  = 64 << 20
	defaultClientCalls = 4096
	defaultClientBytes = 128 << 20
	defaultServerCalls = 65536
	defaultServerBytes = 2 << 30

	// maxClientCalls keeps a connection's budget within what Weft can grant.
	maxClientCalls = 1 << 16
	// maxLimit keeps the sums of a limit from overflowing.
	maxLimit = 1 << 46
)

// withDefaults returns a copy.
func (cfg *ServerConfig) withDefaults() (ServerConfig, error) {
	c := *cmp.Or(cfg, new(ServerConfig))
	if min(c.MaxMessage, c.MaxCalls, c.MaxClientCalls) < 0 || min(c.MaxBytes, c.MaxClientBytes) < 0 {
		return c, fmt.Errorf("%w: a limit is negative", weft.ErrOutOfRange)
	}
	if c.MaxClientCalls > maxClientCalls {
		return c, fmt.Errorf("%w: %d calls for one connection are over the limit of %d", weft.ErrOutOfRange, c.MaxClientCalls, maxClientCalls)
	}
	c.MaxMessage = cmp.Or(c.MaxMessage, defaultMaxMessage)
	c.MaxCalls, c.MaxClientCalls = cmp.Or(c.MaxCalls, defaultServerCalls), cmp.Or(c.MaxClientCalls, defaultClientCalls)
	c.MaxBytes = min(cmp.Or(c.MaxBytes, defaultServerBytes), maxLimit)
	c.MaxClientBytes = min(cmp.Or(c.MaxClientBytes, defaultClientBytes), maxLimit)
	return c, nil
}

// serving returns the settings with which a client serves the calls that come back to it.
func (cfg *ClientConfig) serving() *ServerConfig {
	return &ServerConfig{
		Name: cfg.Name, MaxMessage: cfg.MaxMessage, Logger: cfg.Logger,
		MaxClientCalls: cfg.MaxCalls, MaxClientBytes: cfg.MaxBytes,
		MaxCalls: 2 * maxClientCalls, MaxBytes: max(defaultServerBytes, 2*min(cfg.MaxBytes, maxLimit)), // so only its connection's limits count
	}
}

// endpoint returns settings under which Weft's limits are not reached before this package's own. See window.go.
func (cfg *ServerConfig) endpoint() *weft.EndpointConfig {
	peerBudget := connectionWindow + cfg.MaxClientCalls*budgetPerCall
	return &weft.EndpointConfig{
		Name:        cfg.Name,
		Accept:      cfg.Accept,
		MaxMessage:  max(cfg.MaxMessage, weft.EagerSize),
		PeerBudget:  peerBudget,
		Budget:      max(4*peerBudget, int(min(cfg.MaxBytes/2, math.MaxInt32))),
		MaxPending:  math.MaxInt32,
		MaxBorrowed: int(min(max(cfg.MaxBytes, 1<<30), math.MaxInt)),
	}
}
