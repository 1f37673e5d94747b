package rpc_test

import (
	"context"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func computeFor(d time.Duration) {
	for start := time.Now(); time.Since(start) <= d; { //nolint:revive // the time is the work
	}
}

func TestAStallCountsThoughNoTwoChecksHaveSeenIt(t *testing.T) {
	for name, handler := range map[string]rpc.Handler{
		"the watchdog is late": func(context.Context, *rpc.Request) error {
			computeFor(rpc.MaxInlineTime)
			return nil
		},
		"it follows the reply": func(ctx context.Context, r *rpc.Request) error {
			err := r.Reply(ctx, rpc.Message{})
			computeFor(rpc.StallTime)
			r.CheckLoop()
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			cleanly(t, nil, nil, func(w *world) {
				w.server.Handle("m", handler)
				expectEcho(w, w.client, shortBody)
				w.server.StopWatchdog()
				w.server.SetQuick(true)
				NoError(w, w.callWith("m", 0))
				w.awaitClean()
				Equal(w, "the stall has been counted", w.server.HasStalled("m"), true)
				w.expectAllEchoes()
			})
		})
	}
}
