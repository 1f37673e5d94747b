package rpc_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func TestBlockedHandlersAndLongBodiesHoldUpNoOtherCall(t *testing.T) {
	huge := rpc.Message{Body: Repeating(t, 1<<20, 64)}
	bothModes(t, func(w *world) {
		g := w.handleGate("m")
		results := []<-chan error{Go(func() error { return w.client.Call(w.ctx, "m", huge, nil) })}
		Await(w, g.entered)
		for i := range Rounds(32) {
			results = append(results, goCall(w.ctx, w.client, "m", bodySizes[i%4]))
			Await(w, g.entered)
		}
		w.expectAllEchoes()
		g.open()
		awaitAll(w, results)
	})
}

func TestASpinningHandlerHoldsUpNoOtherCall(t *testing.T) {
	bothModes(t, func(w *world) {
		var spinning atomic.Bool
		defer spinning.Store(false)
		w.server.Handle("m", func(context.Context, *rpc.Request) error {
			for spinning.Store(true); spinning.Load(); { //nolint:revive // it must not yield
			}
			return nil
		})
		result := goCall(w.ctx, w.client, "m", 0)
		Eventually(w, "the handler spins", spinning.Load)
		expectEcho(w, w.client, shortBody)
		spinning.Store(false)
		NoError(w, Await(w, result))
	})
}

func TestCallsWaitForEachLimitAndCanBeCancelledThere(t *testing.T) {
	for name, test := range map[string]struct {
		server   rpc.ServerConfig
		client   rpc.ClientConfig
		size     int
		atClient bool
	}{
		"client's MaxCalls": {client: rpc.ClientConfig{MaxCalls: 2}, atClient: true},
		"MaxClientCalls":    {server: rpc.ServerConfig{MaxClientCalls: 2}, atClient: true},
		"MaxCalls":          {server: rpc.ServerConfig{MaxCalls: 2}, size: piecesBody},
		"MaxClientBytes":    {server: rpc.ServerConfig{MaxClientBytes: 2 * piecesBody}, size: piecesBody},
		"MaxBytes":          {server: rpc.ServerConfig{MaxBytes: 2 * wholeBody}, size: wholeBody},
	} {
		t.Run(name, func(t *testing.T) {
			bothModesWith(t, &test.server, &test.client, func(w *world) {
				var at interface{ Usage() rpc.Usage } = w.server
				if test.atClient {
					at = w.client
				}
				g := w.handleGate("m")
				results := []<-chan error{goCall(w.ctx, w.client, "m", test.size), goCall(w.ctx, w.client, "m", test.size)}
				Await(w, g.entered)
				Await(w, g.entered)

				ctx, cancel := context.WithCancel(w.ctx)
				cancelled := goCall(ctx, w.client, "m", test.size)
				w.awaitWaiting(at, 1)
				cancel()
				expectFailure(w, Await(w, cancelled), rpc.Canceled, test.atClient)
				w.awaitWaiting(at, 0)

				results = append(results, goCall(w.ctx, w.client, "m", test.size))
				w.awaitWaiting(at, 1)
				Equal(w, "the handlers beyond the limit", len(g.entered), 0)
				g.open()
				awaitAll(w, results)
				Equal(w, "the handlers that have run since", len(g.entered), 1)
			})
		})
	}
}

func TestACallBehindOneThatWaitsForTheServerCanBeCancelled(t *testing.T) {
	bothModesWith(t, &rpc.ServerConfig{MaxCalls: 1}, nil, func(w *world) {
		g := w.handleGate("m")
		results := []<-chan error{goCall(w.ctx, w.client, "m", 0)}
		Await(w, g.entered)
		results = append(results, goCall(w.ctx, w.client, "m", 0))
		w.awaitWaiting(w.server, 1)
		for _, size := range bodySizes {
			ctx, cancel := context.WithCancel(w.ctx)
			result := goCall(ctx, w.client, "m", size)
			Eventually(w, "the call has come", func() bool { return w.server.Usage().Unmatched > 0 })
			cancel()
			ErrorIs(w, Await(w, result), rpc.Canceled)
			Eventually(w, "it is dropped", func() bool { return w.client.Usage().Calls == 2 && w.server.Usage().Unmatched == 0 })
		}
		g.open()
		awaitAll(w, results)
		Equal(w, "the handlers that have run since", len(g.entered), 1)
	})
}

func TestOneClientAtItsLimitsHoldsUpNoOther(t *testing.T) {
	bothModesWith(t, &rpc.ServerConfig{MaxClientCalls: 3, MaxClientBytes: 1}, nil, func(w *world) {
		g := w.handleGate("m")
		results := []<-chan error{goCall(w.ctx, w.client, "m", wholeBody)} // it is over the limit, and runs alone
		Await(w, g.entered)
		results = append(results, goCall(w.ctx, w.client, "m", wholeBody))
		w.awaitWaiting(w.server, 1)
		expectEcho(w, w.client, inlineBody) // which does not count
		expectEcho(w, newClient(w, w.addr, nil), wholeBody)
		g.open()
		awaitAll(w, results)
	})
}

func TestACallThatWasGivenUpCountsUntilItsHandlerReturns(t *testing.T) {
	bothModesWith(t, nil, &rpc.ClientConfig{MaxCalls: 1}, func(w *world) {
		g := w.handleGate("unused")
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error { return g.pass(context.WithoutCancel(ctx), r) })
		ctx, cancel := context.WithCancel(w.ctx)
		first := goCall(ctx, w.client, "m", 0)
		Await(w, g.entered)
		cancel()
		ErrorIs(w, Await(w, first), rpc.Canceled)
		second := goCall(w.ctx, w.client, "echo", 0)
		w.awaitWaiting(w.client, 1)
		g.open()
		NoError(w, Await(w, second))
	})
}

func TestLongRepliesWaitForTheClientsMaxBytes(t *testing.T) {
	bothModesWith(t, nil, &rpc.ClientConfig{MaxBytes: wholeBody}, func(w *world) {
		var waiting <-chan error
		NoError(w, w.client.CallFunc(w.ctx, "echo", sized(wholeBody), func(rpc.Message) error {
			ctx, cancel := context.WithCancel(w.ctx)
			cancelled := goCall(ctx, w.client, "echo", wholeBody)
			w.awaitWaiting(w.client, 1)
			cancel()
			expectFailure(w, Await(w, cancelled), rpc.Canceled, false)
			waiting = goCall(w.ctx, w.client, "echo", wholeBody)
			w.awaitWaiting(w.client, 1)
			return w.callWith("echo", inlineBody)
		}))
		NoError(w, Await(w, waiting))
	})
}

func TestClosingTheClientEndsTheCallsThatWaitForItsLimits(t *testing.T) {
	cleanly(t, nil, &rpc.ClientConfig{MaxCalls: 1, MaxBytes: 1}, func(w *world) {
		NoError(w, w.client.CallFunc(w.ctx, "echo", sized(wholeBody), func(rpc.Message) error {
			forBytes := goCall(context.Background(), w.client, "echo", wholeBody)
			w.awaitWaiting(w.client, 1)
			forCalls := goCall(context.Background(), w.client, "echo", 0)
			w.awaitWaiting(w.client, 2)
			NoError(w, w.client.Close())
			ErrorIs(w, Await(w, forBytes), net.ErrClosed)
			expectFailure(w, Await(w, forCalls), rpc.Canceled, true)
			return nil
		}))
	})
}

func TestClientsThatStallAtTheirLimitsHoldUpNoModestOne(t *testing.T) {
	const clients, calls, bytes = 4, 16, 128 * piecesBody
	for name, test := range map[string]struct {
		server rpc.ServerConfig
		calls  int
		body   []byte
	}{
		"calls": {rpc.ServerConfig{MaxCalls: clients * calls, MaxClientCalls: calls}, calls, nil},
		"bytes": {rpc.ServerConfig{MaxBytes: clients * bytes, MaxClientBytes: bytes}, 2, make([]byte, bytes/2)},
	} {
		t.Run(name, func(t *testing.T) {
			cleanly(t, &test.server, nil, func(w *world) {
				ctx, cancel := context.WithCancel(w.ctx)
				w.server.Handle("m", func(ctx context.Context, _ *rpc.Request) error {
					<-ctx.Done()
					return nil
				})
				var results []<-chan error
				for range clients {
					c := newClient(w, w.addr, nil)
					for range test.calls {
						results = append(results, Go(func() error { return c.Call(ctx, "m", rpc.Message{Body: test.body}, nil) }))
					}
				}
				Eventually(w, "the server's limit is reached", func() bool { return w.server.Usage().Waiting > 0 })
				expectEcho(w, w.client, piecesBody)
				cancel()
				for _, result := range results {
					_ = Await(w, result) // the handler may see the cancel first
				}
			})
		})
	}
}
