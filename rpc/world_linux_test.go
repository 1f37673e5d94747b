package rpc_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// One size of body for each layout.
const (
	shortBody  = 64
	inlineBody = 8 << 10
	piecesBody = 100 << 10
	wholeBody  = 300 << 10
)

var bodySizes = []int{shortBody, inlineBody, piecesBody, wholeBody}

// bothModes runs a test on every way, with handlers that get a goroutine and with handlers that start inline.
func bothModes(t *testing.T, test func(*world)) { bothModesWith(t, nil, nil, test) }

func bothModesWith(t *testing.T, server *rpc.ServerConfig, client *rpc.ClientConfig, test func(*world)) {
	modes := []string{"apart", "inline"}
	if InGuest() {
		modes = modes[1:] // time is short there, and the other tests have handlers that run apart
	}
	for _, mode := range modes {
		t.Run(mode, func(t *testing.T) {
			onEveryWay(t, func(t *testing.T, way way) {
				var w *world
				cfg := *cmp.Or(client, new(rpc.ClientConfig))
				cfg.Interceptors = append([]func(rpc.Invoker) rpc.Invoker{func(next rpc.Invoker) rpc.Invoker {
					return func(ctx context.Context, call *rpc.Call) error {
						w.server.SetQuick(mode == "inline")
						return next(ctx, call)
					}
				}}, cfg.Interceptors...)
				w = newWorld(t, way, server, &cfg)
				test(w)
				w.awaitClean()
			})
		})
	}
}

// cleanly runs a test on every way, and then checks that nothing is left of its calls.
func cleanly(t *testing.T, server *rpc.ServerConfig, client *rpc.ClientConfig, test func(*world)) {
	onEveryWay(t, func(t *testing.T, way way) {
		w := newWorld(t, way, server, client)
		test(w)
		w.awaitClean()
	})
}

// awaitClean waits until all limits are given back, and no message is unmatched.
func (w *world) awaitClean() {
	w.Helper()
	defer func() {
		if w.Failed() {
			w.Logf("the server has %v, and the client %v", w.server.Usage(), w.client.Usage())
		}
	}()
	Eventually(w, "the calls hold nothing", func() bool { return w.server.Usage() == rpc.Usage{} && w.client.Usage() == rpc.Usage{} })
}

func (w *world) awaitWaiting(at interface{ Usage() rpc.Usage }, calls int) {
	w.Helper()
	Eventually(w, "calls wait for a limit", func() bool { return at.Usage().Waiting == calls })
}

func sized(body int) rpc.Message { return rpc.Message{Body: make([]byte, body)} }

func (w *world) callWith(method string, body int) error {
	return w.client.Call(w.ctx, method, sized(body), nil)
}

// goCall starts a call, and returns the channel for its result.
func goCall(ctx context.Context, c *rpc.Client, method string, body int) <-chan error {
	return Go(func() error { return c.Call(ctx, method, sized(body), nil) })
}

func (w *world) expectAllEchoes() {
	w.Helper()
	for _, size := range bodySizes {
		expectEcho(w, w.client, size)
	}
}

// A gate is a handler that blocks until the test opens it, or its context ends.
type gate struct {
	entered chan context.Context
	opened  chan struct{}
	open    func()
}

func (w *world) handleGate(method string) *gate {
	g := &gate{entered: make(chan context.Context, 1024), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	w.server.Handle(method, g.pass)
	return g
}

func (g *gate) pass(ctx context.Context, _ *rpc.Request) error {
	g.entered <- ctx
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// expectFailure checks the code of an error, and whether it says that the call was not delivered.
func expectFailure(t testing.TB, err error, code rpc.Code, notDelivered bool) {
	t.Helper()
	e, ok := errors.AsType[*rpc.Error](err)
	if !ok || e.Code != code || !errors.Is(err, code) || errors.Is(err, rpc.ErrNotDelivered) != notDelivered {
		t.Fatalf("got error %v, want one with the code %q for which ErrNotDelivered is %v", err, code, notDelivered)
	}
}

// A logText is what a logger has written.
type logText struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logText) logger() *slog.Logger { return slog.New(slog.NewTextHandler(l, nil)) }

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

// take returns what was written since the last time.
func (l *logText) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.text.Reset()
	return l.text.String()
}
