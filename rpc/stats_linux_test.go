package rpc_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// awaitCounts waits until a method has so many calls, these errors, and so many calls in progress. An end may count a call after the
// other has seen its outcome.
func (w *world) awaitCounts(methods func() map[string]rpc.MethodStats, method, want string) {
	w.Helper()
	Eventually(w, fmt.Sprintf("%q has %s", method, want), func() bool {
		s, timed := methods()[method], uint64(0)
		for _, n := range s.Latency {
			timed += n
		}
		return fmt.Sprint(s.Calls, s.Errors, s.InProgress) == want && timed == s.Calls
	})
}

func (w *world) served() map[string]rpc.MethodStats { return w.server.Stats().Served }
func (w *world) made() map[string]rpc.MethodStats   { return w.client.Stats().Made }

func (w *world) awaitCountsAtBothEnds(method, want string) {
	w.Helper()
	w.awaitCounts(w.served, method, want)
	w.awaitCounts(w.made, method, want)
}

func TestStatsCountEachOutcomeOfACall(t *testing.T) {
	bothModesWith(t, &rpc.ServerConfig{Logger: slog.New(slog.DiscardHandler)}, nil, func(w *world) {
		w.expectAllEchoes()
		w.awaitCountsAtBothEnds("echo", "4 map[] 0")

		w.server.Handle("fail", func(context.Context, *rpc.Request) error { return rpc.NotFound })
		w.server.Handle("panic", func(context.Context, *rpc.Request) error { panic("on purpose") })
		ErrorIs(w, w.callWith("fail", 0), rpc.NotFound)
		ErrorIs(w, w.callWith("panic", 0), rpc.Internal)
		ErrorIs(w, w.callWith("missing", 0), rpc.Unimplemented)
		w.awaitCountsAtBothEnds("fail", "1 map[not found:1] 0")
		w.awaitCountsAtBothEnds("panic", "1 map[internal:1] 0")
		w.awaitCounts(w.served, "", "1 map[unimplemented:1] 0")
		w.awaitCounts(w.made, "missing", "1 map[unimplemented:1] 0")

		ctx, cancel := context.WithCancel(w.ctx)
		w.handleGate("wait")
		result := goCall(ctx, w.client, "wait", 0)
		w.awaitCountsAtBothEnds("wait", "0 map[] 1")
		cancel()
		ErrorIs(w, Await(w, result), rpc.Canceled)
		w.awaitCountsAtBothEnds("wait", "1 map[canceled:1] 0")
	})
}

func TestStatsCountAStreamWhenItEnds(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		w.server.Handle("fail", func(context.Context, *rpc.Request) error { return rpc.NotFound })
		w.server.Handle("succeed", func(context.Context, *rpc.Request) error { return nil })
		w.handleGate("wait")
		ErrorIs(w, Must(w.client.Open(w.ctx, "fail", sized(0))).Recv(new(rpc.Message)), rpc.NotFound)
		ErrorIs(w, Must(w.client.Open(w.ctx, "succeed", sized(0))).Recv(new(rpc.Message)), io.EOF)
		open := Must(w.client.Open(w.ctx, "wait", sized(0)))
		w.awaitCountsAtBothEnds("fail", "1 map[not found:1] 0")
		w.awaitCountsAtBothEnds("succeed", "1 map[] 0")
		w.awaitCountsAtBothEnds("wait", "0 map[] 1")
		NoError(w, open.Close())
		w.awaitCountsAtBothEnds("wait", "1 map[canceled:1] 0")
	})
}

func TestStatsEndAStreamWithItsClient(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		w := newWorld(t, way, nil, nil)
		w.handleGate("wait")
		Must(w.client.Open(w.ctx, "wait", sized(0))) // it is neither read nor closed
		w.awaitCountsAtBothEnds("wait", "0 map[] 1")
		NoError(w, w.client.Close())
		w.awaitCountsAtBothEnds("wait", "1 map[canceled:1] 0")
	})
}

func TestStatsCountCallsBackAndOutliveClose(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		w := newWorld(t, way, nil, nil)
		w.client.Handle("back", echo)
		w.server.Handle("forth", func(ctx context.Context, r *rpc.Request) error { return r.Caller().Call(ctx, "back", sized(0), nil) })
		NoError(w, w.callWith("forth", 0))
		Equal(w, "closed", w.client.Stats().Closed, false)
		NoError(w, w.client.Close())
		Equal(w, "closed", w.client.Stats().Closed, true)
		w.awaitCounts(func() map[string]rpc.MethodStats { return w.server.Stats().Made }, "back", "1 map[] 0")
		w.awaitCounts(func() map[string]rpc.MethodStats { return w.client.Stats().Served }, "back", "1 map[] 0")
	})
}
