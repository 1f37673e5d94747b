package queue_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/bits"
	"net"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

func TestItemsOfEverySizeComeInOrder(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, consumer := w.create("q", nil), w.attach("q")
		sizes := []int{0, 1, 64, queue.InlineSize, queue.InlineSize + 1, 5, long, 3 << 20}
		var entries []queue.Entry
		for i, size := range sizes {
			entries = append(entries,
				queue.Entry{Header: Pattern(1, i*36), Data: Pattern(uint64(i), size)},
				queue.Entry{Header: Pattern(1, queue.MaxHeader), Buffer: w.filled(q, uint64(i), size)})
		}
		Equal(w, "entries put", Must(q.PutBatch(w.ctx, entries)), len(entries))
		for i, e := range entries {
			peeked := Must(consumer.Peek(w.ctx))
			item := w.getPattern(consumer, uint64(i/2), sizes[i/2])
			Equal(w, "the header is what was put", bytes.Equal(item.Header, e.Header), true)
			Equal(w, "the peek was the same", bytes.Equal(peeked.Data, item.Data) && bytes.Equal(peeked.Header, e.Header), true)
			ErrorIs(w, peeked.Ack(w.ctx), queue.ErrNotHeld)
			NoError(w, item.Ack(w.ctx))
		}
		ErrorIs(w, failure(consumer.Peek(w.ctx)), queue.ErrEmpty)
		w.awaitClean(q)
	})
}

func TestBatchesLongerThanAMessageOrTheQueue(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, consumer := w.create("q", &queue.Config{MaxItems: 1500}), w.attach("q")
		entries := make([]queue.Entry, 5000)
		for i := range entries {
			entries[i] = text(fmt.Sprint("item number ", i))
		}
		put := Go(func() error { return failure(q.PutBatch(w.ctx, entries)) })
		for done := 0; done < len(entries); {
			held := make([]queue.Item, min(1200, len(entries)-done))
			for n := 0; n < len(held); {
				n += Must(consumer.GetBatch(w.ctx, held[n:]))
			}
			for _, item := range held { // later gets have left it alone
				Equal(w, "the item", string(item.Data), string(entries[done].Data))
				done++
			}
			NoError(w, queue.AckBatch(w.ctx, held))
		}
		NoError(w, Await(w, put))
		w.awaitClean(q)
	})
}

func TestNoPayloadByteIsCopiedOnOneHost(t *testing.T) {
	if bits.UintSize < 64 {
		t.Skip("a 32-bit program has no shared memory")
	}
	on(t, []way{localWay, {"shm", "shm://"}}, func(w *world) {
		first := w.create("first", nil)
		second := w.create("second", &queue.Config{SharePool: first})
		left, right := w.create("left", nil), w.create("right", nil)
		NoError(w, second.Bind(w.ctx, left, right))
		b := w.filled(first, 1, long)
		produced := b.Bytes()
		NoError(w, first.Put(w.ctx, queue.Entry{Buffer: b}))
		stage := w.client()
		item := w.getPattern(Must(stage.Attach(w.ctx, "first")), 1, long)
		NoError(w, item.Forward(w.ctx, Must(stage.Attach(w.ctx, "second")), nil))

		items := []queue.Item{w.getPattern(w.attach("left"), 1, long), w.getPattern(w.attach("right"), 1, long)}
		produced[7]++ // against the rules, to show that it is one memory
		for _, item := range items {
			Equal(w, "the byte that the producer has changed", item.Data[7], produced[7])
			Equal(w, "the pool's use", w.status(first).PoolBytes-w.status(second).PoolFree, (long+63)&^63)
			NoError(w, item.Ack(w.ctx))
		}
		w.awaitClean(first)
	})
}

func TestAFullQueueBlocksAndUnacknowledgedItemsCount(t *testing.T) {
	onEveryWay(t, func(w *world) {
		for name, cfg := range map[string]*queue.Config{"items": {MaxItems: 2}, "bytes": {MaxBytes: 5}} {
			q := w.create(name, cfg)
			w.put(q, "aa", "bb")
			held := w.get(q, "aa", 1)
			ErrorIs(w, q.TryPut(w.ctx, text("xx")), queue.ErrFull)
			ErrorIs(w, q.Put(Briefly(w), text("xx")), context.DeadlineExceeded)
			first := Go(func() error { return w.attach(name).Put(w.ctx, text("cc")) })
			w.awaitWaiting(q, 1, 0)
			second := Go(func() error { return q.Put(w.ctx, text("d")) }) // it fits by bytes, and must not pass
			w.awaitWaiting(q, 2, 0)
			NoError(w, held.Ack(w.ctx))
			w.consume(q, "bb", "cc", "d")
			NoError(w, Await(w, first))
			NoError(w, Await(w, second))
			w.expectEmpty(q)
		}
	})
}

func TestFailWhenFull(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{MaxItems: 2, WhenFull: queue.Fail, PoolBytes: long + 64})
		b := w.filled(q, 1, long)
		ErrorIs(w, failure(q.NewBuffer(w.ctx, long)), queue.ErrFull)
		n, err := q.PutBatch(w.ctx, []queue.Entry{text("a"), text("b"), {Buffer: b}})
		ErrorIs(w, err, queue.ErrFull)
		Equal(w, "entries put", n, 2)
		w.consume(q, "a", "b")
		NoError(w, q.Put(w.ctx, queue.Entry{Buffer: b})) // it has stayed the caller's
		NoError(w, w.getPattern(q, 1, long).Ack(w.ctx))
	})
}

func TestOverwriteDropsTheOldestThatNobodyHolds(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{MaxItems: 3, WhenFull: queue.Overwrite})
		w.put(q, "a")
		held := []queue.Item{w.get(q, "a", 1)}
		w.put(q, "b", "c", "d", "e")
		Equal(w, "overwritten", w.status(q).Overwritten, 2)
		held = append(held, w.get(q, "d", 1), w.get(q, "e", 1))
		ErrorIs(w, q.TryPut(w.ctx, text("f")), queue.ErrFull)
		NoError(w, queue.AckBatch(w.ctx, held))

		frames := w.create("frames", &queue.Config{WhenFull: queue.Overwrite, PoolBytes: 2 << 20})
		for seed := range uint64(5) {
			NoError(w, frames.Put(w.ctx, queue.Entry{Buffer: w.filled(frames, seed, 1<<20)}))
		}
		Equal(w, "overwritten for the pool", w.status(frames).Drops(), 3)
		w.getPattern(frames, 3, 1<<20)
	})
}

func TestOverwriteDropsNoItemOfAnotherPoolForABuffer(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, other := w.create("q", &queue.Config{WhenFull: queue.Overwrite, PoolBytes: long}), w.create("other", nil)
		NoError(w, q.Put(w.ctx, queue.Entry{Buffer: w.filled(other, 1, long)}))
		w.filled(q, 2, long)
		ErrorIs(w, q.TryPut(w.ctx, queue.Entry{Data: make([]byte, long)}), queue.ErrFull)
		Equal(w, "drops", w.status(q).Drops(), 0)
	})
}

func TestAPeekThatRacesWithCloseGivesTheItemOrAnError(t *testing.T) {
	const size = 4 << 20
	onEveryWay(t, func(w *world) {
		q, want := w.create("q", &queue.Config{PoolBytes: size}), Pattern(1, size)
		for range 4 {
			NoError(w, q.PutBytes(w.ctx, want))
			c := w.client()
			peeker, started := Must(c.Attach(w.ctx, "q")), make(chan struct{}, 1)
			ended := Go(func() error {
				for {
					item, err := peeker.Peek(w.ctx)
					if err != nil || !bytes.Equal(item.Data, want) {
						return err
					}
					select {
					case started <- struct{}{}:
					default:
					}
				}
			})
			Await(w, started)
			NoError(w, c.Close())
			NoError(w, Must(q.Get(w.ctx)).Ack(w.ctx))
			b := Must(q.NewBuffer(w.ctx, size))
			clear(b.Bytes()[size-4096:])
			ErrorIs(w, Await(w, ended), net.ErrClosed)
			NoError(w, b.Release())
		}
	})
}

func TestOldItemsMakeRoomWithNobodyAsking(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{MaxItems: 1, MaxAge: 5 * time.Millisecond})
		w.put(q, "a", "b", "c")
		w.awaitClean(q)
		Equal(w, "expired", w.status(q).Expired, 3)
		patient := w.create("patient", &queue.Config{MaxAge: 1<<63 - 1})
		w.put(patient, "a")
		w.consume(patient, "a")
	})
}

func TestAsynchronousPutsParkAndResumeInOrder(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, consumer := w.create("q", &queue.Config{MaxItems: 2}), w.attach("q")
		var results []<-chan error
		size := func(i uint64) int { return []int{10, long, 0}[i%3] }
		for i := range uint64(50) {
			results = append(results, Must(q.PutAsync(queue.Entry{Data: Pattern(i, size(i))})))
		}
		w.awaitWaiting(consumer, 1, 0)
		ErrorIs(w, q.Flush(Briefly(w)), context.DeadlineExceeded)
		last := Go(func() error { return q.Put(w.ctx, text("last")) })
		for i := range uint64(50) {
			NoError(w, w.getPattern(consumer, i, size(i)).Ack(w.ctx))
			NoError(w, Await(w, results[i]))
		}
		w.consume(consumer, "last")
		NoError(w, Await(w, last))
		NoError(w, q.Flush(w.ctx))
	})
}

func TestFlushDoesNotWaitForLaterPuts(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{MaxItems: 1})
		w.put(q, "a")
		Must(q.PutAsync(text("b")))
		w.awaitWaiting(q, 1, 0)
		Must(q.PutAsync(text("c")))
		ctx := &watchedContext{w.ctx, make(chan struct{}, 1)}
		flushed := Go(func() error { return q.Flush(ctx) })
		Await(w, ctx.watched)
		Must(q.PutAsync(text("d")))
		w.consume(q, "a", "b")
		NoError(w, Await(w, flushed))
		w.consume(q, "c", "d")
	})
}

// A watchedContext tells when a call has come to wait on it.
type watchedContext struct {
	context.Context
	watched chan struct{}
}

func (c *watchedContext) Done() <-chan struct{} {
	c.watched <- struct{}{}
	return c.Context.Done()
}

func TestAsynchronousPutsAreBoundedAndCloseReportsThoseDropped(t *testing.T) {
	w := newWorld(t, remoteWays[0], nil)
	observer := w.create("q", &queue.Config{MaxItems: 1})
	q := Must(dial(t, w.addr, &queue.ClientConfig{Grace: 300 * time.Millisecond}).Attach(w.ctx, "q"))
	w.put(q, "in")
	var last <-chan error
	for range 4096 {
		last = Must(q.PutAsync(text("x")))
	}
	ErrorIs(t, failure(q.PutAsync(text("x"))), queue.ErrFull)
	ErrorSays(t, q.Close(), "asynchronous puts")
	Equal(t, "the last has failed", Await(t, last) != nil, true)
	ErrorIs(t, failure(q.PutAsync(text("x"))), net.ErrClosed)
	Equal(t, "puts", w.status(observer).Puts, 1)
}

func TestAClosedQueueDrainsAndWaitsForConsumersAtWork(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{MaxItems: 2})
		w.put(q, "a", "b")
		parked := Go(func() error { return w.attach("q").Put(w.ctx, text("c")) })
		w.awaitWaiting(q, 1, 0)
		NoError(w, q.CloseWrite(w.ctx))
		ErrorIs(w, Await(w, parked), queue.ErrWriteClosed)
		ErrorIs(w, q.Put(w.ctx, text("c")), queue.ErrWriteClosed)
		ErrorIs(w, failure(q.NewBuffer(w.ctx, 1)), queue.ErrWriteClosed)

		worker, other := w.attach("q"), w.attach("q")
		w.get(q, "a", 1)
		w.get(worker, "b", 1)
		w.expectEmpty(other)
		NoError(w, worker.Close())
		w.get(other, "b", 2)
		over := Go(func() error { return failure(q.Get(w.ctx)) })
		w.awaitWaiting(q, 0, 1)
		ErrorIs(w, failure(other.Get(w.ctx)), io.EOF) // both hold an item, and neither waits for the other
		ErrorIs(w, Await(w, over), io.EOF)
	})
}

func TestAConsumerThatOnlyLooksIsStillAtWork(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, second := w.create("q", nil), w.attach("q")
		w.put(q, "a", "b")
		w.get(q, "a", 1)
		w.get(second, "b", 1)
		events := []<-chan struct{}{q.NotEmpty(), second.NotEmpty()}
		NoError(w, q.CloseWrite(w.ctx))
		for _, event := range events { // or two that hold items would wait for each other
			Await(w, event)
		}
		w.expectEmpty(second)
		ErrorIs(w, failure(q.Peek(w.ctx)), io.EOF)
		w.expectEmpty(second)
		ErrorIs(w, failure(q.TryGet(w.ctx)), io.EOF)
		ErrorIs(w, failure(second.TryGet(w.ctx)), io.EOF)
	})
}

func TestAConsumerWithoutItemsOutstaysOneThatGetsAhead(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, ahead := w.create("q", nil), w.attach("q")
		w.put(q, "a")
		NoError(w, q.CloseWrite(w.ctx))
		w.get(ahead, "a", 1)
		ErrorIs(w, failure(ahead.Get(w.ctx)), io.EOF)
		w.expectEmpty(q)
		NoError(w, ahead.Close())
		NoError(w, w.get(q, "a", 2).Ack(w.ctx))
		ErrorIs(w, failure(q.Get(w.ctx)), io.EOF)
	})
}

func TestClosingEndsTheGetOfAConsumerThatWaitsBehindAnother(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, idle := w.create("q", nil), w.attach("q")
		w.put(q, "a")
		held := w.get(q, "a", 1)
		first := Go(func() error { return failure(idle.Get(w.ctx)) })
		w.awaitWaiting(q, 0, 1)
		second := Go(func() error { return failure(q.Get(w.ctx)) })
		w.awaitWaiting(q, 0, 2)
		NoError(w, q.CloseWrite(w.ctx))
		ErrorIs(w, Await(w, second), io.EOF)
		NoError(w, held.Ack(w.ctx))
		ErrorIs(w, Await(w, first), io.EOF)
	})
}

func TestItemsGoBackToTheirPlace(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, client := w.create("q", nil), w.client()
		w.put(q, "a", "b", "c", "d")
		worker := Must(client.Attach(w.ctx, "q"))
		a, _, c := w.get(worker, "a", 1), w.get(worker, "b", 1), w.get(worker, "c", 1)
		NoError(w, a.Return(w.ctx))
		NoError(w, c.Return(w.ctx))
		ErrorIs(w, a.Ack(w.ctx), queue.ErrNotHeld)
		w.filled(worker, 1, long)
		NoError(w, client.Close())
		Eventually(w, "the client has left", func() bool { return w.status(q).Clients == 1 })
		NoError(w, queue.AckBatch(w.ctx, []queue.Item{w.get(q, "a", 2), w.get(q, "b", 2), w.get(q, "c", 2), w.get(q, "d", 1)}))
		Equal(w, "redeliveries", w.status(q).Redeliveries, 3)
		w.awaitClean(q)
	})
}

func TestDeadLetters(t *testing.T) {
	onEveryWay(t, func(w *world) {
		dead := w.create("dead", &queue.Config{MaxItems: 1})
		q := w.create("q", &queue.Config{MaxDeliveries: 2, DeadLetter: dead})
		exhaust := func(item string) {
			w.put(q, item)
			NoError(w, w.get(q, item, 1).Return(w.ctx))
			NoError(w, w.get(q, item, 2).Return(w.ctx))
			w.expectEmpty(q)
		}
		large := string(Pattern(1, long))
		exhaust("a")
		exhaust(large)
		Equal(w, "items that wait for room", w.status(q).Unacknowledged, 1)
		w.consume(w.attach("dead"), "a", large)
		exhaust("b")
		exhaust("c")
		NoError(w, dead.Destroy(w.ctx))
		exhaust("d")
		Equal(w, "dead letters", w.status(q).DeadLettered, 3)
		Equal(w, "drops", w.status(q).Exhausted, 2)
		w.awaitClean(q)
	})
}

func TestADeadLetterThatWaitsForRoomDoesNotDelayTheEnd(t *testing.T) {
	onEveryWay(t, func(w *world) {
		dead := w.create("dead", &queue.Config{MaxItems: 1})
		q, other := w.create("q", &queue.Config{MaxDeliveries: 1, DeadLetter: dead}), w.attach("q")
		w.put(dead, "x")
		w.put(q, "a")
		item := w.get(q, "a", 1)
		NoError(w, q.CloseWrite(w.ctx))
		over := Go(func() error { return failure(other.Get(w.ctx)) })
		w.awaitWaiting(q, 0, 1)
		NoError(w, item.Return(w.ctx))
		ErrorIs(w, Await(w, over), io.EOF)
	})
}

func TestBuffersWaitForThePoolAndAreHeldOnce(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{PoolBytes: 4096})
		b := w.filled(q, 1, 4096)
		ErrorIs(w, failure(q.NewBuffer(Briefly(w), 1)), context.DeadlineExceeded)
		second := Go(func() error { return w.filled(w.attach("q"), 2, 100).Release() })
		w.awaitWaiting(q, 1, 0)
		ErrorIs(w, w.attach("q").Put(w.ctx, queue.Entry{Buffer: b}), queue.ErrNotHeld)
		ErrorIs(w, q.Put(w.ctx, queue.Entry{Buffer: b, Data: []byte("x")}), queue.ErrInvalid)
		b.Truncate(10)
		n, err := q.PutBatch(w.ctx, []queue.Entry{{Buffer: b}, {Buffer: b}})
		ErrorIs(w, err, queue.ErrNotHeld)
		Equal(w, "entries put", n, 1)
		Equal(w, "the bytes of a buffer that was put", len(b.Bytes()), 0)
		ErrorIs(w, b.Release(), queue.ErrNotHeld)
		NoError(w, w.getPattern(q, 1, 10).Ack(w.ctx))
		NoError(w, Await(w, second))

		for _, forged := range []*queue.Buffer{{}, new(*b)} {
			ErrorIs(w, q.Put(w.ctx, queue.Entry{Buffer: forged}), queue.ErrNotHeld)
			ErrorIs(w, forged.Release(), queue.ErrNotHeld)
		}
		ErrorIs(w, queue.Item{}.Ack(w.ctx), queue.ErrNotHeld)
		ErrorIs(w, queue.Item{}.Forward(w.ctx, q, nil), queue.ErrNotHeld)
		w.awaitClean(q)
	})
}

func TestWhatIsTooLargeIsRefusedAtOnce(t *testing.T) {
	onEveryWay(t, func(w *world) {
		small, large := w.create("small", &queue.Config{MaxBytes: 100, MaxItems: 1}), w.create("large", nil)
		w.put(small, "full")
		w.put(large, string(Pattern(1, 101)))
		item := w.getPattern(large, 1, 101)
		for _, err := range []error{
			small.PutBytes(w.ctx, make([]byte, 101)),
			small.TryPut(w.ctx, queue.Entry{Buffer: w.filled(large, 1, 101)}),
			failure(small.PutAsync(queue.Entry{Data: make([]byte, long)})),
			failure(small.NewBuffer(w.ctx, 101)),
			failure(small.NewBuffer(w.ctx, -1)),
			item.Forward(w.ctx, small, nil),
		} {
			ErrorIs(w, err, weft.ErrOutOfRange)
			ErrorSays(w, err, `"small"`, "100 bytes")
		}
		ErrorSays(w, large.Put(w.ctx, queue.Entry{Header: make([]byte, queue.MaxHeader+1)}), "header", "256")
		NoError(w, item.Ack(w.ctx))
		w.consume(small, "full")
	})
}

func TestEvents(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, other := w.create("q", &queue.Config{MaxBytes: 4}), w.attach("q")
		notEmpty := q.NotEmpty()
		Await(w, q.NotFull(text("aaaa")))
		Equal(w, "an event of an empty queue", happened(notEmpty), false)
		w.put(other, "aa", "bb")
		Await(w, notEmpty)
		Await(w, q.NotEmpty()) // asking late misses nothing

		little, much := q.NotFull(text("c")), q.NotFull(text("ccc"))
		w.consume(other, "aa")
		Await(w, little)
		Equal(w, "an event for more room than there is", happened(much), false)
		w.consume(other, "bb")
		Await(w, much)
		Equal(w, "events", [2]uint64{w.status(q).NotEmptyEvents, w.status(q).NotFullEvents}, [2]uint64{2, 3})

		notEmpty = q.NotEmpty()
		NoError(w, other.CloseWrite(w.ctx))
		Await(w, notEmpty)
	})
}

func TestNotFullFollowsAPoolThatIsShared(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q := w.create("q", &queue.Config{PoolBytes: 3 * long})
		other := w.create("other", &queue.Config{SharePool: q})
		w.filled(q, 1, long)
		ctx, cancel := context.WithCancel(w.ctx)
		ahead := Go(func() error { return failure(other.NewBuffer(ctx, 3*long)) })
		w.awaitWaiting(other, 1, 0)
		e := queue.Entry{Data: make([]byte, long)}
		notFull := q.NotFull(e)
		<-Briefly(w).Done()
		Equal(w, "an event behind another's wait for the pool", happened(notFull), false)
		cancel()
		ErrorIs(w, Await(w, ahead), context.Canceled)
		Await(w, notFull)
		NoError(w, q.TryPut(w.ctx, e))
	})
}

// A missed event would leave both ends waiting for ever.
func TestAFlowDrivenOnlyByEvents(t *testing.T) {
	onEveryWay(t, func(w *world) {
		q, consumer := w.create("q", &queue.Config{MaxItems: 2, PoolBytes: long + 64}), w.attach("q")
		size := func(i uint64) int { return []int{8, long, long}[i%3] }
		produced := Go(func() (err error) {
			for i := uint64(0); i < 300 && err == nil; i++ {
				e := queue.Entry{Data: Pattern(i, size(i))}
				for err = q.TryPut(w.ctx, e); err == queue.ErrFull; err = q.TryPut(w.ctx, e) { //nolint:errorlint // it is not wrapped
					<-q.NotFull(e)
				}
			}
			return err
		})
		for i := range uint64(300) {
			Await(w, consumer.NotEmpty())
			item := Must(consumer.TryGet(w.ctx))
			Equal(w, "the item is what was put", bytes.Equal(item.Data, Pattern(i, size(i))), true)
			NoError(w, item.Ack(w.ctx))
		}
		NoError(w, Await(w, produced))
	})
}

// The local consumer does the host's receiving here, and must not keep it once it stops coming.
func TestALocalConsumerBesideRemoteClients(t *testing.T) {
	on(t, remoteWays, func(w *world) {
		producer, local := w.create("q", nil), Must(w.host.NewClient().Attach(w.ctx, "q"))
		for round := range Rounds(12) {
			w.ctx = Context(w)
			produced := Go(func() (err error) {
				for i := 0; i < 500 && err == nil; i++ {
					err = producer.Put(w.ctx, text(fmt.Sprint(i)))
				}
				return err
			})
			for i := range 500 {
				w.consume(local, fmt.Sprint(i))
			}
			NoError(w, Await(w, produced))
			switch round % 3 {
			case 0:
				ErrorIs(w, failure(local.Get(Briefly(w))), context.DeadlineExceeded)
			case 1:
				put := Go(func() error { return local.Put(w.ctx, text("local")) })
				w.consume(local, "local")
				NoError(w, Await(w, put))
			}
			Equal(w, "depth", w.status(producer).Depth, 0)
		}
	})
}

func TestSmallItemsTakeNoAllocation(t *testing.T) {
	if sys.Race {
		t.Skip("the race detector allocates")
	}
	onEveryWay(t, func(w *world) {
		q, data := w.create("q", nil), make([]byte, 64)
		Equal(w, "allocations", Allocations(500, func() {
			NoError(w, q.PutBytes(w.ctx, data))
			NoError(w, Must(q.Get(w.ctx)).Ack(w.ctx))
		}), 0)
	})
}

func TestWaitsForRoomOfManySizesLeaveTheClientItsCalls(t *testing.T) {
	w := newWorld(t, localWay, nil)
	q, data := w.create("q", &queue.Config{MaxItems: 1}), make([]byte, 10_000)
	w.put(q, "a")
	events := map[<-chan struct{}]bool{}
	for size := range data {
		events[q.NotFull(queue.Entry{Data: data[:size]})] = true
	}
	Equal(t, "few calls are parked", len(events) < 100, true)
	w.consume(q, "a")
	for event := range events {
		Await(t, event)
	}
}

func TestBuffersCrossTheRDMADevice(t *testing.T) {
	CrossesDevice(t, 2*4<<20, func() {
		onEveryWay(t, func(w *world) {
			q := w.create("q", nil)
			NoError(w, q.Put(w.ctx, queue.Entry{Buffer: w.filled(q, 1, 4<<20)}))
			w.getPattern(w.attach("q"), 1, 4<<20)
		})
	})
}
