package conformance

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func TestAPollSetReportsWhatIsReadyInTurn(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const members, counterID = 1000, 5000
		c, s := w.pair(nil)
		set, counter := s.domain.NewPollSet(), s.domain.NewCounter()
		var queues []*weft.CQ
		for id := range uint64(members) {
			q := Must(s.domain.NewCQ(1))
			NoError(w, errors.Join(set.Add(q, id), s.PostRecv(tag(id), nil, weft.Notify{CQ: q})))
			queues = append(queues, q)
		}
		NoError(w, errors.Join(set.Add(counter, counterID), s.PostRecv(tag(counterID), nil, weft.Notify{Counter: counter})))
		next := func(room int, want string) {
			w.Helper()
			out := make([]uint64, room)
			Equal(w, "the members reported", fmt.Sprint(out[:Must(set.Wait(w.ctx, out))]), want)
		}
		ErrorIs(w, errorOf(set.Wait(Briefly(w), make([]uint64, 1))), context.DeadlineExceeded)
		sending := Go(func() error { return c.peer.Send(w.ctx, 900, nil) })
		next(8, "[900]")
		NoError(w, Await(w, sending))

		for _, id := range []uint64{7, counterID, 300, members} {
			c.send(id, 0)
		}
		s.expect(tag(members), members, 0)
		next(2, "[900 7]")
		next(8, "[5000 300 900 7]")
		next(8, "[300 900 7]") // a queue stays ready, and a counter does not
		queues[900].Poll(make([]weft.Completion, 1))
		set.Remove(queues[300])
		next(8, "[7]")

		failing := weft.Notify{Counter: counter}
		NoError(w, s.PostRecv(tag(counterID), nil, failing))
		s.Cancel(failing)
		sent := s.domain.NewCounter()
		NoError(w, s.peer.PostSend(0, nil, weft.Notify{CQ: queues[900], Counter: sent}))
		NoError(w, sent.Wait(w.ctx, 1))
		next(8, "[7 5000 900]")
	})
}

func TestTheMembersOfAPollSet(t *testing.T) {
	w := newWorld(t, transports[0])
	d, other := w.open(nil, nil).domain, w.open(nil, nil).domain
	first, second, q := d.NewPollSet(), d.NewPollSet(), Must(d.NewCQ(1))
	NoError(t, first.Add(q, 1))
	ErrorSays(t, second.Add(q, 1), "in a PollSet already")
	ErrorSays(t, first.Add(other.NewCounter(), 1), "another Domain")
	ErrorSays(t, errorOf(first.Wait(w.ctx, nil)), "room")

	waiting := Go(func() error { return errorOf(first.Wait(w.ctx, make([]uint64, 1))) })
	NoError(t, errors.Join(first.Close(), first.Close()))
	ErrorIs(t, Await(t, waiting), net.ErrClosed)
	ErrorIs(t, first.Add(d.NewCounter(), 2), net.ErrClosed)

	// What was ready before it joined is reported too.
	e := Must(d.NewEndpoint(nil))
	NoError(t, errors.Join(e.PostRecv(weft.Any(), nil, weft.Notify{CQ: q}), e.Close(), second.Add(q, 3)))
	out := make([]uint64, 2)
	Equal(t, "the members reported", fmt.Sprint(out[:second.Poll(out)]), "[3]")
	second.Remove(q)
	waiting = Go(func() error { return errorOf(second.Wait(w.ctx, out)) })
	NoError(t, d.Close())
	ErrorIs(t, Await(t, waiting), net.ErrClosed)
}
