package queue_test

import (
	"context"
	"errors"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

func TestForwardAndReplaceAreOneStep(t *testing.T) {
	onEveryWay(t, func(w *world) {
		in, out := w.create("in", &queue.Config{MaxItems: 2}), w.create("out", &queue.Config{MaxItems: 1})
		NoError(w, in.Put(w.ctx, queue.Entry{Header: []byte("old"), Data: []byte("a")}))
		w.put(out, "x")
		item := w.get(in, "a", 1)
		ErrorIs(w, item.Forward(Briefly(w), out, nil), context.DeadlineExceeded)
		ErrorIs(w, item.Forward(w.ctx, w.attach("out"), nil), queue.ErrInvalid)
		Equal(w, "still held", w.status(in).Unacknowledged, 1)
		w.consume(out, "x")
		NoError(w, item.Forward(w.ctx, out, nil))
		ErrorIs(w, item.Forward(w.ctx, in, nil), queue.ErrNotHeld)
		item = w.get(out, "a", 1)
		Equal(w, "the header", string(item.Header), "old")
		NoError(w, item.Replace(w.ctx, in, queue.Entry{Data: Pattern(1, long)}))
		w.awaitClean(out)

		w.put(in, "b")
		parked := Go(func() error { return in.Put(w.ctx, text("c")) })
		w.awaitWaiting(in, 1, 0)
		NoError(w, w.getPattern(in, 1, long).Forward(w.ctx, in, []byte("new"))) // to the end of its own, full queue
		w.consume(in, "b")
		Equal(w, "the header", string(w.getPattern(in, 1, long).Header), "new")
		NoError(w, Await(w, parked))
	})
}

func TestAReplaceThatWaitsPassesThePutsThatNeedItsRoom(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{MaxBytes: 4})
		w.put(q, "a", "bb")
		a, b := w.get(q, "a", 1), w.get(q, "bb", 1)
		put := Go(func() error { return q.Put(w.ctx, text("cccc")) })
		w.awaitWaiting(q, 1, 0)
		replaced := Go(func() error { return a.Replace(w.ctx, q, text("aaa")) })
		w.awaitWaiting(q, 2, 0)
		NoError(w, b.Ack(w.ctx))
		NoError(w, Await(w, replaced))
		w.consume(q, "aaa", "cccc")
		NoError(w, Await(w, put))
	})
}

func TestAReplaceThatWaitsHoldsUpNoEarlierPut(t *testing.T) {
	for name, earlier := range map[string]func(*world, *queue.Queue, queue.Item) error{
		"Replace": func(w *world, q *queue.Queue, a queue.Item) error { return a.Replace(w.ctx, q, text("12345")) },
		"Put": func(w *world, q *queue.Queue, a queue.Item) error {
			return errors.Join(q.Put(w.ctx, text("1234")), a.Ack(w.ctx))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryWay(t, func(w *world) {
				q := w.create("q", &queue.Config{MaxBytes: 10})
				w.put(q, "aaa", "bbb", "cccc")
				a, b, c := w.get(q, "aaa", 1), w.get(q, "bbb", 1), w.get(q, "cccc", 1)
				first := Go(func() error { return earlier(w, q, a) })
				w.awaitWaiting(q, 1, 0)
				second := Go(func() error { return b.Replace(w.ctx, q, text("12345678")) })
				w.awaitWaiting(q, 2, 0)
				NoError(w, c.Ack(w.ctx))
				NoError(w, Await(w, first))
				NoError(w, Must(q.Get(w.ctx)).Ack(w.ctx))
				NoError(w, Await(w, second))
				w.consume(q, "12345678")
			})
		})
	}
}

func TestAForwardPassesTheAsynchronousPutsThatNeedItsRoom(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{MaxItems: 1})
		for _, to := range []*queue.Queue{q, Must(w.admin.Attach(w.ctx, "q"))} {
			w.put(q, "a")
			item := w.get(q, "a", 1)
			put := Must(to.PutAsync(text("b")))
			NoError(w, item.Forward(w.ctx, to, nil))
			w.consume(q, "a", "b")
			NoError(w, Await(w, put))
		}
	})
}

func TestAForwardThatWaitsEndsWithItsSource(t *testing.T) {
	type pass = func(queue.Item) error
	forward := func(w *world, full *queue.Queue) pass {
		return func(item queue.Item) error { return item.Forward(w.ctx, full, nil) }
	}
	// Each gives a call that has to wait for something else.
	for name, obstructed := range map[string]func(*world, *queue.Queue) pass{
		"for room": forward,
		"for an asynchronous put": func(w *world, full *queue.Queue) pass {
			Must(full.PutAsync(text("x")))
			return forward(w, full)
		},
		"for a buffer": func(w *world, full *queue.Queue) pass {
			w.filled(full, 1, long)
			return func(item queue.Item) error { return item.Replace(w.ctx, full, queue.Entry{Data: make([]byte, long)}) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryWay(t, func(w *world) {
				q, full := w.create("q", nil), w.create("full", &queue.Config{MaxItems: 1, PoolBytes: long})
				w.put(q, "a")
				w.put(full, "x")
				call := obstructed(w, full)
				start := func(item queue.Item) <-chan error {
					result := Go(func() error { return call(item) })
					w.awaitWaiting(full, 1, 0)
					return result
				}
				other := Must(w.admin.Attach(w.ctx, "q"))
				result := start(w.get(other, "a", 1))
				NoError(w, other.Close())
				ErrorIs(w, Await(w, result), queue.ErrNotHeld)
				result = start(w.get(q, "a", 2))
				NoError(w, q.Destroy(w.ctx))
				ErrorIs(w, Await(w, result), queue.ErrDestroyed)
				NoError(w, full.Destroy(w.ctx))
			})
		})
	}
}
