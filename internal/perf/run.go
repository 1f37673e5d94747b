package perf

import (
	"context"
	"runtime"
	"slices"
	"time"
)

// sampleEvery is how many round trips share one that is timed by itself. Timing each would slow them by a
// quarter; this costs about what ucx_perftest pays to read the cycle counter in each.
const sampleEvery = 13

// A run is one trial in progress.
type run struct {
	Trial
	client  *Client
	via     path
	in, out *payloads
	epoch   time.Time // the start of the round
	samples []time.Duration
	mallocs uint64 // in the latest round
}

func (c *Client) newRun(ctx context.Context, t Trial) (*run, error) {
	r := &run{client: c, via: c.weft, Trial: t, epoch: time.Now(), out: newPayloads(t)}
	if t.Test == Latency {
		r.in = newPayloads(t)
	}
	if t.Baseline {
		if c.socket == nil {
			return nil, errNoSocket
		}
		r.via = socketPath{c.socket}
	} else if t.Stream {
		conn, err := c.openStream(ctx)
		r.via = socketPath{conn}
		return r, err
	}
	return r, nil
}

// begin gets the server ready for count messages or round trips.
func (r *run) begin(ctx context.Context, count int) error {
	if err := tell(ctx, r.client.weft, request{Trial: r.Trial, Count: count}); err != nil {
		return err
	}
	return r.client.await(ctx)
}

func (r *run) measure(ctx context.Context, count int) (Result, error) {
	messages := count
	if r.Test == Latency {
		messages = 2 * count
	}
	elapsed, err := r.round(ctx, count)
	if err != nil {
		return Result{}, err
	}
	result := newResult(messages, r.Size, elapsed)
	result.Allocations = float64(r.mallocs) / float64(messages)
	if r.Test == Latency {
		result.P50Nanos, result.P99Nanos = percentiles(r.samples)
	}
	return result, nil
}

// round has both ends do count messages or round trips, and returns the time until the last had arrived.
func (r *run) round(ctx context.Context, count int) (elapsed time.Duration, err error) {
	if r.Test == Latency {
		r.samples = make([]time.Duration, (count-1)/sampleEvery+1)
		clear(r.samples) // page faults are not the transport's
	}
	if err := r.begin(ctx, count); err != nil {
		return 0, err
	}
	before := mallocs()
	r.epoch = time.Now()
	if r.Test == Latency {
		err = r.pingPong(ctx, count)
	} else {
		err = r.via.sendAll(ctx, r.out, count)
	}
	if err != nil {
		return 0, r.client.explain(ctx, err)
	}
	err = r.client.await(ctx)
	elapsed = time.Since(r.epoch)
	r.mallocs = mallocs() - before
	return elapsed, err
}

// timeTrip returns the time of round trip i.
func (r *run) timeTrip(ctx context.Context, i int) (time.Duration, error) {
	start := time.Since(r.epoch)
	err := r.via.pingPong(ctx, r.in, r.out, i, i+1)
	return time.Since(r.epoch) - start, err
}

func (r *run) pingPong(ctx context.Context, count int) (err error) {
	for i := 0; i < count && err == nil; i += sampleEvery {
		if r.samples[i/sampleEvery], err = r.timeTrip(ctx, i); err == nil {
			err = r.via.pingPong(ctx, r.in, r.out, i+1, min(count, i+sampleEvery))
		}
	}
	return err
}

// percentiles returns half the median and half the 99th percentile of round trips.
func percentiles(trips []time.Duration) (p50, p99 float64) {
	slices.Sort(trips)
	return float64(trips[len(trips)/2]) / 2, float64(trips[len(trips)*99/100]) / 2
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
