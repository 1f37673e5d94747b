package conformance

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// mixedBatch has runs of short messages, and both sides of each length at which a batch is written in another way.
func mixedBatch(count int) []weft.Outgoing {
	lengths := []int{8, 40, 41, 0, 64, 64, 65, 1, 104, 105, 39, 63, 512, 513, 41, 41, 41, weft.EagerSize, 8, weft.EagerSize + 1, 8, 8, 40}
	batch := make([]weft.Outgoing, count)
	for i := range batch {
		batch[i] = outgoing(uint64(i), lengths[i%len(lengths)])
		batch[i].Sync = i%101 == 100
	}
	return batch
}

// shortBatch has only messages that a ring writes and reads several at a time.
func shortBatch(count int) []weft.Outgoing {
	batch := make([]weft.Outgoing, count)
	for i := range batch {
		batch[i] = outgoing(uint64(i), i*7%65)
	}
	return batch
}

// sendBatch posts all of a batch through a CQ of this depth, and checks that each message completes once.
func (e *end) sendBatch(batch []weft.Outgoing, depth int) error {
	const firstID = 1000
	cq, out, ended := Must(e.domain.NewCQ(depth)), make([]weft.Completion, depth), make([]bool, len(batch))
	for posted, completed := 0, 0; completed < len(batch); {
		n, err := e.peer.PostBatch(batch[posted:], weft.Notify{CQ: cq, ID: firstID + uint64(posted)})
		if posted += n; !errors.Is(err, when(posted < len(batch), weft.ErrFull, nil)) {
			return fmt.Errorf("after %d of %d messages: %w", posted, len(batch), err)
		}
		if n, err = cq.Wait(e.w.ctx, out); err != nil {
			return err
		}
		for _, c := range out[:n] {
			i := c.ID - firstID
			m := weft.Message{From: e.peer, Tag: batch[i].Tag, Len: len(batch[i].Buf), Data: batch[i].Data}
			if ended[i] || c != (weft.Completion{ID: c.ID, Message: m}) {
				return fmt.Errorf("message %d has the completion %+v; it had one before: %t", i, c, ended[i])
			}
			ended[i] = true
		}
		completed += n
	}
	return nil
}

// recvMany receives count messages through a CQ of this depth, with a new buffer whenever a receive has ended. It checks each
// receive's offsets and end, and then gives every message to check, when nothing can overwrite it any more.
func (e *end) recvMany(count, depth int, check func(weft.Message, []byte)) {
	const minFree, size = weft.EagerSize + 1, 60 << 10
	w, n, out := e.w, weft.Notify{CQ: Must(e.domain.NewCQ(depth))}, make([]weft.Completion, depth)
	for ; count > 0; n.ID++ {
		buf, offset := make([]byte, when(depth == 1, minFree, size)), 0
		NoError(w, e.PostRecvMany(weft.Any(), weft.Incoming{Buf: buf}, minFree, n))
		var got []weft.Completion
		for more := true; more && count > 0; {
			for _, c := range out[:Must(n.CQ.Wait(w.ctx, out))] {
				NoError(w, c.Err)
				Equal(w, "the receive had more", more, true)
				more = len(buf)-offset-c.Len >= minFree && depth > 1
				Equal(w, "the completion", c, weft.Completion{ID: n.ID, Message: c.Message, Offset: offset, More: more})
				got, offset, count = append(got, c), offset+c.Len, count-1
			}
		}
		if got[len(got)-1].More {
			Equal(w, "cancelled", e.Cancel(n), 1)
			Equal(w, "the last completion has More", w.nextCompletion(n.CQ).More, false)
		}
		for _, c := range got {
			check(c.Message, buf[c.Offset:])
		}
	}
	for i := range depth + 1 { // all entries are free
		ErrorIs(w, e.PostRecv(tag(1<<63), nil, n), when(i == depth, weft.ErrFull, nil))
	}
	e.Cancel(n)
}

func TestBatchesArriveInOrderByEveryReceive(t *testing.T) {
	type receiver func(s *end, count int, check func(weft.Message, []byte))
	receivers := map[string]receiver{
		"Recv": func(s *end, count int, check func(weft.Message, []byte)) {
			for buf := make([]byte, weft.EagerSize+1); count > 0; count-- {
				check(Must(s.Recv(s.w.ctx, weft.Any(), buf)), buf)
			}
		},
		"PostRecv": func(s *end, count int, check func(weft.Message, []byte)) {
			var bufs [32][weft.EagerSize + 1]byte
			for cq := Must(s.domain.NewCQ(len(bufs))); count > 0; count -= len(bufs) {
				got := make([]weft.Message, min(count, len(bufs)))
				for i := range got {
					NoError(s.w, s.PostRecv(weft.Any(), bufs[i][:], weft.Notify{CQ: cq, ID: uint64(i)}))
				}
				for range got {
					c := s.w.nextCompletion(cq)
					got[c.ID] = c.Message
				}
				for i, m := range got {
					check(m, bufs[i][:])
				}
			}
		},
	}
	for _, depth := range []int{1, 2, 3, 4, 300} {
		receivers[fmt.Sprint("PostRecvMany, depth ", depth)] = func(s *end, count int, check func(weft.Message, []byte)) { s.recvMany(count, depth, check) }
	}
	onEveryTransport(t, func(w *world) {
		for name, receive := range receivers {
			w.Run(name, func(t *testing.T) {
				w := newWorld(t, w.way)
				for i, batch := range [][]weft.Outgoing{shortBatch(when(InGuest(), 200, 2000)), mixedBatch(when(InGuest(), 110, 500))} {
					for _, depth := range []int{7, len(batch)} {
						c, s := w.pair(&weft.EndpointConfig{PeerBudget: when(i == 0 && depth == 7, 64<<10, 0)})
						sent, next := Go(func() error { return c.sendBatch(batch, depth) }), uint64(0)
						receive(s, len(batch), func(m weft.Message, buf []byte) {
							w.checkOutgoing(m, buf, next, len(batch[next].Buf))
							next++
						})
						NoError(w, Await(w, sent))
						out, in := c.Stats(), s.Stats()
						Equal(w, "counted", [3]uint64{out.MessagesSent, in.MessagesReceived, in.BytesReceived}, [3]uint64{next, next, out.BytesSent})
					}
				}
			})
		}
	})
}

func TestOneBufferTakesTheMessagesOfSeveralPeers(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, depth := range []int{2, 64} {
			s, batch := w.server(nil, nil), mixedBatch(when(InGuest(), 50, 400))
			var senders []<-chan error
			for range 3 {
				c := s.join(nil)
				senders = append(senders, Go(func() error { return c.sendBatch(batch, 50) }))
			}
			next := map[*weft.Peer]uint64{}
			s.recvMany(len(senders)*len(batch), depth, func(m weft.Message, buf []byte) {
				w.checkOutgoing(m, buf, next[m.From], len(batch[next[m.From]].Buf))
				next[m.From]++
			})
			for _, sent := range senders {
				NoError(w, Await(w, sent))
			}
		}
	})
}

func TestABatchStopsAtItsFirstError(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{MaxMessage: 50})
		c := w.open(nil, &weft.EndpointConfig{MaxPending: 4}) // a short send may count too, until its socket has taken it
		c.peer = Must(c.Dial(w.ctx, s.addr))
		ok, sync := outgoing(1, 8), weft.Outgoing{Tag: 1, Buf: Pattern(1, 8), Sync: true}
		for _, test := range []struct {
			batch         []weft.Outgoing
			depth, posted int
			want          error
		}{
			{nil, 1, 0, nil},
			{[]weft.Outgoing{ok, ok, ok, ok}, 3, 3, weft.ErrFull},
			{[]weft.Outgoing{ok, ok, outgoing(2, 51), ok}, 8, 2, weft.ErrOutOfRange},
			{[]weft.Outgoing{sync, sync, sync, sync, sync, ok}, 8, 4, weft.ErrFull},
		} {
			n := weft.Notify{CQ: Must(c.domain.NewCQ(test.depth)), Counter: c.domain.NewCounter()}
			posted, err := c.peer.PostBatch(test.batch, n)
			ErrorIs(w, err, test.want)
			Equal(w, "posted", posted, test.posted)
			for range posted {
				s.expect(weft.Any(), 1, 8)
			}
			NoError(w, n.Counter.Drain(w.ctx))
			succeeded, _ := n.Counter.Count()
			Equal(w, "counted", succeeded, uint64(posted))
			Equal(w, "completions", n.CQ.Poll(make([]weft.Completion, 8)), posted)
			c.send(3, 8)
			s.expect(weft.Any(), 3, 8)
		}
	})
}

func TestABufferThatFaultsFailsOnlyItsMessageOfABatch(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		for _, n := range []int{32, 96, 8 << 10} {
			batch := shortBatch(5)
			batch[2].Buf = flaws[1].make(w, n)
			cq := Must(c.domain.NewCQ(len(batch)))
			Equal(w, "posted", Must(c.peer.PostBatch(batch, weft.Notify{CQ: cq})), len(batch))
			for range batch {
				if got := w.nextCompletion(cq); got.ID == 2 {
					w.faulted("the send", got.Err)
				} else {
					NoError(w, got.Err)
				}
			}
			for _, m := range slices.Delete(batch, 2, 3) {
				s.expect(weft.Any(), m.Tag, len(m.Buf))
			}
		}
	})
}

func TestAMessageThatDoesNotFitEndsAReceiveOfMany(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		n := weft.Notify{CQ: Must(s.domain.NewCQ(8))}
		ErrorIs(w, s.PostRecvMany(weft.Any(), weft.Incoming{}, 0, n), weft.ErrOutOfRange)
		ErrorSays(w, s.PostRecvMany(weft.Any(), weft.Incoming{}, 1, weft.Notify{Counter: s.domain.NewCounter()}), "needs a CQ")
		for _, size := range []int{48, 5000, 100 << 10, 1 << 20} {
			for _, want := range []error{io.ErrShortBuffer, weft.ErrTruncated, nil} { // nil stands for a fault
				truncate := errors.Is(want, weft.ErrTruncated)
				buf := when(want == nil, flaws[1].make(w, size+16), make([]byte, size+15))
				NoError(w, s.PostRecvMany(weft.Any(), weft.Incoming{Buf: buf, Truncate: truncate}, 1, n))
				sent := weft.Notify{Counter: c.domain.NewCounter()}
				Must(c.peer.PostBatch([]weft.Outgoing{outgoing(0, 8), outgoing(1, 8), outgoing(2, size), outgoing(3, 1)}, sent))
				for i := range uint64(2) {
					w.checkOutgoing(w.nextCompletion(n.CQ).Message, buf[8*i:], i, 8)
				}
				last := w.nextCompletion(n.CQ)
				Equal(w, "the end", last, weft.Completion{Message: weft.Message{From: s.peer, Tag: 2, Len: size, Data: ^uint64(2)}, Err: last.Err, Offset: 16})
				if want == nil {
					w.faulted("the receive", last.Err)
				} else {
					ErrorIs(w, last.Err, want)
				}
				if truncate {
					w.same("the start", buf[16:], Pattern(2, size)[:size-1])
				} else if want != nil || size <= weft.EagerSize {
					s.expect(weft.Any(), 2, size)
				}
				s.expect(weft.Any(), 3, 1)
				NoError(w, sent.Counter.Drain(w.ctx))
			}
		}
	})
}

func TestTwoBuffersTakeTurnsThroughAPollSet(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, depth := range []int{2, 3, 4, 5, 64} {
			c, s := w.pair(nil)
			batch := shortBatch(when(InGuest(), 100, 1000))
			cq, counter, set := Must(s.domain.NewCQ(depth)), s.domain.NewCounter(), s.domain.NewPollSet()
			NoError(w, set.Add(cq, 1))
			var bufs [2][500]byte
			idle, out := []uint64{0, 1}, make([]weft.Completion, 3)
			sent := Go(func() error { return c.sendBatch(batch, 100) })
			for next := uint64(0); next < uint64(len(batch)); {
				idle = slices.DeleteFunc(idle, func(id uint64) bool {
					return s.PostRecvMany(weft.Any(), weft.Incoming{Buf: bufs[id][:]}, 64, weft.Notify{CQ: cq, Counter: counter, ID: id}) == nil
				})
				NoError(w, errorOf(set.Wait(w.ctx, make([]uint64, 1))))
				for _, got := range out[:cq.Poll(out)] {
					w.checkOutgoing(got.Message, bufs[got.ID][got.Offset:], next, len(batch[next].Buf))
					if next++; !got.More {
						idle = append(idle, got.ID)
					}
				}
			}
			NoError(w, Await(w, sent))
			succeeded, failed := counter.Count()
			Equal(w, "counted", [2]uint64{succeeded, failed}, [2]uint64{uint64(len(batch)), 0})
		}
	})
}
