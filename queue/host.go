package queue

import (
	"cmp"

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
}

// A Host owns queues. They live in its memory, and end with it.
type Host struct {
	_ [0]func() // the API does not promise that Hosts can be compared

	domain *weft.Domain
	inner  *host.Host
}

// NewHost returns a host without queues, on an endpoint of its own. Closing d ends it too.
func NewHost(d *weft.Domain, cfg *HostConfig) (*Host, error) {
	if d == nil {
		return nil, errNoDomain
	}
	cfg = cmp.Or(cfg, &HostConfig{})
	inner, err := host.New(d, host.Config{Accept: cfg.Accept, MaxQueues: cfg.MaxQueues, MaxMemory: cfg.MaxMemory})
	if err != nil {
		return nil, err
	}
	return &Host{domain: d, inner: inner}, nil
}

// Listen starts accepting clients at addr, as [weft.Endpoint.Listen] does.
func (h *Host) Listen(addr string) (*weft.Listener, error) { return h.inner.Listen(addr) }

// NewClient returns a client in the host's own process. It does all that one from [Dial] does, by function calls.
func (h *Host) NewClient() *Client {
	c := newClient(h.domain, defaultGrace)
	c.local = true
	c.line = localLine{h.inner.Connect(host.Observer{Notice: c.notice, Fail: c.fail})}
	return c
}

// Close ends the host and all its queues, with the items in them. Its clients get [ErrHostLost], and what they have
// borrowed stays valid until they release it. The domain stays open.
func (h *Host) Close() error { return h.inner.Close() }
