package notify

import (
	"context"
	"math"
	"net"
	"slices"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/ready"
)

// A Counter counts the ends of operations.
type Counter[P any] struct {
	Successes, Failures uint64
	Err                 error // of the first failure

	hub     *Hub[P]
	open    *Hub[P] // the same, until Close
	pending int
	lowest  uint64 // no waiter has a lower threshold
	reached progress.Cond
	drained progress.Cond

	Member   Member
	reported uint64 // how many it had counted when a set last reported it
}

// Init makes c a counter of hub's operations.
func (c *Counter[P]) Init(hub *Hub[P]) {
	c.hub, c.open = hub, hub
	c.Member.engine, c.Member.entry.Source = hub.Engine, c
}

// Readiness implements ready.Source.
func (c *Counter[P]) Readiness() ready.State {
	if c.reported == c.Successes+c.Failures {
		return ready.Idle
	}
	c.reported = c.Successes + c.Failures
	return ready.Once
}

// Tick counts a success that was not posted.
func (c *Counter[P]) Tick() {
	c.pending++
	c.count(nil)
}

func (c *Counter[P]) count(err error) {
	if err == nil {
		c.Successes++
	} else if c.Failures++; c.Err == nil {
		c.Err = err
	}
	if err != nil || c.Successes >= c.lowest {
		c.lowest = math.MaxUint64
		c.hub.Engine.Broadcast(&c.reached)
	}
	if c.pending--; c.pending == 0 {
		c.hub.Engine.Broadcast(&c.drained)
	}
	c.Member.mark()
}

// Wait waits for threshold successes, or the first failure.
func (c *Counter[P]) Wait(ctx context.Context, threshold uint64) error {
	for c.Successes < threshold {
		switch {
		case c.Err != nil:
			return c.Err
		case c.open == nil:
			return net.ErrClosed
		}
		c.lowest = min(c.lowest, threshold)
		if err := c.hub.Engine.Await(ctx, &c.reached); err != nil {
			return err
		}
	}
	return nil
}

// Drain waits until no operation posted to c is in progress.
func (c *Counter[P]) Drain(ctx context.Context) error {
	for c.pending > 0 {
		if err := c.hub.Engine.Await(ctx, &c.drained); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the operations posted to c.
func (c *Counter[P]) Close() {
	c.open = nil
	if c.pending > 0 {
		c.hub.abort(slices.Collect(c.hub.posted.All()), func(o *Op[P]) bool { return o.target.Counter == c }, net.ErrClosed)
	}
	c.hub.Engine.Broadcast(&c.reached)
}
