package queue

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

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
	c := newCrowd(t, 0)
	rapid.Check(t, func(t *rapid.T) {
		q := c.create("q", &Config{WhenFull: Overwrite, PoolBytes: 24 * alignment})
		defer func() { c.ok(q.Destroy(c.ctx)) }()
		anchor := testenv.Must(q.NewBuffer(c.ctx, 1))
		s, start := c.host.queues["q"], c.client.line.(localLine).holds.find(anchor.hold).block
		size := rapid.IntRange(4, 12).Draw(t, "size") * alignment
		var buffers []*Buffer
		var items []Item
		for range 80 {
			switch i := rapid.IntRange(0, 9).Draw(t, "which"); rapid.IntRange(0, 7).Draw(t, "step") {
			case 0, 1:
				if n := (1 + i%3) * alignment; s.pool.arena.widest() >= n {
					buffers = append(buffers, testenv.Must(q.NewBuffer(c.ctx, n)))
				}
			case 2, 3:
				buffers = passOn(buffers, i, func(b *Buffer) { c.ok(q.Put(c.ctx, Entry{Buffer: b})) })
			case 4:
				buffers = passOn(buffers, i, func(b *Buffer) { c.ok(b.Release()) })
			case 5:
				if item, err := q.TryGet(c.ctx); err == nil {
					items = append(items, item)
				}
			case 6:
				items = passOn(items, i, func(it Item) { c.ok(it.Ack(c.ctx)) })
			case 7:
				items = passOn(items, i, func(it Item) { c.ok(it.Return(c.ctx)) })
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
	c := newCrowd(t, 50)
	q, e := c.splitPool()
	for range c.n {
		testenv.ErrorIs(t, q.TryPut(c.ctx, e), ErrFull)
		c.ok(testenv.Must(q.Get(c.ctx)).Ack(c.ctx))
	}
	testenv.Equal(t, "trials", c.host.queues["q"].pool.trial.number, 1)
}
