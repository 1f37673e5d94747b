package notify

import (
	"context"
	"math"
	"math/rand/v2"
	"net"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/ready"
)

// A Counter counts the ends of operations.
type Counter[P any] struct {
	Successes, Failures uint64
	Err                 error // of the first failure

	hub     *Hub[P]
	open    *Hub[P] // the same, until Close
	posted  posted[P]
	reached progress.Threshold
	drained progress.Cond

	Member   Member
	reported uint64 // how many it had counted when a set last reported it
}

// Init makes c a counter of hub's operations.
func (c *Counter[P]) Init(hub *Hub[P]) {
	c.hub, c.open, c.posted.salt = hub, hub, rand.Uint64()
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

// Count counts the end of an operation.
func (c *Counter[P]) Count(err error) {
	engine := c.hub.Engine
	if err == nil {
		c.Successes++
		engine.Reach(&c.reached, c.Successes)
	} else if c.Failures++; c.Err == nil {
		c.Err = err
		engine.Reach(&c.reached, math.MaxUint64)
	}
	if c.posted.Empty() {
		engine.Broadcast(&c.drained)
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
		if err := c.hub.Engine.AwaitGoal(ctx, &c.reached, threshold); err != nil {
			return err
		}
	}
	return nil
}

// Drain waits until no operation posted to c is in progress.
func (c *Counter[P]) Drain(ctx context.Context) error {
	for !c.posted.Empty() {
		if err := c.hub.Engine.Await(ctx, &c.drained); err != nil {
			return err
		}
	}
	return nil
}

// Close ends the operations posted to c.
func (c *Counter[P]) Close() {
	c.open = nil
	c.hub.abort(c.posted.all(), net.ErrClosed)
	c.hub.Engine.Reach(&c.reached, math.MaxUint64)
}
