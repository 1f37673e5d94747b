package queue_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
)

// onRestarts runs test with a host that has a state file, and an admin that reconnects.
func onRestarts(t *testing.T, test func(w *world, state string)) {
	for _, way := range remoteWays {
		t.Run(way.name, func(t *testing.T) {
			state := statePath(t)
			w := newWorld(t, way, &queue.HostConfig{StateFile: state})
			w.admin = w.patientClient()
			test(w, state)
		})
	}
}

func (w *world) patientClient() *queue.Client {
	return dial(w.T, w.addr, &queue.ClientConfig{Reconnect: Patience, Name: "patient"})
}

// startAgain starts a host at the address of the last, once prepare has seen it.
func (w *world) startAgain(state string, prepare func(*queue.Client)) {
	host := Must(queue.NewHost(openDomain(w), &queue.HostConfig{StateFile: state}))
	w.Cleanup(func() { _ = host.Close() })
	if prepare != nil {
		prepare(host.NewClient())
	}
	Must(host.Listen(w.addr))
	w.host = host
}

func (w *world) restart(state string) {
	NoError(w, w.host.Close())
	w.startAgain(state, nil)
}

func TestCallsWaitThroughARestart(t *testing.T) {
	onRestarts(t, func(w *world, state string) {
		empty := w.create("empty", &queue.Config{Tokens: queue.Tokens{Put: "p", Get: "g", Manage: "m"}})
		full := w.create("full", &queue.Config{MaxItems: 1})
		w.put(full, "a")
		var item queue.Item
		get := Go(func() (err error) {
			item, err = empty.Get(w.ctx)
			return err
		})
		put, room := Must(full.PutAsync(queue.Entry{Data: Pattern(1, long)})), full.NotFull(text("x"))
		w.awaitWaiting(empty, 0, 1)
		w.awaitWaiting(full, 1, 0)

		NoError(w, w.host.Close())
		ErrorIs(w, empty.Put(Briefly(w), text("not sent")), context.DeadlineExceeded)
		created := Go(func() error { return failure(w.admin.Create(w.ctx, "new", nil)) })
		w.startAgain(state, nil)
		NoError(w, Await(w, created))
		w.put(empty, "b")
		NoError(w, Await(w, get))
		Equal(w, "the item", string(item.Data), "b")
		Equal(w, "its holder", w.status(empty).Holders[0].Name, "patient")
		Equal(w, "NotFull has come early", happened(room), false)
		w.consume(full, "a")
		NoError(w, Await(w, put))
		NoError(w, w.getPattern(full, 1, long).Ack(w.ctx))
		Await(w, room)
		Equal(w, "the handles", len(Must(w.admin.Alive(w.ctx))), 3)
	})
}

// A new host numbers its holds and pools from the start, so an old number would name another item.
func TestWhatAnOldConnectionHeldNeverReachesANewOne(t *testing.T) {
	onRestarts(t, func(w *world, state string) {
		q := w.create("q", nil)
		NoError(w, q.PutBytes(w.ctx, Pattern(1, long)))
		old, buffer := w.getPattern(q, 1, long), w.filled(q, 2, long)
		w.restart(state)
		again, fresh := w.getPattern(q, 1, long), w.filled(q, 3, long)
		Equal(w, "the deliveries", again.Deliveries, 2)

		Equal(w, "the old item is intact", bytes.Equal(old.Data, Pattern(1, long)), true)
		n, err := q.PutBatch(w.ctx, []queue.Entry{text("a"), {Buffer: buffer}})
		Equal(w, "the entries before the old buffer", n, 1)
		for _, err := range []error{
			err, old.Extend(w.ctx), old.Forward(w.ctx, q, nil), old.Replace(w.ctx, q, queue.Entry{Buffer: fresh}),
			again.Replace(w.ctx, q, queue.Entry{Buffer: buffer}), buffer.Release(), queue.AckBatch(w.ctx, []queue.Item{old, again}),
		} {
			ErrorIs(w, err, queue.ErrHostLost)
		}
		NoError(w, fresh.Release())
		w.consume(q, "a")
		w.awaitClean(q)
	})
}

func TestAHandleNeverReconnectsToAnotherQueue(t *testing.T) {
	onRestarts(t, func(w *world, state string) {
		guarded := &queue.Config{Tokens: queue.Tokens{Manage: "m"}}
		kept, handles := w.create("kept", nil), []*queue.Queue{w.create("gone", nil), w.create("replaced", nil), w.create("guarded", guarded)}
		NoError(w, w.host.Close())
		put := Go(func() error { return handles[1].Put(w.ctx, text("x")) })
		w.startAgain(state, func(c *queue.Client) {
			for _, name := range []string{"gone", "replaced"} {
				NoError(w, Must(c.Attach(w.ctx, name)).Destroy(w.ctx))
			}
			NoError(w, Must(c.Attach(w.ctx, "guarded", "m")).Destroy(w.ctx))
			NoError(w, errors.Join(failure(c.Create(w.ctx, "replaced", nil)), failure(c.Create(w.ctx, "guarded", nil)), c.Close()))
		})
		ErrorIs(w, Await(w, put), queue.ErrDestroyed)
		for _, q := range handles {
			Await(w, q.Done())
			ErrorIs(w, q.Err(), queue.ErrDestroyed)
		}
		w.put(kept, "a")
		s := w.status(Must(w.admin.Attach(w.ctx, "replaced")))
		Equal(w, "the puts and clients of the new queue", [2]int{int(s.Puts), s.Clients}, [2]int{0, 1})
	})
}

func TestAClientStopsReconnectingWhenItsTimeIsUpOrItIsClosed(t *testing.T) {
	onRestarts(t, func(w *world, _ string) {
		q := w.create("q", nil)
		var log strings.Builder
		brief := dial(w.T, w.addr, &queue.ClientConfig{Reconnect: 30 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		impatient := Must(brief.Attach(w.ctx, "q"))
		waiting := Go(func() error { return failure(q.Get(w.ctx)) })
		NoError(w, w.host.Close())
		err := failure(impatient.Get(w.ctx))
		ErrorIs(w, err, queue.ErrHostLost)
		ErrorSays(w, err, "has not come back within 30ms")
		Await(w, brief.Done())
		ErrorSays(w, errors.New(log.String()), "the host has stopped")

		NoError(w, w.admin.Err())
		NoError(w, w.admin.Close())
		ErrorIs(w, Await(w, waiting), net.ErrClosed)
	})
}

func TestEachPutGoesInOnceThroughAnyNumberOfRestarts(t *testing.T) {
	onRestarts(t, func(w *world, state string) {
		q, consumer := w.create("q", &queue.Config{MaxItems: 8}), Must(w.patientClient().Attach(w.ctx, "q"))
		payload := func(n int) []byte { return Pattern(uint64(n), []int{8, 8, 20_000}[n%3]) }
		finish, put := make(chan struct{}), 0
		produced := Go(func() (err error) {
			for ; err == nil && !happened(finish); put++ {
				err = q.Put(w.ctx, queue.Entry{Header: []byte(strconv.Itoa(put)), Data: payload(put)})
			}
			return errors.Join(err, q.CloseWrite(w.ctx))
		})
		next := 0
		consumed := Go(func() error {
			for {
				item, err := consumer.Get(w.ctx)
				if err != nil {
					return err
				}
				n := Must(strconv.Atoi(string(item.Header)))
				if n > next || n < next && (n != next-1 || item.Deliveries == 1) || !bytes.Equal(item.Data, payload(n)) {
					return errors.New("item " + string(item.Header) + " is out of place or damaged")
				}
				next = n + 1
				if err := item.Ack(w.ctx); err != nil && (!errors.Is(err, queue.ErrHostLost) || errors.Is(err, queue.ErrOutcomeUnknown)) {
					return err
				}
			}
		})
		for range Rounds(20) {
			acks := w.status(q).Acks
			Eventually(w, "items flow again", func() bool { return w.status(q).Acks > acks+3 })
			w.restart(state)
		}
		close(finish)
		NoError(w, Await(w, produced))
		ErrorIs(w, Await(w, consumed), io.EOF)
		Equal(w, "the items consumed, and those that the host counts", [2]int{next, int(w.status(q).Puts)}, [2]int{put, put})
	})
}

func TestAPutThatACrashCutsOffIsNotRepeated(t *testing.T) {
	withHostProcess(t, func(w *world, host *Process) {
		var log strings.Builder
		w.admin = dial(w.T, w.addr, &queue.ClientConfig{Reconnect: Patience, Logger: slog.New(slog.NewTextHandler(&log, nil))})
		q := w.create("q", &queue.Config{MaxItems: 1})
		w.put(q, "a")
		put := Go(func() error { return q.Put(w.ctx, text("b")) })
		w.awaitWaiting(q, 1, 0)
		host.Kill()
		ErrorIs(w, Await(w, put), queue.ErrOutcomeUnknown)
		Start(w, "host", w.addr).Expect(w.addr)
		w.create("q", nil)
		ErrorIs(w, q.Err(), queue.ErrDestroyed)
		NoError(w, w.admin.Close())
		ErrorSays(w, errors.New(log.String()), "WARN", "if it has crashed", "connected again")
	})
}
