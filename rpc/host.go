package rpc

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/meter"
)

// A host is what a Server and a Client have in common: an endpoint, handlers, and the limits that its connections share.
type host struct {
	cfg      ServerConfig
	domain   *weft.Domain
	endpoint *weft.Endpoint
	// ctx ends when the host or its domain is closed.
	ctx    context.Context
	cancel context.CancelFunc

	running      *limit // handlers
	requestBytes *limit // of their requests
	// messageBytes is for replies and streams. With one limit for both, handlers that each hold a request could wait for each other.
	messageBytes *limit

	watchdog watchdog
	batches  sync.Pool // of *batch, whose counters are the domain's

	registering sync.Mutex
	methods     atomic.Pointer[map[string]*method] // replaced, never changed

	served, made meter.Table
}

func (h *host) init(d *weft.Domain, cfg *ServerConfig) (err error) {
	if h.cfg, err = cfg.withDefaults(); err != nil {
		return err
	}
	if h.endpoint, err = d.NewEndpoint(h.cfg.endpoint()); err != nil {
		return err
	}
	h.domain = d
	h.ctx, h.cancel = context.WithCancel(d.Context())
	h.running = newSharedLimit(int64(h.cfg.MaxCalls))
	h.requestBytes, h.messageBytes = newSharedLimit(h.cfg.MaxBytes), newSharedLimit(h.cfg.MaxBytes)
	h.methods.Store(&map[string]*method{})
	return nil
}

// close has nothing to report: each call learns its own outcome.
func (h *host) close() {
	h.cancel()
	_ = h.endpoint.Close()
}

func (h *host) logger() *slog.Logger { return cmp.Or(h.cfg.Logger, slog.Default()) }

type method struct {
	name    string
	handler Handler
	speed   speed
	meter   *meter.Method
}

func (h *host) handle(name string, handler Handler) {
	h.registering.Lock()
	defer h.registering.Unlock()
	methods := maps.Clone(*h.methods.Load())
	switch {
	case handler == nil:
		panic(fmt.Sprintf("rpc: the handler of %q is nil", name))
	case len(name) > MaxMethod:
		panic(fmt.Sprintf("rpc: the name of a method has %d bytes, and the limit is %d", len(name), MaxMethod))
	case methods[name] != nil:
		panic(fmt.Sprintf("rpc: the method %q has a handler already", name))
	}
	methods[name] = &method{name: name, handler: chain(handler, h.cfg.Interceptors), meter: h.served.Register(name)}
	methods[name].speed.init()
	h.methods.Store(&methods)
}

// find returns nil if no handler takes the method.
func (h *host) find(name []byte) (*method, string) {
	methods := *h.methods.Load()
	if m := methods[string(name)]; m != nil {
		return m, m.name
	}
	return methods[""], string(name)
}

func chain[F Handler | Invoker](last F, interceptors []func(F) F) F {
	for _, intercept := range slices.Backward(interceptors) {
		last = intercept(last)
	}
	return last
}
