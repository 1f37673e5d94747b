package weft

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/msg"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/pairing"
	"github.com/weft/weft/internal/rma"
	"github.com/weft/weft/internal/wire"
)

// An Endpoint listens, dials, and receives the messages of all its peers.
type Endpoint struct {
	domain   *Domain
	scope    notify.Scope
	messages *msg.Endpoint[*Peer]
	memory   *rma.Endpoint[*Peer]
	hello    wire.Hello
	cfg      EndpointConfig

	shared    pairing.Table[*Peer]
	listeners owned[*Listener]
	dials     owned[*postedDial]
	life      context.Context // ends the dials in progress
	stop      context.CancelFunc
}

// NewEndpoint returns an endpoint without peers.
func (d *Domain) NewEndpoint(cfg *EndpointConfig) (*Endpoint, error) {
	c, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	e := &Endpoint{domain: d, cfg: c, hello: wire.Hello{
		Name: c.Name, MaxMessage: uint64(c.MaxMessage), Caps: uint64(c.Caps), Features: wire.AllFeatures,
	}}
	e.scope.Engine = d.engine
	withAnyone := caps.Pair{Local: caps.Set(c.Caps)}
	_, _ = rand.Read(e.hello.ID[:]) // it never fails
	e.shared.ID = e.hello.ID
	e.shared.OnSecondIdentity = func(p *Peer) {
		d.log(slog.LevelWarn, "weft: address vectors have two connections to one endpoint, with different credentials", p)
	}
	e.life, e.stop = context.WithCancel(context.Background())
	e.messages = msg.NewEndpoint(&e.scope, msg.Config[*Peer]{
		Budget: c.Budget, PeerBudget: c.PeerBudget, MaxMessage: c.MaxMessage, MaxPending: c.MaxPending, MaxBorrowed: c.MaxBorrowed,
		PeerTimeout: d.cfg.PeerTimeout, Linger: d.cfg.Linger, CannotReceive: withAnyone.Inbound(caps.Message),
		OnEnd:   e.onEnd,
		OnStall: func(p *Peer) { d.logLater(slog.LevelWarn, "weft: peer stalled in a large message", p) },
		OnUnregistered: func(p *Peer, err error) {
			d.logLater(slog.LevelWarn, "weft: a message is copied, as the RDMA device cannot have it", p, slog.Any("err", err))
		},
	})
	e.memory = rma.NewEndpoint(d.regions, &e.scope, rma.Config[*Peer]{
		Mapping: !c.NoMapping, MaxPending: c.MaxPending, NoNotices: withAnyone.Inbound(caps.Put),
		OnFault: func(p *Peer, err error) {
			d.logLater(slog.LevelWarn, "weft: a peer's operation on a region has failed", p, slog.Any("err", err))
		},
		OnUnpinned: func(p *Peer, err error) {
			d.logLater(slog.LevelWarn, "weft: a region is copied, as the RDMA device cannot have it", p, slog.Any("err", err))
		},
	})
	if err := d.endpoints.add(e); err != nil {
		return nil, fmt.Errorf("weft: new endpoint: %w", err)
	}
	return e, nil
}

func (e *Endpoint) onEnd(p *Peer, err error) {
	e.shared.Forget(&p.member)
	if d := e.domain; errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) || errors.Is(err, conn.ErrDuplicate) {
		d.logLater(slog.LevelDebug, "weft: peer closed", p)
	} else {
		d.logLater(slog.LevelWarn, "weft: peer lost", p, slog.Any("err", err))
	}
}

// Dial connects to a listener, and returns once that has admitted the connection. Each call makes a new
// peer. If ctx has no deadline, Dial has [Config.PeerTimeout].
func (e *Endpoint) Dial(ctx context.Context, addr string) (*Peer, error) {
	ctx, cancel := e.dialContext(ctx)
	defer cancel()
	p, err := e.handshake(ctx, addr, e.hello)
	if err == nil {
		p.messages.Admit()
		err = p.messages.AwaitAdmission(ctx)
	}
	return e.dialled(addr, p, err)
}

// dialContext returns a context that has a deadline, and ends with the endpoint.
func (e *Endpoint) dialContext(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		deadline = time.Now().Add(e.domain.cfg.PeerTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	stop := context.AfterFunc(e.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// handshake returns a peer that has passed the handshake, and is not yet admitted.
func (e *Endpoint) handshake(ctx context.Context, addr string, hello wire.Hello) (*Peer, error) {
	if err := e.life.Err(); err != nil {
		return nil, err
	}
	c, err := connect.Dial(ctx, e.domain.cfg, addr, hello)
	if err != nil {
		return nil, err
	}
	return e.newPeer(c, true)
}

// dialled returns what a dial has come to, as its caller gets it.
func (e *Endpoint) dialled(addr string, p *Peer, err error) (*Peer, error) {
	if err != nil && e.life.Err() != nil {
		err = net.ErrClosed
	}
	if err != nil {
		return nil, fmt.Errorf("weft: dial %q: %w", addr, err)
	}
	e.domain.log(slog.LevelDebug, "weft: peer connected", p)
	return p, nil
}

// Config returns the endpoint's settings, with the defaults of its limits filled in.
func (e *Endpoint) Config() EndpointConfig { return e.cfg }

// Peers returns the peers that are connected, oldest first.
func (e *Endpoint) Peers() []*Peer { return e.messages.Peers() }

// Close closes the endpoint's listeners, ends its receives with [net.ErrClosed], and closes its peers as
// [Peer.Close] does, all within one [Config.Linger]. Messages and notices that nobody received are dropped.
func (e *Endpoint) Close() error { return e.domain.closeEndpoints(e) }

func (e *Endpoint) beginClose() error {
	// The listeners of inherited sockets wait for their handshakes, together, and those need e.life.
	listeners := e.listeners.close()
	failures := make([]error, len(listeners))
	var closing sync.WaitGroup
	for i, l := range listeners {
		closing.Go(func() { failures[i] = l.Close() })
	}
	closing.Wait()
	e.stop()
	e.messages.BeginClose()
	e.memory.BeginClose()
	return errors.Join(failures...)
}
