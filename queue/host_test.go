package queue

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/testenv"
)

func TestAnArenaRefusesOnlyWhatFitsNowhere(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 64 * alignment
		var a arena
		a.list(&block{size: size})
		var taken []*block
		for range 100 {
			if i := rapid.IntRange(-len(taken), len(taken)).Draw(t, "free") - 1; i >= 0 {
				taken[i].refs = 0
				a.give(taken[i])
				taken = slices.Delete(taken, i, i+1)
			}
			slices.SortFunc(taken, func(x, y *block) int { return x.offset - y.offset })
			end, widest, free := 0, 0, 0
			for _, b := range append(slices.Clone(taken), &block{offset: size}) {
				if b.offset < end {
					t.Fatalf("a block at %d overlaps one that ends at %d", b.offset, end)
				}
				widest, free, end = max(widest, b.offset-end), free+b.offset-end, b.offset+b.size
			}
			want := rapid.IntRange(1, size/4).Draw(t, "size")
			if found := a.find(want) != nil; found != (want <= widest) || a.free != free {
				t.Fatalf("found %v for %d bytes beside a gap of %d; %d free, not %d", found, want, widest, a.free, free)
			} else if found {
				taken = append(taken, a.take(want))
			}
		}
	})
}

func requestOf(o op, handle uint64, words ...uint64) []byte {
	var e encoder
	for _, word := range append([]uint64{handle<<8 | uint64(o)}, words...) {
		e.u64(word)
	}
	return e
}

// FuzzRequests has a client with all rights say anything, beside one that holds a buffer.
func FuzzRequests(f *testing.F) {
	forged := append(requestOf(opPut, 1, 0), 0, 0, 0xff, 0xff, 1, 0, 0, 0, 0, 0, 0, 0, 200, 0, 0, 0, 0, 0, 0, 0)
	take, get := requestOf(opTake, 1, flagged(true, 100)), requestOf(opGet, 1, flagged(true, 9))
	f.Add(take, forged, requestOf(opRelease, uint64(returned), 1, 1, 7))
	f.Add(get, requestOf(opPeek, 1), requestOf(opKey, 0, 1))
	f.Add(get, append(requestOf(opPut, 1, flagged(true, 1)), 0, 0, 0xfe, 0xff), requestOf(opBind, 1, 2, 1))
	f.Add(requestOf(opCreate, 3, 0x710001), requestOf(opAttach, 3, 0x710001), requestOf(opDetach, 1))
	f.Add([]byte{}, requestOf(200, 0), requestOf(opAwaitRoom, 1, 1<<63))
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		ctx, d := testenv.Context(t), testenv.Must(weft.Open(nil))
		defer func() { testenv.NoError(t, d.Close()) }()
		h := testenv.Must(NewHost(d, &HostConfig{MaxMemory: 1 << 30}))
		defer func() { testenv.NoError(t, h.Close()) }()
		honest, hostile := h.NewClient(), h.NewClient()
		q := testenv.Must(honest.Create(ctx, "q", &Config{MaxItems: 2, PoolBytes: 4096, Tokens: Tokens{Manage: "m"}}))
		b := testenv.Must(q.NewBuffer(ctx, 1024))
		testenv.NoError(t, q.Put(ctx, Entry{Buffer: testenv.Must(q.NewBuffer(ctx, 64))}))
		testenv.Must(hostile.Attach(ctx, "q"))
		testenv.Must(hostile.Create(ctx, "own", nil))
		h.mu.Lock()
		for i, request := range [][]byte{first, second, third, second, first} {
			h.serve(hostile.line.(localLine).session, uint64(i%4+1), request[:min(len(request), maxMessage)], newCall(0))
		}
		h.mu.Unlock()
		testenv.NoError(t, hostile.Close())
		for item, err := q.TryGet(ctx); err == nil; item, err = q.TryGet(ctx) {
			testenv.NoError(t, item.Ack(ctx))
		}
		testenv.NoError(t, b.Release())
		for _, s := range testenv.Must(honest.List(ctx)) {
			if other, err := honest.Attach(ctx, s.Name); err == nil {
				_ = other.Destroy(ctx) // all but q, since they may have buffers of its pool
			}
		}
		s := testenv.Must(q.Status(ctx))
		testenv.Equal(t, "what is left", [3]int{s.Unacknowledged, s.Bytes, s.PoolFree}, [3]int{0, 0, 4096})
	})
}

func TestItemsComeBackInTheirOrderHoweverTheyAreReturned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var b backlog
		var model []uint64
		expectOldest := func() {
			if got := b.pop().sequence; got != model[0] {
				t.Fatalf("got item %d of %v", got, model)
			}
			model = model[1:]
		}
		for _, sequence := range rapid.SliceOfDistinct(rapid.Uint64(), rapid.ID).Draw(t, "sequences") {
			b.restore(&item{sequence: sequence})
			model = append(model, sequence)
			if slices.Sort(model); rapid.IntRange(0, 3).Draw(t, "step") == 0 {
				expectOldest()
			}
		}
		for len(model) > 0 {
			expectOldest()
		}
	})
}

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
	c.releaseAll(unseen, get())
	expect(0, 0)
	c.releaseAll(returned, get())
	held := get()
	expect(2, 1)
	c.releaseAll(unseen, held)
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
	for range maxCalls {
		testenv.Must(c.begin(opGet, q.id))
	}
	testenv.ErrorIs(t, q.PutBytes(ctx, nil), weft.ErrOutOfRange)

	observer := testenv.Must(h.NewClient().Attach(ctx, "q"))
	testenv.NoError(t, items[0].Ack(ctx))
	c.abandon(items[1].hold)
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
	var e encoder
	e.bytes([]byte(`{"name":"q","generation":"0a","max_bytes":1099511627776,"pool_free_bytes":4294967296}`))
	s := testenv.Must(decodeStatus(&decoder{data: e}))
	testenv.Equal(t, "the sizes", [2]int{s.MaxBytes, s.PoolFree}, [2]int{min(1<<40, math.MaxInt), min(1<<32, math.MaxInt)})
}

func TestByDefaultNothingBoundsTheMemoryOfAllQueues(t *testing.T) {
	c := newCrowd(t, 0)
	for i := range 3 {
		c.create(fmt.Sprint(i), &Config{MaxItems: mostItems, PoolBytes: 64})
	}
	testenv.Equal(t, "the bytes reserved", c.host.reserved > 3*mostItems*2*MaxHeader, true)
}
