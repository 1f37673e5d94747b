package host

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/queue/codec"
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

// FuzzRequests has a client with all rights say anything, beside one that holds a buffer.
func FuzzRequests(f *testing.F) {
	forged := append(requestOf(codec.OpPut, 1, 0), 0, 0, 0xff, 0xff, 1, 0, 0, 0, 0, 0, 0, 0, 200, 0, 0, 0, 0, 0, 0, 0)
	take, get := requestOf(codec.OpTake, 1, codec.Flagged(true, 100)), requestOf(codec.OpGet, 1, codec.Flagged(true, 9))
	add := func(first, second, third []byte) { f.Add(first, second, third) }
	add(take, forged, requestOf(codec.OpRelease, uint64(codec.Returned), 1, 1, 7))
	add(get, requestOf(codec.OpPeek, 1), requestOf(codec.OpKey, 0, 1))
	add(get, append(requestOf(codec.OpPut, 1, codec.Flagged(true, 1)), 0, 0, 0xfe, 0xff), requestOf(codec.OpBind, 1, 2, 1))
	add(requestOf(codec.OpCreate, 3, 0x710001), requestOf(codec.OpAttach, 3, 0x710001), requestOf(codec.OpDetach, 1))
	add([]byte{}, requestOf(200, 0), requestOf(codec.OpAwaitRoom, 1, 1<<63))
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		h := newHost(t, Config{MaxMemory: 1 << 30})
		honest, hostile := connect(h), connect(h)
		q := honest.create("q", codec.Settings{MaxItems: 2, PoolBytes: 4096, Tokens: codec.Tokens{2: codec.DigestOf("m")}})
		b := honest.take(q, 1024)
		honest.putBuffer(q, honest.take(q, 64))
		testenv.Must(hostile.attach("q"))
		hostile.create("own", codec.Settings{})
		for i, request := range [][]byte{first, second, third, second, first} {
			hostile.send(uint64(i%4+1), request[:min(len(request), codec.MaxMessage)])
		}
		hostile.Close()
		for hold, _ := honest.tryGet(q); hold != 0; hold, _ = honest.tryGet(q) {
			testenv.NoError(t, honest.release(codec.Acknowledged, hold))
		}
		testenv.NoError(t, honest.release(codec.Returned, b))
		h.mu.Lock()
		for name, other := range h.queues {
			if name != "q" {
				other.destroy(codec.ErrDestroyed) // it may have buffers of q's pool
			}
		}
		h.settle()
		h.mu.Unlock()
		s := honest.status(q)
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

func TestByDefaultNothingBoundsTheMemoryOfAllQueues(t *testing.T) {
	c := connect(newHost(t, Config{}))
	for i := range 3 {
		c.create(fmt.Sprint(i), codec.Settings{MaxItems: mostItems, PoolBytes: 64})
	}
	testenv.Equal(t, "the bytes reserved", c.host.reserved > 3*mostItems*2*codec.MaxHeader, true)
}
