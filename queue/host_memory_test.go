package queue

import (
	"slices"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func (c *crowd) session() *session { return c.client.line.(localLine).session }

// holdMany returns n items of a new queue.
func (c *crowd) holdMany(n int) (*Queue, []Item) {
	q, items := c.create("q", &Config{MaxItems: n}), make([]Item, n)
	testenv.Must(q.PutBatch(c.ctx, make([]Entry, n)))
	for got := 0; got < n; {
		got += testenv.Must(q.GetBatch(c.ctx, items[got:]))
	}
	return q, items
}

func TestAClientThatHoldsNothingKeepsFewSlotsAndNoOldIDComesBack(t *testing.T) {
	c := newCrowd(t, 0)
	q, items := c.holdMany(keptSlots + 1)
	c.ok(AckBatch(c.ctx, items))
	testenv.Equal(t, "slots", cap(c.session().holds.slots), 0)
	fresh := c.hold(q, "x")
	testenv.ErrorIs(t, items[0].Ack(c.ctx), ErrNotHeld)
	c.ok(fresh.Ack(c.ctx))
}

func TestABurstOfCallsLeavesFewLongReplies(t *testing.T) {
	c := newCrowd(t, 4*keptReplies)
	q := c.create("q", nil)
	for range c.n {
		c.waiting.Go(func() { testenv.Must(q.Get(c.ctx)) })
	}
	c.awaitParked(c.n)
	for range c.n {
		c.ok(q.PutBytes(c.ctx, make([]byte, InlineSize)))
	}
	c.waiting.Wait()
	long := 0
	for _, r := range c.session().requests {
		if cap(r.reply) > InlineSize {
			long++
		}
	}
	testenv.Equal(t, "the long replies that the host keeps", long, keptReplies)
	short := func(k *call) bool { return cap(k.reply) <= shortReply && k.slab == nil }
	kept := slices.DeleteFunc(slices.Clone(c.client.idle), short)
	testenv.Equal(t, "the client keeps no more", len(kept) <= keptReplies, true)
}

func TestADestroyedQueueLeavesNoSpareItems(t *testing.T) {
	c := newCrowd(t, 0)
	q, items := c.holdMany(10)
	c.ok(AckBatch(c.ctx, items[:3]))
	c.ok(items[3].Return(c.ctx))
	c.ok(q.Destroy(c.ctx))
	testenv.ErrorIs(t, AckBatch(c.ctx, items[4:]), ErrDestroyed)
	testenv.Equal(t, "spare items", c.host.spares.len, 0)
}

// The host's desk and a local client both refer to a session after its end.
func TestASessionThatHasEndedKeepsNothing(t *testing.T) {
	c := newCrowd(t, 0)
	q, _ := c.holdMany(10)
	testenv.Must(q.NewBuffer(c.ctx, 64))
	c.ok(c.client.Close())
	s := c.session()
	testenv.Equal(t, "requests, slots, pools and handles", [4]int{len(s.requests), len(s.holds.slots), len(s.pools), len(s.orphans)}, [4]int{})
}
