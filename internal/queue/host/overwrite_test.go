package host

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/internal/testenv"
)

// widestAfterDroppingAll is what a trial must find, by a walk through the whole pool from any of its blocks.
func widestAfterDroppingAll(q *store, b *block) (widest int) {
	waiting := map[*block]int{}
	for it := range q.backlog.all {
		waiting[it.block]++
	}
	for b.before != nil {
		b = b.before
	}
	for run := 0; b != nil; b = b.after {
		if run += b.size; b.refs > waiting[b] {
			run = 0
		}
		widest = max(widest, run)
	}
	return widest
}

func TestATrialAgreesWithAWalkThroughThePoolAfterAnyHistory(t *testing.T) {
	c := connect(newHost(t, Config{}))
	releaseAs := func(v codec.Verdict) func(uint64) {
		return func(hold uint64) { testenv.NoError(t, c.release(v, hold)) }
	}
	rapid.Check(t, func(t *rapid.T) {
		q := c.create("q", codec.Settings{WhenFull: codec.Overwrite, PoolBytes: 24 * alignment})
		defer c.command(codec.OpDestroy, q)
		s, start := c.host.queues["q"], c.holds.find(c.take(q, 1)).block
		size := rapid.IntRange(4, 12).Draw(t, "size") * alignment
		var buffers, items []uint64
		for range 80 {
			switch i := rapid.IntRange(0, 9).Draw(t, "which"); rapid.IntRange(0, 7).Draw(t, "step") {
			case 0, 1:
				if n := (1 + i%3) * alignment; s.pool.arena.widest() >= n {
					buffers = append(buffers, c.take(q, n))
				}
			case 2, 3:
				buffers = passOn(buffers, i, func(b uint64) { c.putBuffer(q, b) })
			case 4:
				buffers = passOn(buffers, i, releaseAs(codec.Returned))
			case 5:
				if item, _ := c.tryGet(q); item != 0 {
					items = append(items, item)
				}
			case 6:
				items = passOn(items, i, releaseAs(codec.Acknowledged))
			case 7:
				items = passOn(items, i, releaseAs(codec.Returned))
			}
			if widest := widestAfterDroppingAll(s, start); s.canMakePoolRoom(size) != (size <= widest) {
				t.Fatalf("the trial for %d bytes is wrong: dropping every item would free a range of %d", size, widest)
			}
		}
	})
}

// passOn takes one of the values, if there are any, and gives it to use.
func passOn[T any](values []T, i int, use func(T)) []T {
	if len(values) == 0 {
		return nil
	}
	i %= len(values)
	use(values[i])
	return slices.Delete(values, i, i+1)
}

func TestDrainingAQueueRepeatsNoTrialThatHasFailed(t *testing.T) {
	const n = 50
	c := connect(newHost(t, Config{}))
	q := c.create("q", codec.Settings{WhenFull: codec.Overwrite, MaxItems: n, PoolBytes: (n + 1) * alignment})
	for i := range n + 1 { // the items lie on both sides of a buffer that stays held
		if b := c.take(q, alignment); i != n/2 {
			c.putBuffer(q, b)
		}
	}
	for range n {
		_, err := c.ask(requestOf(codec.OpTake, q, codec.Flagged(false, n*alignment)))
		testenv.ErrorIs(t, err, codec.ErrFull)
		item, _ := c.tryGet(q)
		testenv.NoError(t, c.release(codec.Acknowledged, item))
	}
	testenv.Equal(t, "trials", c.host.queues["q"].pool.trial.number, 1)
}
