package queue

import (
	"context"
	"slices"

	"github.com/weft/weft/internal/queue/codec"
)

const releasesPerCall = 512

// release gives up so many holds at most. It reports whether they are no longer the caller's, as after most errors.
func (c *conn) release(ctx context.Context, v codec.Verdict, holds []uint64) (over bool, err error) {
	k, err := c.beginGivingBack(ctx, codec.OpRelease, uint64(v))
	if err != nil {
		return false, err
	}
	request := k.request
	for _, hold := range holds {
		request.Uint64(hold)
	}
	k.request = request
	_, err = c.exchange(ctx, k)
	c.end(k)
	return err == nil || err != ctx.Err(), err //nolint:errorlint // it is that very error only if nothing was sent
}

// releaseAll is for holds whose loans have ended. Where it fails they were not held, or the connection has ended.
func (c *conn) releaseAll(v codec.Verdict, holds []uint64) {
	for some := range slices.Chunk(holds, releasesPerCall) {
		_, _ = c.release(context.Background(), v, some)
	}
}

// detach closes a handle at the host. Where that fails the connection has ended, which closes it too.
func (c *conn) detach(ctx context.Context, handle uint64) error {
	k, err := c.beginGivingBack(ctx, codec.OpDetach, handle)
	if err != nil {
		return err
	}
	defer c.end(k)
	_, err = c.exchange(ctx, k)
	return err
}
