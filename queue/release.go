package queue

import (
	"context"
	"slices"
	"time"
)

const releasesPerCall = 512

// release gives up so many holds at most. It reports whether they are no longer the caller's, as after most errors.
func (c *Client) release(ctx context.Context, v verdict, holds []uint64) (over bool, err error) {
	k, err := c.begin(opRelease, uint64(v))
	if err != nil {
		return false, err
	}
	request := k.request
	for _, hold := range holds {
		request.u64(hold)
	}
	k.request = request
	_, err = c.exchange(ctx, k)
	c.end(k)
	return err == nil || err != ctx.Err(), err //nolint:errorlint // it is that very error only if nothing was sent
}

// releaseAll is for holds whose loans have ended. Where it fails they were not held, or the connection has ended.
func (c *Client) releaseAll(v verdict, holds []uint64) {
	for some := range slices.Chunk(holds, releasesPerCall) {
		insist(func() error {
			_, err := c.release(context.Background(), v, some)
			return err
		})
	}
}

// abandon gives back holds that the caller never saw, and waits no longer for that than a cancelled get does.
func (c *Client) abandon(holds ...uint64) {
	done := make(chan struct{})
	c.spawn(func() {
		defer close(done)
		c.releaseAll(unseen, holds)
	})
	select {
	case <-done:
	case <-time.After(min(c.grace, readGrace)):
	}
}
