package testenv

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Context returns a context that ends with the test or with its patience.
func Context(tb testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(tb.Context(), Patience)
	tb.Cleanup(cancel)
	return ctx
}

// Briefly returns a context for a call that is expected to block. It expires 30 ms after the call first asks for its
// Done channel, so a call that would not have blocked never sees it expired, however late it starts.
func Briefly(tb testing.TB) context.Context {
	c := &brief{Context: context.Background(), done: make(chan struct{})}
	c.timer = time.AfterFunc(Patience, sync.OnceFunc(func() { close(c.done) }))
	tb.Cleanup(func() { c.timer.Stop() })
	return c
}

type brief struct {
	context.Context
	done    chan struct{}
	timer   *time.Timer
	started sync.Once
}

func (c *brief) Done() <-chan struct{} {
	c.started.Do(func() { c.timer.Reset(30 * time.Millisecond) })
	return c.done
}

func (c *brief) Err() error {
	select {
	case <-c.done:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

// A ParkCounter is a context that counts how often a call has gone to sleep with it: Weft asks for the Done channel
// then, and only then.
type ParkCounter struct {
	context.Context
	parks atomic.Int64
}

// Done implements context.Context.
func (c *ParkCounter) Done() <-chan struct{} {
	c.parks.Add(1)
	return c.Context.Done()
}

// Parks returns the count.
func (c *ParkCounter) Parks() int { return int(c.parks.Load()) }

// Asleep runs call on a goroutine, and returns once it sleeps.
func Asleep(tb testing.TB, call func(context.Context) error) (ctx *ParkCounter, result <-chan error) {
	tb.Helper()
	ctx = &ParkCounter{Context: Context(tb)}
	result = Go(func() error { return call(ctx) })
	Eventually(tb, "the call sleeps", func() bool { return ctx.Parks() > 0 })
	return ctx, result
}
