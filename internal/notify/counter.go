package notify

import (
	"context"
	"math"
	"net"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/ready"
	"github.com/weft/weft/internal/wait"
)

// A Counter counts the ends of operations.
type Counter[P any] struct {
	Member
	closed              bool
	successes, failures uint64
	err                 error // of the first failure
	posted              posted[P]
	reached             progress.Threshold
	drained             progress.Cond

	// total changes under the lock, and a poll set reads it without. reported is what it was when a set last reported it.
	total, reported wait.Hint[int64]
}

// Init makes c a counter of an engine's operations.
func (c *Counter[P]) Init(e *progress.Engine) {
	c.init(e, c)
}

// Readiness implements ready.Source.
func (c *Counter[P]) Readiness() ready.State {
	total := c.total.Load()
	if c.reported.Load() == total {
		return ready.Idle
	}
	c.reported.Store(total)
	return ready.Once
}

// Add counts the end of an operation that was not posted to c. The caller holds outer.
func (c *Counter[P]) Add(outer *progress.Mutex, err error) {
	c.mu.Lock()
	c.count(err)
	c.mu.UnlockWithin(outer)
}

func (c *Counter[P]) count(err error) {
	if err == nil {
		c.succeed(1)
		return
	}
	if c.failures++; c.err == nil {
		c.err = err
		c.reached.Reach(&c.mu, math.MaxUint64)
	}
	c.counted()
}

func (c *Counter[P]) succeed(n uint64) {
	c.successes += n
	c.reached.Reach(&c.mu, c.successes)
	c.counted()
}

func (c *Counter[P]) counted() {
	if c.posted.all.Empty() {
		c.drained.Broadcast(&c.mu)
	}
	c.total.Add(1)
	c.mark()
}

// Count polls the links once, and returns how many operations have succeeded and how many have failed.
func (c *Counter[P]) Count() (successes, failures uint64) {
	c.engine.Poller.Poll()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.successes, c.failures
}

// Err returns the error of the first failure, or nil.
func (c *Counter[P]) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Wait waits for threshold successes, or the first failure.
func (c *Counter[P]) Wait(ctx context.Context, threshold uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.successes < threshold {
		switch {
		case c.err != nil:
			return c.err
		case c.closed && c.posted.all.Empty():
			return net.ErrClosed
		}
		if err := c.engine.Poller.WaitForGoal(ctx, &c.mu, &c.reached, threshold); err != nil {
			return err
		}
	}
	return nil
}

// Drain waits until no operation posted to c is in progress.
func (c *Counter[P]) Drain(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.posted.all.Empty() {
		if err := c.engine.Poller.Wait(ctx, &c.mu, &c.drained); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the operations posted to c.
func (c *Counter[P]) Close() {
	c.mu.Lock()
	c.closed = true
	posts := c.posted.posts()
	c.mu.Unlock()
	abort(posts, net.ErrClosed)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reached.Reach(&c.mu, math.MaxUint64)
}
