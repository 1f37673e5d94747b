package weft

import (
	"context"

	"github.com/weft/weft/internal/notify"
)

// A Counter counts the posted operations that have ended: the successes, and apart from them the failures.
type Counter struct {
	inner notify.Counter[*Peer]
}

// NewCounter returns a counter at zero.
func (d *Domain) NewCounter() *Counter {
	c := new(Counter)
	c.inner.Init(d.engine)
	return c
}

func (c *Counter) unwrap() *notify.Counter[*Peer] {
	if c == nil {
		return nil
	}
	return &c.inner
}

// Wait returns nil once threshold operations have succeeded. Short of that, the first failure ends this and
// every later Wait with its error. Other operations may then still hold their buffers: see [Counter.Drain].
func (c *Counter) Wait(ctx context.Context, threshold uint64) error {
	return c.inner.Wait(ctx, threshold)
}

// Drain returns nil once every operation posted to c has ended, failed or not, so that all their buffers are
// free. [Counter.Err] tells whether any failed.
func (c *Counter) Drain(ctx context.Context) error {
	return c.inner.Drain(ctx)
}

// Count returns how many operations have succeeded and how many have failed. It never blocks.
func (c *Counter) Count() (succeeded, failed uint64) {
	return c.inner.Count()
}

// Err returns the error of the first operation that failed, or nil.
func (c *Counter) Err() error {
	return c.inner.Err()
}

// Close ends the operations still posted to c with [net.ErrClosed], and refuses new ones. A counter that is
// not needed any more need not be closed.
func (c *Counter) Close() error {
	c.inner.Close()
	return nil
}
