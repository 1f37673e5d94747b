//go:build linux && !portable

package notify_test

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	. "github.com/weft/weft/internal/testenv"
)

func (f *fixture) startThreshold(c *enginetest.Counter, threshold uint64) *enginetest.Op {
	return f.Go(func(ctx context.Context) error { return c.Wait(ctx, threshold) })
}

func wantCount(t *testing.T, c *enginetest.Counter, succeeded, failed uint64) {
	t.Helper()
	if s, f := c.Count(); s != succeeded || f != failed {
		t.Fatalf("%d have succeeded and %d have failed, want %d and %d", s, f, succeeded, failed)
	}
}

func TestEachWaiterOfACounterReturnsAtItsThreshold(t *testing.T) {
	f := newFixture(t)
	c := f.domain.NewCounter()
	f.post(enginetest.Notify{Counter: c}, 1, 2, 3)
	f.startThreshold(c, 0).Ends(nil)
	third, first, cancelled, alsoThird := f.startThreshold(c, 3), f.startThreshold(c, 1), f.startThreshold(c, 2), f.startThreshold(c, 3)
	cancelled.Cancel().Ends(context.Canceled)
	f.succeed(1)
	first.Ends(nil)
	f.succeed(2)
	third.Pending()
	f.succeed(3)
	third.Ends(nil)
	alsoThird.Ends(nil)
	wantCount(t, c, 3, 0)
}

func TestFirstFailureEndsWaitButNotDrain(t *testing.T) {
	f := newFixture(t)
	c := f.domain.NewCounter()
	f.post(enginetest.Notify{Counter: c}, 1, 2, 3, 4)
	wait, drain, alsoDrain := f.startThreshold(c, 4), f.Go(c.Drain), f.Go(c.Drain)
	f.fail(1)
	wait.Ends(io.ErrShortBuffer)
	f.endpoint.Cancel(enginetest.Notify{Counter: c, ID: 2})
	f.succeed(3)
	drain.Pending()
	f.Go(c.Drain).Cancel().Ends(context.Canceled)
	f.succeed(4)
	drain.Ends(nil)
	alsoDrain.Ends(nil)

	wantCount(t, c, 2, 2)
	ErrorIs(t, c.Err(), io.ErrShortBuffer)
	f.startThreshold(c, 2).Ends(nil)
	f.startThreshold(c, 3).Ends(io.ErrShortBuffer)
}

func TestClosingACounterEndsItsOperations(t *testing.T) {
	f := newFixture(t)
	n := enginetest.Notify{CQ: f.domain.NewCQ(4), Counter: f.domain.NewCounter()}
	f.post(n, 1, 2)
	drain := f.Go(n.Counter.Drain)
	n.Counter.Close()
	drain.Ends(nil)
	wantCount(t, n.Counter, 0, 2)
	wantCompletions(t, n.CQ.Poll(9), net.ErrClosed, 1, 2)
	ErrorIs(t, f.tryPost(n), net.ErrClosed)
}

func TestClosingAnIdleCounterWakesItsWaiters(t *testing.T) {
	f := newFixture(t)
	c := f.domain.NewCounter()
	first, second := f.startThreshold(c, 1), f.startThreshold(c, 2)
	c.Close()
	first.Ends(net.ErrClosed)
	second.Ends(net.ErrClosed)
}
