package conformance

import (
	"errors"
	"io"
	"net"
	"runtime"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// tryRecv tries until there is a message or an error.
func (e *end) tryRecv(m weft.Match, buf []byte) (weft.Message, error) {
	for e.w.ctx.Err() == nil {
		if message, err := e.TryRecv(m, buf); !errors.Is(err, weft.ErrEmpty) {
			return message, err
		}
		runtime.Gosched()
	}
	return weft.Message{}, e.w.ctx.Err()
}

// expectTried receives outgoing(tag, small).
func (e *end) expectTried(m weft.Match, tag uint64) {
	e.w.Helper()
	buf := make([]byte, small+1)
	got, err := e.tryRecv(m, buf)
	NoError(e.w, err)
	e.w.checkOutgoing(got, buf, tag, small)
}

func TestTryRecvTakesTheMessagesOfManyPeersByRetryingAlone(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{PeerBudget: 64 << 10})
		size := func(i uint64) int { return []int{8, 0, 600, weft.EagerSize, 64}[i%5] }
		total := when[uint64](InGuest(), 50, 1000)
		var senders []<-chan error
		for range 3 {
			c := s.join(nil)
			senders = append(senders, Go(func() (err error) {
				for i := uint64(0); i < total && err == nil; i++ {
					err = c.peer.SendMessage(w.ctx, outgoing(i, size(i)))
				}
				return err
			}))
		}
		next, buf := map[*weft.Peer]uint64{}, make([]byte, weft.EagerSize)
		for range 3 * total {
			got := Must(s.tryRecv(weft.Any(), buf))
			w.checkOutgoing(got, buf, next[got.From], size(next[got.From]))
			next[got.From]++
		}
		for _, sent := range senders {
			NoError(w, Await(w, sent))
		}
		ErrorIs(w, errorOf(s.TryRecv(weft.Any(), buf)), weft.ErrEmpty)
	})
}

// The rounds make the link hot, so that the messages are read straight from it.
func TestTryRecvPassesNoOlderReceiveOrMessage(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		receives := s.receives()
		for round := range 100 {
			m := weft.Match{Tag: 2, Ignore: 1, From: when(round%2 == 0, s.peer, nil)}
			older := receives.post(tag(3), small)
			for _, tag := range []uint64{3, 2, 8, 3, 2} {
				NoError(w, c.peer.SendMessage(w.ctx, outgoing(tag, small)))
			}
			s.expectTried(m, 2)
			receives.expect(older, 3, small)
			s.expectTried(m, 3)
			s.expectTried(weft.Any(), 8)
			s.expectTried(m, 2)
		}
	})
}

func TestTryRecvLeavesWhatItCannotTake(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		NoError(w, c.peer.SendMessage(w.ctx, outgoing(1, small)))
		got, err := s.tryRecv(tag(1), make([]byte, small-1))
		ErrorIs(w, err, io.ErrShortBuffer)
		Equal(w, "the length that is needed", got.Len, small)
		w.faulted("TryRecv", errorOf(s.tryRecv(tag(1), flaws[1].make(w, small))))
		s.expectTried(tag(1), 1)

		c.post(2, large)
		got, err = s.tryRecv(tag(2), make([]byte, large))
		ErrorIs(w, err, weft.ErrOutOfRange)
		Equal(w, "the length of the large message", got.Len, large)
		s.expect(tag(2), 2, large)

		NoError(w, errors.Join(c.peer.SendMessage(w.ctx, outgoing(3, small)), c.peer.Close()))
		s.expectTried(weft.AnyFrom(s.peer), 3)
		ErrorIs(w, errorOf(s.tryRecv(weft.AnyFrom(s.peer), nil)), io.EOF)
		ErrorIs(w, errorOf(s.TryRecv(weft.Any(), nil)), weft.ErrEmpty)
		NoError(w, s.Close())
		ErrorIs(w, errorOf(s.TryRecv(weft.Any(), nil)), net.ErrClosed)
	})
}
