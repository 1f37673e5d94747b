package queue_test

import (
	"context"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// unit is a size that needs a buffer, and that a pool does not round up.
const unit = 16 << 10

func units(n int) queue.Entry { return queue.Entry{Data: Pattern(9, n*unit)} }

func (w *world) putUnits(q *queue.Queue, sizes ...int) {
	w.Helper()
	for _, n := range sizes {
		NoError(w, q.Put(w.ctx, units(n)))
	}
}

// An obstacle keeps an entry of three units out of an overwriting queue, whatever that drops, until it is removed.
type obstacle func(w *world) (q *queue.Queue, remove func() error)

func overwriting(w *world, maxUnits, poolUnits int) *queue.Queue {
	return w.create("q", &queue.Config{WhenFull: queue.Overwrite, MaxBytes: maxUnits * unit, PoolBytes: poolUnits * unit})
}

var obstacles = map[string]obstacle{
	"a buffer between the items": func(w *world) (*queue.Queue, func() error) {
		q := overwriting(w, 5, 5)
		w.putUnits(q, 1, 1)
		between := w.filled(q, 1, unit)
		w.putUnits(q, 1, 1)
		return q, between.Release
	},
	"an item that is held": func(w *world) (*queue.Queue, func() error) {
		q := overwriting(w, 4, 4)
		w.putUnits(q, 2, 1, 1)
		held := Must(q.Get(w.ctx))
		return q, func() error { return held.Return(w.ctx) }
	},
	"a block that another queue has too": func(w *world) (*queue.Queue, func() error) {
		q := overwriting(w, 4, 4)
		source, other := w.create("source", &queue.Config{SharePool: q, MaxBytes: 4 * unit}), w.create("other", nil)
		NoError(w, source.Bind(w.ctx, q, other))
		w.putUnits(source, 2)
		w.putUnits(q, 1)
		return q, func() error { return Must(other.Get(w.ctx)).Ack(w.ctx) }
	},
	"no room in the queue, though the pool would have some": func(w *world) (*queue.Queue, func() error) {
		q := overwriting(w, 4, 5)
		w.putUnits(q, 2, 1, 1)
		held := Must(q.Get(w.ctx))
		return q, func() error { return held.Ack(w.ctx) }
	},
}

func behindEachObstacle(t *testing.T, test func(w *world, q *queue.Queue, remove func() error)) {
	for name, obstacle := range obstacles {
		t.Run(name, func(t *testing.T) {
			onEveryWay(t, func(w *world) {
				q, remove := obstacle(w)
				test(w, q, remove)
			})
		})
	}
}

func TestAPutThatFailsOverwritesNothing(t *testing.T) {
	behindEachObstacle(t, func(w *world, q *queue.Queue, remove func() error) {
		ErrorIs(w, q.TryPut(w.ctx, units(3)), queue.ErrFull)
		ctx, cancel := context.WithCancel(w.ctx)
		cancelled := Go(func() error { return q.Put(ctx, units(3)) })
		w.awaitWaiting(q, 1, 0)
		cancel()
		ErrorIs(w, Await(w, cancelled), context.Canceled)
		Equal(w, "drops", w.status(q).Drops(), 0)

		put := Go(func() error { return q.Put(w.ctx, units(3)) })
		w.awaitWaiting(q, 1, 0)
		NoError(w, remove())
		NoError(w, Await(w, put))
	})
}

func TestNotFullComesWhenOverwritingWouldHelp(t *testing.T) {
	behindEachObstacle(t, func(w *world, q *queue.Queue, remove func() error) {
		notFull := q.NotFull(units(3))
		<-Briefly(w).Done()
		Equal(w, "an event while TryPut would fail", happened(notFull), false)
		NoError(w, remove())
		Await(w, notFull)
		NoError(w, q.TryPut(w.ctx, units(3)))
	})
}

func TestANewBufferThatWaitsOverwritesNothing(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, remove := obstacles["a buffer between the items"](w)
		taken := Go(func() error { return failure(q.NewBuffer(w.ctx, 3*unit)) })
		w.awaitWaiting(q, 1, 0)
		Equal(w, "drops while it waits", w.status(q).Drops(), 0)
		NoError(w, remove())
		NoError(w, Await(w, taken))
		Equal(w, "drops", w.status(q).Drops(), 2)
	})
}

func TestALongReplaceOverwritesWithTheRoomOfItsOwnItem(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := overwriting(w, 4, 5)
		w.putUnits(q, 2, 1, 1)
		held := Must(q.Get(w.ctx))
		put := Go(func() error { return q.Put(w.ctx, units(3)) })
		w.awaitWaiting(q, 1, 0)
		NoError(w, held.Replace(w.ctx, q, units(3)))
		NoError(w, Await(w, put))
	})
}

// An endingContext ends as soon as it is asked after the queue has dropped an item.
type endingContext struct {
	context.Context
	endIfDropped func()
}

func (c endingContext) Err() error {
	c.endIfDropped()
	return c.Context.Err()
}

func (c endingContext) Done() <-chan struct{} {
	c.endIfDropped()
	return c.Context.Done()
}

func TestAPutThatHasOverwrittenItemsOutlastsItsContext(t *testing.T) {
	onEveryWay(t, func(w *world) {
		observer := overwriting(w, 4, 4)
		w.putUnits(observer, 2, 2)
		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		err := w.attach("q").Put(endingContext{ctx, func() {
			if w.status(observer).Drops() > 0 {
				cancel()
			}
		}}, units(3))
		NoError(w, err)
		Equal(w, "the context has ended during the put", ctx.Err(), context.Canceled)
		w.getPattern(observer, 9, 3*unit)
	})
}
