//go:build linux

package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/weft/weft/internal/perf"
)

const (
	probes     = 3000
	probePause = 500 * time.Microsecond
	answerGoal = 200 * time.Microsecond
)

// answerBesidePingPong times the round trips of a third process to a server that is busy with a ping-pong:
// through the same endpoint, and through a net.Conn.
func answerBesidePingPong(where placement) func(context.Context) ([]line, error) {
	return func(ctx context.Context) (lines []line, err error) {
		err = where.withServer(ctx, perf.Trial{}, func(addr string) error {
			for _, via := range []string{"a second peer", "a net.Conn"} {
				trial := perf.Trial{Test: perf.Latency, Size: 8, Baseline: via == "a net.Conn"}
				quiet, busy, err := probeTwice(ctx, where, addr, trial)
				if err != nil {
					return err
				}
				lines = append(lines, line{
					detail: via, weft: busy.String(), peer: "without it " + quiet.String(),
					target: "p99 ≤ " + perf.FormatNanos(float64(answerGoal)), verdict: verdict(busy.p99() <= answerGoal),
				})
			}
			return nil
		})
		return lines, err
	}
}

// trips is round-trip times, sorted.
type trips []time.Duration

func (t trips) p99() time.Duration { return t[len(t)*99/100] }

func (t trips) String() string {
	return "p50 " + perf.FormatNanos(float64(t[len(t)/2])) + ", p99 " + perf.FormatNanos(float64(t.p99()))
}

// probeTwice probes a server that is idle, and then the same one saturated.
func probeTwice(ctx context.Context, where placement, addr string, t perf.Trial) (quiet, busy trips, err error) {
	prober := role{Name: "prober", Addr: addr, Trial: t}
	if quiet, err = runRole[trips](ctx, where, prober); err != nil {
		return nil, nil, err
	}
	saturator, err := where.start(ctx, clientSide, role{Name: "saturator", Addr: addr, Trial: perf.Trial{Test: perf.Latency, Size: 8}})
	if err != nil {
		return nil, nil, err
	}
	busy, err = runRole[trips](ctx, where, prober)
	return quiet, busy, errors.Join(err, saturator.Stop())
}

func (r role) saturate(ctx context.Context, c *perf.Client) error {
	perf.Announce(os.Stdout)("nothing")
	if err := c.Saturate(ctx, r.Trial); ctx.Err() == nil {
		return err
	}
	return nil
}

func (r role) probe(ctx context.Context, c *perf.Client) error {
	return report(c.Probe(ctx, r.Trial, probes, probePause))
}
