package perf

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
)

// expose is the server's side of a trial of remote memory. It makes no call until the client has gone, so the
// trial has its connection to itself.
func (s *session) expose(ctx context.Context, t Trial) error {
	region, err := newRegion(s.domain, t)
	if err != nil {
		return err
	}
	defer func() { _ = region.Close() }()
	if err := tell(ctx, s.weft, answer{Key: region.Key()}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func newRegion(d *weft.Domain, t Trial) (r *weft.Region, err error) {
	const both = weft.RemoteRead | weft.RemoteWrite
	if t.Registered {
		r, err = d.Register(make([]byte, t.Size), both)
	} else {
		r, err = d.Alloc(int(t.Size), both)
	}
	if err == nil {
		fill(r.Bytes(), -1)
	}
	return r, err
}

// A memoryRun is a trial of remote memory in progress.
type memoryRun struct {
	Trial
	weft    *weftPath
	key     []byte
	remote  *weft.Remote
	in, out *payloads
	between []byte // stands in for the region
}

func (c *Client) measureMemory(ctx context.Context, t Trial, duration time.Duration) (result Result, err error) {
	r := &memoryRun{Trial: t, weft: c.weft, in: newPayloads(t), out: newPayloads(t)}
	if t.Baseline {
		return timed(t, duration, r.local)
	}
	if err := tell(ctx, c.weft, request{Trial: t}); err != nil {
		return result, err
	}
	a, err := c.answer(ctx)
	if r.key = a.Key; err == nil {
		r.remote, err = c.weft.peer.Attach(ctx, r.key)
	}
	if err == nil {
		result, err = timed(t, duration, func(count int) error { return r.round(ctx, count) })
	}
	if err != nil {
		return result, err
	}
	return result, c.reconnect(ctx)
}

// timed measures rounds of operations for about the given time, after a warm-up.
func timed(t Trial, duration time.Duration, round func(count int) error) (Result, error) {
	var allocations uint64
	timeRound := func(count int) (time.Duration, error) {
		before, start := mallocs(), time.Now()
		err := round(count)
		elapsed := time.Since(start)
		allocations = mallocs() - before
		return elapsed, err
	}
	count, err := warmUp(duration, timeRound)
	if err != nil {
		return Result{}, err
	}
	elapsed, err := timeRound(count)
	result := newResult(count, t.Size, elapsed)
	result.Allocations = float64(allocations) / float64(count)
	return result, err
}

// local is the baseline: the same bytes copied, or the same word added to, within this process.
func (r *memoryRun) local(count int) error {
	if r.Test == FetchAdd {
		word := new(atomic.Uint64)
		for range count {
			word.Add(1)
		}
		return nil
	}
	for i := range count {
		if !r.Check {
			copy(r.in.buffer(i), r.out.buffer(i))
		} else if err := r.copyAndVerify(i); err != nil {
			return err
		}
	}
	return nil
}

// copyAndVerify is the baseline of putAndVerify.
func (r *memoryRun) copyAndVerify(i int) error {
	r.between = append(r.between[:0], r.out.message(i)...)
	return r.in.verify(i, copy(r.in.buffer(i), r.between))
}

func (r *memoryRun) posted() bool { return r.Test == Put && !r.Blocking || r.Test == Get && r.Posted }

func (r *memoryRun) round(ctx context.Context, count int) (err error) {
	switch {
	case r.Test == FetchAdd:
		return r.add(ctx, count)
	case r.posted() && !r.Check && r.Test == Put:
		return r.post(ctx, count, r.remote.PostPut, r.out.buffer(0))
	case r.posted() && !r.Check:
		return r.post(ctx, count, r.remote.PostGet, r.in.buffer(0))
	}
	for i := 0; i < count && err == nil; i++ {
		switch {
		case r.Check:
			err = r.putAndVerify(ctx, i)
		case r.Test == Put:
			err = r.remote.Put(ctx, 0, r.out.message(i))
		case r.Test == Get:
			err = r.remote.Get(ctx, 0, r.in.buffer(i))
		default:
			err = r.visit(ctx)
		}
	}
	return err
}

func (r *memoryRun) add(ctx context.Context, count int) error {
	var first uint64
	for i := range uint64(count) {
		old, err := weft.FetchAdd[uint64](ctx, r.remote, 0, 1)
		if err != nil {
			return err
		}
		if i == 0 {
			first = old
		} else if old != first+i {
			return fmt.Errorf("addition %d to %d fetched %d", i, first, old)
		}
	}
	return nil
}

func (r *memoryRun) post(ctx context.Context, count int, start func(int64, []byte, weft.Notify) error, buf []byte) error {
	var out [Window]weft.Completion
	for posted, done := 0, 0; done < count; {
		for ; posted < min(count, done+Window); posted++ {
			if err := start(0, buf, weft.Notify{CQ: r.weft.cq}); err != nil {
				return err
			}
		}
		got, err := r.weft.reap(ctx, out[:])
		if err != nil {
			return err
		}
		done += got
	}
	return nil
}

func (r *memoryRun) putAndVerify(ctx context.Context, i int) (err error) {
	if out, in := r.out.message(i), r.in.buffer(i); r.posted() {
		err = errors.Join(r.post(ctx, 1, r.remote.PostPut, out), r.post(ctx, 1, r.remote.PostGet, in))
	} else {
		err = errors.Join(r.remote.Put(ctx, 0, out), r.remote.Get(ctx, 0, in))
	}
	if err != nil {
		return err
	}
	return r.in.verify(i, r.in.size)
}

func (r *memoryRun) visit(ctx context.Context) error {
	remote, err := r.weft.peer.Attach(ctx, r.key)
	if err != nil {
		return err
	}
	return errors.Join(remote.Get(ctx, 0, r.in.buffer(0)), remote.Close())
}
