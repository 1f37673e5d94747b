package weft

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/rma"
)

// A Domain owns endpoints, regions, completion queues and counters, and the engine that drives them.
//
// One is enough for a program. Each peer has a lock of its own, so calls on different peers run on different cores.
type Domain struct {
	cfg     *connect.Config
	engine  *progress.Engine
	regions *rma.Table[*Peer]

	endpoints owned[*Endpoint]
	logging   sync.WaitGroup
	closing   sync.Once
	life      context.Context
	end       context.CancelCauseFunc

	// retired has the totals of the endpoints that are closed. An endpoint leaves the list under this lock, so Stats counts it once.
	retired struct {
		sync.Mutex
		totals Stats
	}
}

// Open returns a new domain.
func Open(cfg *Config) (*Domain, error) {
	resolved, err := connect.NewConfig(cfg)
	if err != nil {
		return nil, err
	}
	engine, err := progress.New(resolved.MaxSpin)
	if err != nil {
		return nil, fmt.Errorf("weft: open: %w", err)
	}
	d := &Domain{cfg: resolved, engine: engine}
	d.life, d.end = context.WithCancelCause(context.Background())
	d.regions = rma.NewTable[*Peer](engine, resolved.Linger, resolved.RDMA != nil)
	return d, nil
}

var errDomainClosed = fmt.Errorf("weft: the Domain is closed: %w", net.ErrClosed)

// Context returns a context that [Domain.Close] cancels before it closes anything, with a cause that wraps
// [net.ErrClosed]. It is for ending what is built on the domain.
func (d *Domain) Context() context.Context { return d.life }

// Endpoints returns the endpoints that are open, oldest first. They include those of packages such as rpc and queue, on which a
// program must not send or receive.
func (d *Domain) Endpoints() []*Endpoint { return d.endpoints.list() }

// Close closes the domain's endpoints, all within one [Config.Linger], and reports what that dropped. Then it
// closes its regions. Completions that its queues hold can still be taken.
func (d *Domain) Close() (err error) {
	d.closing.Do(func() {
		d.end(errDomainClosed)
		err = errors.Join(d.closeEndpoints(d.endpoints.close()...), d.engine.Close())
		d.regions.Close()
		d.logging.Wait()
	})
	return err
}

func (d *Domain) closeEndpoints(endpoints ...*Endpoint) error {
	ctx, cancel := context.WithTimeout(context.Background(), d.cfg.Linger)
	defer cancel()
	var failures []error
	for _, e := range endpoints {
		failures = append(failures, e.beginClose())
	}
	for _, e := range endpoints { // all of them first, since an operation on one peer may use the mapping of another
		e.messages.Drain(ctx)
	}
	for _, e := range endpoints {
		e.memory.CloseMapped()
	}
	for _, e := range endpoints {
		failures = append(failures, e.messages.FinishClose(ctx))
		e.awaitPostedDials()
		d.retire(e)
	}
	return errors.Join(failures...)
}

// logLater logs an event of a peer for a caller that holds its connection's lock. The program's handler may
// be slow, or call Weft, so it runs elsewhere.
func (d *Domain) logLater(level slog.Level, event string, p *Peer, attrs ...slog.Attr) {
	if d.cfg.Logger.Handler() != slog.DiscardHandler {
		d.logging.Go(func() { d.log(level, event, p, attrs...) })
	}
}

func (d *Domain) log(level slog.Level, event string, p *Peer, attrs ...slog.Attr) {
	attrs = append(attrs, slog.String("peer", p.info.Name), slog.Int("pid", p.info.PID), slog.String("addr", p.info.Addr))
	if p.info.RemoteAddr.IsValid() {
		attrs = append(attrs, slog.String("remote", p.info.RemoteAddr.String()))
	}
	d.cfg.Logger.LogAttrs(context.Background(), level, event, attrs...)
}
