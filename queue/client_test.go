package queue

import (
	"math"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

func TestADeliveryThatNobodySawIsNotCountedAndNoCountFalls(t *testing.T) {
	ctx := testenv.Context(t)
	h := testenv.Must(NewHost(openDomain(t), nil))
	c := h.NewClient()
	q := testenv.Must(c.Create(ctx, "q", nil))
	expect := func(gets, redeliveries uint64) {
		t.Helper()
		s := testenv.Must(q.Status(ctx))
		testenv.Equal(t, "gets and redeliveries", [2]uint64{s.Gets, s.Redeliveries}, [2]uint64{gets, redeliveries})
	}
	get := func() []uint64 { return []uint64{testenv.Must(q.Get(ctx)).hold} }
	testenv.NoError(t, q.PutBytes(ctx, nil))
	c.current.Load().releaseAll(codec.Unseen, get())
	expect(0, 0)
	c.current.Load().releaseAll(codec.Returned, get())
	held := get()
	expect(2, 1)
	c.current.Load().releaseAll(codec.Unseen, held)
	expect(2, 1)
	get()
	expect(2, 1)
}

func TestAllIsGivenBackThoughEveryCallIsInUse(t *testing.T) {
	ctx := testenv.Context(t)
	h := testenv.Must(NewHost(openDomain(t), nil))
	c := h.NewClient()
	q := testenv.Must(c.Create(ctx, "q", nil))
	b, items := testenv.Must(q.NewBuffer(ctx, 64)), make([]Item, 3)
	testenv.Must(q.PutBatch(ctx, make([]Entry, len(items))))
	testenv.Must(q.GetBatch(ctx, items))
	for range codec.MaxCalls {
		testenv.Must(c.current.Load().begin(codec.OpGet, q.id))
	}
	testenv.ErrorIs(t, q.PutBytes(ctx, nil), weft.ErrOutOfRange)

	observer := testenv.Must(h.NewClient().Attach(ctx, "q"))
	testenv.NoError(t, items[0].Ack(ctx))
	c.current.Load().abandon(items[1].hold)
	testenv.Equal(t, "the deliveries of the unseen item", testenv.Must(observer.Get(ctx)).Deliveries, 1)
	testenv.NoError(t, b.Release())
	testenv.NoError(t, q.Close())
	testenv.Equal(t, "those of the closed handle's", testenv.Must(observer.Get(ctx)).Deliveries, 2)
	s := testenv.Must(observer.Status(ctx))
	testenv.Equal(t, "the free bytes", s.PoolFree, s.PoolBytes)
	testenv.NoError(t, c.Close())
}

func openDomain(t *testing.T) *weft.Domain {
	d := testenv.Must(weft.Open(nil))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func TestAStatusWithSizesBeyond32BitsIsRead(t *testing.T) {
	var e codec.Encoder
	e.Bytes([]byte(`{"name":"q","generation":"0a","max_bytes":1099511627776,"pool_free_bytes":4294967296}`))
	s := testenv.Must(decodeStatus(&codec.Decoder{Data: e}))
	testenv.Equal(t, "the sizes", [2]int{s.MaxBytes, s.PoolFree}, [2]int{min(1<<40, math.MaxInt), min(1<<32, math.MaxInt)})
}

func TestABurstOfCallsLeavesTheClientFewLongReplies(t *testing.T) {
	c := newCrowd(t, 4*codec.KeptReplies)
	q := c.create("q", nil)
	for range c.n {
		c.waiting.Go(func() { testenv.Must(q.Get(c.ctx)) })
	}
	c.awaitParked(c.n)
	for range c.n {
		c.ok(q.PutBytes(c.ctx, make([]byte, InlineSize)))
	}
	c.waiting.Wait()
	short := func(k *call) bool { return cap(k.reply) <= codec.ShortReply && k.slab == nil }
	kept := slices.DeleteFunc(slices.Clone(c.client.current.Load().idle), short)
	testenv.Equal(t, "the client keeps no more", len(kept) <= codec.KeptReplies, true)
}
