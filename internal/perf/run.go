package perf

import (
	"context"
	"runtime"
	"slices"
	"time"
)

// maxSamples bounds the round trips of one latency trial.
const maxSamples = 4 << 20

// A run is one trial in progress.
type run struct {
	Trial
	client  *Client
	via     path
	in, out *payloads
	stamps  []time.Duration // when each ping had been sent
	mallocs uint64          // in the latest round
}

func (c *Client) newRun(t Trial) (*run, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	r := &run{client: c, via: c.weft, Trial: t, out: newPayloads(t)}
	if t.Test == Latency {
		r.in = newPayloads(t)
	}
	if t.Socket {
		if c.socket == nil {
			return nil, errNoSocket
		}
		r.via = socketPath{c.socket}
	}
	return r, nil
}

// begin gets the server ready for count messages or round trips.
func (r *run) begin(ctx context.Context, count int) error {
	if err := tell(ctx, r.client.weft, request{r.Trial, count}); err != nil {
		return err
	}
	return r.client.await(ctx)
}

func (r *run) measure(ctx context.Context, count int) (Result, error) {
	messages := count
	if r.Test == Latency {
		count = min(count, maxSamples)
		messages = 2 * count
	}
	elapsed, err := r.round(ctx, count)
	if err != nil {
		return Result{}, err
	}
	result := newResult(messages, r.Size, elapsed)
	result.Allocations = float64(r.mallocs) / float64(messages)
	if r.Test == Latency {
		result.P50Nanos, result.P99Nanos = percentiles(r.stamps, elapsed)
	}
	return result, nil
}

// round has both ends do count messages or round trips, and returns the time until the last had arrived.
func (r *run) round(ctx context.Context, count int) (elapsed time.Duration, err error) {
	if r.Test == Latency {
		r.stamps = make([]time.Duration, count)
		clear(r.stamps) // page faults are not the transport's
	}
	if err := r.begin(ctx, count); err != nil {
		return 0, err
	}
	before, start := mallocs(), time.Now()
	if r.Test == Latency {
		err = r.pingPong(ctx, start)
	} else {
		err = r.via.sendAll(ctx, r.out, count)
	}
	if err != nil {
		return 0, r.client.explain(ctx, err)
	}
	err = r.client.await(ctx)
	elapsed = time.Since(start)
	r.mallocs = mallocs() - before
	return elapsed, err
}

func (r *run) roundTrip(ctx context.Context, i int) error {
	if err := r.via.send(ctx, r.out.message(i)); err != nil {
		return err
	}
	return receiveOne(ctx, r.via, r.in, i)
}

// pingPong reads the clock while each ping is on its way.
func (r *run) pingPong(ctx context.Context, start time.Time) (err error) {
	for i := 0; i < len(r.stamps) && err == nil; i++ {
		if err = r.via.send(ctx, r.out.message(i)); err == nil {
			r.stamps[i] = time.Since(start)
			err = receiveOne(ctx, r.via, r.in, i)
		}
	}
	return err
}

// percentiles returns the median and the 99th percentile of half the times between stamps, which it
// overwrites. The time before the first and after the last together make one round trip.
func percentiles(stamps []time.Duration, elapsed time.Duration) (p50, p99 float64) {
	first, last := stamps[0], len(stamps)-1
	for i := range last {
		stamps[i] = stamps[i+1] - stamps[i]
	}
	stamps[last] = elapsed - stamps[last] + first
	slices.Sort(stamps)
	return float64(stamps[len(stamps)/2]) / 2, float64(stamps[len(stamps)*99/100]) / 2
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
