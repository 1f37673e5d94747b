package conformance

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func TestACQCannotOverflow(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		cq := Must(c.domain.NewCQ(3))
		out := make([]weft.Completion, 8)
		for round := range 10 {
			NoError(w, c.PostRecv(tag(9), nil, weft.Notify{CQ: cq, ID: 9}))
			NoError(w, c.peer.PostSend(1, Pattern(1, round), weft.Notify{CQ: cq, ID: 1}))
			NoError(w, c.peer.PostSend(2, nil, weft.Notify{CQ: cq, ID: 2}))
			ErrorIs(w, c.peer.PostSend(3, nil, weft.Notify{CQ: cq}), weft.ErrFull)
			ErrorIs(w, c.PostRecv(weft.Any(), nil, weft.Notify{CQ: cq}), weft.ErrFull)
			s.expect(weft.Any(), 1, round)
			s.expect(weft.Any(), 2, 0)
			s.send(9, 0)

			got := 0
			Eventually(w, "all have completed", func() bool {
				got += cq.Poll(out[got:])
				return got == 3
			})
			sends := slices.DeleteFunc(out[:got], func(c weft.Completion) bool { return c.ID == 9 }) // which has no order against them
			Equal(w, "the sends", len(sends), 2)
			Equal(w, "a send's completion", sends[0], weft.Completion{ID: 1, Message: weft.Message{From: c.peer, Tag: 1, Len: round}})
			Equal(w, "the next one's ID", sends[1].ID, 2)
		}
		s.expectNothing(weft.Any()) // what was refused was not sent
		Equal(w, "completions of refused posts", cq.Poll(out), 0)
	})
}

func TestEachCompletionWakesOneOfManyWaiters(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		const waiters = 16
		cq := Must(s.domain.NewCQ(waiters))
		var contexts [waiters]*ParkCounter
		var results [waiters]<-chan error
		var out [waiters][1]weft.Completion
		for i := range waiters {
			NoError(w, s.PostRecv(tag(uint64(i)), nil, weft.Notify{CQ: cq, ID: uint64(i)}))
			contexts[i], results[i] = Asleep(w, func(ctx context.Context) error { return errorOf(cq.Wait(ctx, out[i][:])) })
		}
		for i := range waiters {
			c.send(uint64(i), 0)
			NoError(w, Await(w, results[i]))
			Equal(w, "the completion of the oldest waiter", out[i][0].ID, uint64(i))
		}
		for _, ctx := range contexts { // a waiter that is woken in vain parks again
			Equal(w, "how often a waiter has parked", ctx.Parks(), 1)
		}
	})
}

func TestACounterKeepsFailuresApart(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		counter := s.domain.NewCounter()
		for i := range uint64(4) {
			NoError(w, s.PostRecv(tag(i), make([]byte, 1), weft.Notify{Counter: counter, ID: i}))
		}
		waiting := Go(func() error { return counter.Wait(w.ctx, 4) })
		c.send(0, 1)
		NoError(w, counter.Wait(w.ctx, 1))
		c.send(1, 2)
		ErrorIs(w, Await(w, waiting), io.ErrShortBuffer)
		Equal(w, "cancelled", s.Cancel(weft.Notify{Counter: counter, ID: 2}), 1)
		ErrorIs(w, counter.Wait(w.ctx, 2), io.ErrShortBuffer) // the first failure sticks
		NoError(w, counter.Wait(w.ctx, 1))

		ErrorIs(w, counter.Drain(Briefly(w)), context.DeadlineExceeded)
		c.send(3, 1)
		NoError(w, counter.Drain(w.ctx))
		succeeded, failed := counter.Count()
		Equal(w, "the counts", [2]uint64{succeeded, failed}, [2]uint64{2, 2})
		ErrorIs(w, counter.Err(), io.ErrShortBuffer)
	})
}

func TestClosingACQOrCounterEndsItsOperations(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		r := s.receives()
		n := r.post(weft.Any(), small)
		NoError(w, errors.Join(r.cq.Close(), r.cq.Close()))
		r.next(n, net.ErrClosed)
		_, err := r.cq.Wait(w.ctx, make([]weft.Completion, 1))
		ErrorIs(w, err, net.ErrClosed)
		ErrorIs(w, s.PostRecv(weft.Any(), nil, n), net.ErrClosed)

		sent := c.post(1, large)
		NoError(w, errors.Join(sent.Counter.Close(), sent.Counter.Close()))
		ErrorIs(w, sent.Counter.Wait(w.ctx, 1), net.ErrClosed)
		ErrorIs(w, c.peer.PostSend(1, nil, sent), net.ErrClosed)
		c.send(2, small)
		s.expect(tag(2), 2, small)
		s.awaitUnmatched(0)
	})
}

func TestABadNotifyIsRefused(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		ErrorSays(w, c.peer.PostSend(1, nil, weft.Notify{ID: 1}), "needs a CQ or a Counter")
		ErrorSays(w, c.PostRecv(weft.Any(), nil, weft.Notify{}), "needs a CQ or a Counter")
		ErrorSays(w, c.peer.PostSend(1, nil, weft.Notify{Counter: s.domain.NewCounter()}), "another Domain")
		ErrorSays(w, c.PostRecv(weft.Any(), nil, weft.Notify{CQ: Must(s.domain.NewCQ(1))}), "another Domain")
		s.expectNothing(weft.Any())
	})
}

func TestACounterWakesOnlyTheWaitersThatItSatisfies(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		const waiters = 16
		n := weft.Notify{Counter: s.domain.NewCounter()}
		var contexts [waiters]*ParkCounter
		var results [waiters]<-chan error
		for i := range waiters {
			at := i * 7 % waiters
			NoError(w, s.PostRecv(weft.Any(), nil, n))
			contexts[at], results[at] = Asleep(w, func(ctx context.Context) error { return n.Counter.Wait(ctx, uint64(at+1)) })
		}
		ErrorIs(w, n.Counter.Wait(Briefly(w), 3), context.DeadlineExceeded)
		for i := range waiters {
			c.send(0, 0)
			NoError(w, Await(w, results[i]))
			Equal(w, "how often the waiter has parked", contexts[i].Parks(), 1)
		}
	})
}

func TestANilCQIsAnError(t *testing.T) {
	d := newWorld(t, transports[0]).open(nil, nil).domain
	var cq *weft.CQ
	set := d.NewPollSet()
	for _, member := range []weft.Pollable{nil, cq, (*weft.Counter)(nil)} {
		ErrorSays(t, set.Add(member, 1), "nil CQ or Counter")
		set.Remove(member)
	}
	out := make([]weft.Completion, 1)
	Equal(t, "completions", cq.Poll(out), 0)
	ErrorSays(t, errorOf(cq.Wait(Context(t), out)), "the CQ is nil")
	NoError(t, cq.Close())
}
