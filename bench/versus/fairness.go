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
		err = where.withServer(ctx, func(addr string) (err error) {
			trial := perf.Trial{Test: perf.Latency, Size: 8}
			busy, err := where.start(ctx, clientSide, role{Name: "saturator", Addr: addr, Trial: trial})
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, busy.Stop()) }()
			for _, via := range []string{"a second peer", "a net.Conn"} {
				trips, err := runRole[[]time.Duration](ctx, where, role{Name: "prober", Addr: addr, Trial: trial})
				if err != nil {
					return err
				}
				p50, p99 := trips[len(trips)/2], trips[len(trips)*99/100]
				lines = append(lines, line{
					detail: via, weft: "p50 " + perf.FormatNanos(float64(p50)) + ", p99 " + perf.FormatNanos(float64(p99)),
					target: "p99 ≤ " + perf.FormatNanos(float64(answerGoal)), verdict: verdict(p99 <= answerGoal),
				})
				trial.Socket = true
			}
			return nil
		})
		return lines, err
	}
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
