package stream_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/stream"
)

func TestStatsCountEveryKindOfReadAndWrite(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		for _, size := range []int{1, parting} {
			w.write(c, Pattern(1, size))
			w.expect(s, Pattern(1, size))
		}
		Must(c.Reserve(10))
		NoError(w, c.Commit(2))
		Must(s.Borrow())
		NoError(w, s.Release(1))
		Equal(w, "the writer", c.Stats(), stream.Stats{BytesWritten: parting + 3, Open: 1, WriteStalls: c.Stats().WriteStalls})
		Equal(w, "the reader", s.Stats(), stream.Stats{BytesRead: parting + 2, Open: 1, Unread: 1})
		NoError(w, s.Close())
		Equal(w, "the reader after Close", s.Stats(), stream.Stats{BytesRead: parting + 2})
	})
}

func TestStatsShowAReaderThatDoesNotRead(t *testing.T) {
	tooMuch := make([]byte, endless)
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		Equal(w, "an idle connection", s.Stats(), stream.Stats{Open: 1})
		written := Go(func() error { return errorOf(c.Write(tooMuch)) })
		Eventually(w, "both ends show it", func() bool { return c.Stats().Full == 1 && s.Stats().Unread == 1 })
		Equal(w, "the write has stalled, and counts so far", c.Stats().WriteStalls > 0 && c.Stats().BytesWritten > 0, true)
		NoError(w, s.Abort())
		ErrorIs(w, Await(w, written), weft.ErrPeerLost)
		Equal(w, "full streams", c.Stats().Full, 0)
	})
}

// Stats polls the link, which on a socket uses up the event that a Poller waits for.
func TestStatsHideNothingFromAPoller(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair()
		p, out := stream.NewPoller[int](), make([]stream.Ready[int], 1)
		NoError(w, p.Add(s, 0))
		for i := range 20 {
			_, reported := Asleep(w, func(ctx context.Context) error { return errorOf(p.Wait(ctx, out)) })
			w.write(c, []byte{byte(i)})
			for s.Stats().Unread == 0 && w.ctx.Err() == nil {
				continue
			}
			NoError(w, Await(w, reported))
			w.expect(s, []byte{byte(i)})
		}
	})
}

func TestStatsLeaveAnIdleTCPStreamIdle(t *testing.T) {
	const streams = 70 // so that a buffer for each end is well over the limit, even if the pool has spare ones
	w := worlds(t, "tcp IPv4")[0]
	l := w.listen(nil)
	var conns []*stream.Conn
	for range streams {
		conns = append(conns, w.dial(l, nil), w.own(l.AcceptConn()))
	}
	before := heapKiB()
	for _, c := range conns {
		Equal(t, "an idle connection", c.Stats(), stream.Stats{Open: 1})
	}
	Equal(t, "they have kept no buffer", heapKiB()-before < 1500, true)

	w.write(conns[0], []byte("late"))
	Eventually(t, "what comes later shows", func() bool { return conns[1].Stats().Unread == 1 })
	w.expect(conns[1], []byte("late"))
}

func TestAListenerListsItsConnectionsAndKeepsTheirTotals(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		l := w.listen(nil)
		first, second, third := w.dial(l, nil), w.dial(l, nil), w.dial(l, nil)
		Eventually(w, "all wait for Accept", func() bool { return l.Stats() == stream.Stats{Backlog: 3} })
		kept, closed := w.own(l.AcceptConn()), w.own(l.AcceptConn())
		dropped := Must(l.AcceptConn())
		Equal(w, "the list", slices.Equal(l.Conns(), []*stream.Conn{kept, closed, dropped}), true)
		w.write(kept, make([]byte, 1))
		w.write(closed, make([]byte, 20))
		w.write(dropped, make([]byte, 300))

		NoError(w, errors.Join(closed.Close(), closed.Close(), l.Close()))
		var ends []<-chan error
		for _, c := range []*stream.Conn{first, second, third} {
			ends = append(ends, Go(func() error { return errorOf(io.ReadAll(c)) }))
		}
		NoError(w, collectUntil(w, func() error {
			Eventually(w, "two have ended", func() bool { return len(ends[0])+len(ends[1])+len(ends[2]) == 2 })
			return nil
		}))
		Equal(w, "the list", slices.Equal(l.Conns(), []*stream.Conn{kept}), true)
		s := l.Stats()
		Equal(w, "accepted, open and written", fmt.Sprint(s.Accepted, s.Open, s.BytesWritten), "3 1 321")
	})
}
