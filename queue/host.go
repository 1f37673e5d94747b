package queue

import (
	"cmp"
	"log/slog"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/host"
)

// HostConfig is the settings of a Host. A nil HostConfig, and each zero field, means the default.
type HostConfig struct {
	_ struct{}

	// Accept sees each client that the domain has admitted, and turns it away with an error. Any other may create queues.
	// Several calls of it may run at once.
	Accept func(weft.PeerInfo) error
	// MaxQueues is how many queues there may be. The default is 1,024.
	MaxQueues int
	// MaxMemory bounds the bytes that all queues could take if they and their pools were full. By default nothing does.
	MaxMemory int

	// StateFile, if set, keeps the queues across an orderly restart. [NewHost] loads the file if it exists, and [Host.Close]
	// replaces it. A crash loses what came since the last save. One host at a time can use a file.
	StateFile string
	// Logger is told what the host loads and saves, and how many items it drops when it stops. By default nothing is logged.
	Logger *slog.Logger
}

// A Host owns queues. They live in its memory, and end with it unless it has a [HostConfig.StateFile].
type Host struct {
	_ [0]func() // the API does not promise that Hosts can be compared

	domain *weft.Domain
	inner  *host.Host
}

// NewHost returns a host on an endpoint of its own, with the queues of its state file or none. It refuses a file that is damaged,
// in use, or too large for the limits in cfg, and leaves that file as it is.
//
// Closing d ends the host too. [Host.Close] must still be called to wait for the last save, and to learn of its error.
// Close the host first where you can: otherwise the calls in progress get [ErrOutcomeUnknown].
func NewHost(d *weft.Domain, cfg *HostConfig) (*Host, error) {
	if d == nil {
		return nil, errNoDomain
	}
	cfg = cmp.Or(cfg, &HostConfig{})
	inner, err := host.New(d, host.Config{
		Accept: cfg.Accept, MaxQueues: cfg.MaxQueues, MaxMemory: cfg.MaxMemory, StateFile: cfg.StateFile, Logger: cfg.Logger,
	})
	if err != nil {
		return nil, err
	}
	return &Host{domain: d, inner: inner}, nil
}

// Listen starts accepting clients at addr, as [weft.Endpoint.Listen] does.
func (h *Host) Listen(addr string) (*weft.Listener, error) { return h.inner.Listen(addr) }

// NewClient returns a client in the host's own process. It does all that one from [Dial] does, by function calls.
func (h *Host) NewClient() *Client {
	c := newClient(h.domain, ClientConfig{})
	c.local = true
	only := c.newConn()
	only.line = localLine{h.inner.Connect(host.Observer{Notice: only.notice, Fail: only.fail})}
	c.current.Store(only)
	return c
}

// Save replaces the state file now, so that a crash loses less. Requests wait while the host writes its items, but not while the
// disk stores them. After an error the file is still whole, and the host goes on.
func (h *Host) Save() error { return h.inner.Save() }

// Close saves the queues if the host has a state file, and then ends them, even if that has failed. The file has the effect of
// every call that has succeeded, and items that were held wait in it for their next delivery. Only the first call reports
// a failed save.
//
// Clients get [ErrHostLost], and what they have borrowed stays valid until they release it. The domain stays open.
func (h *Host) Close() error { return h.inner.Close() }
