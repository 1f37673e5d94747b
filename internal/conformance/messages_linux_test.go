package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func TestEverySizeBetweenProcesses(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		s.spawn("echo")
		for round := range 3 {
			for i, n := range sizes {
				s.send(uint64(100*round+i), n)
				got := s.expect(weft.Any(), uint64(100*round+i), n)
				Equal(w, "the sender", got.From, s.peer)
			}
		}
	})
}

func TestPostedMessagesMatchInOrderWhicheverComesFirst(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, receivesFirst := range []bool{true, false} {
			c, s := w.pair(nil)
			done := weft.Notify{Counter: s.domain.NewCounter()}
			bufs := make([][]byte, len(sizes))
			postReceives := func() {
				for i, n := range sizes {
					bufs[i] = make([]byte, n)
					NoError(w, s.PostRecv(weft.Any(), bufs[i], done))
				}
			}
			if receivesFirst {
				postReceives()
			}
			for i, n := range sizes {
				c.post(uint64(i), n)
			}
			if !receivesFirst {
				s.awaitUnmatched(len(sizes))
				postReceives()
			}
			NoError(w, done.Counter.Wait(w.ctx, uint64(len(sizes))))
			for i, n := range sizes {
				Equal(w, fmt.Sprintf("receive %d has its message", i), bytes.Equal(bufs[i], Pattern(uint64(i), n)), true)
			}
		}
	})
}

func TestGatherSends(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		for _, n := range sizes {
			whole := Pattern(1, n)
			parts := [][]byte{nil, whole[:n/3], {}, whole[n/3 : n-n/7], whole[n-n/7:], nil}
			sent := Go(func() error { return c.peer.SendBuffers(w.ctx, 1, parts) })
			s.expect(tag(1), 1, n)
			NoError(w, Await(w, sent))

			done := weft.Notify{Counter: c.domain.NewCounter()}
			NoError(w, c.peer.PostSendBuffers(1, parts, done))
			clear(parts) // the list is the caller's again
			s.expect(tag(1), 1, n)
			NoError(w, done.Counter.Wait(w.ctx, 1))
		}
	})
}

func TestMessageBeyond4GiB(t *testing.T) {
	beyondFourGiB(t)
	var memory syscall.Sysinfo_t
	NoError(t, syscall.Sysinfo(&memory))
	Need(t, uint64(memory.Totalram)*uint64(memory.Unit) > 7<<30, "8 GiB of memory") //nolint:unconvert // not on every architecture
	part := Pattern(1, 64<<20+1)                                                    // an odd length, so that an offset cut to 32 bits lands on other bytes
	const parts = 65
	buf := make([]byte, parts*len(part))
	defer debug.FreeOSMemory()
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		clear(buf)
		sent := Go(func() error { return c.peer.SendBuffers(w.ctx, 1, slices.Repeat([][]byte{part}, parts)) })
		Equal(w, "the length", Must(s.Recv(w.ctx, tag(1), buf)).Len, len(buf))
		NoError(w, Await(w, sent))
		for got := range slices.Chunk(buf, len(part)) {
			Equal(w, "a part is right", bytes.Equal(got, part), true)
		}
	})
}

func TestSourcesTagsAndMasks(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		a, fromA := s.join(nil), s.peer
		b, fromB := s.join(nil), s.peer
		a.send(0x11, 1)
		a.send(0x22, 2)
		a.send(0, 3)
		s.awaitUnmatched(3)
		b.send(0x11, 4)
		b.send(0x23, 5)

		Equal(w, "the sender", s.expect(weft.Match{From: fromB, Tag: 0x11}, 0x11, 4).From, fromB)
		s.expect(weft.Match{From: fromB, Tag: 0x2f, Ignore: 0x0f}, 0x23, 5)
		s.expectNothing(weft.AnyFrom(fromB))
		s.expect(weft.Match{}, 0, 3)
		s.expect(weft.Match{Tag: 0x20, Ignore: 0x0f}, 0x22, 2)
		s.expectNothing(tag(0x10))
		Equal(w, "the sender", s.expect(weft.Any(), 0x11, 1).From, fromA)

		_, err := a.Recv(w.ctx, weft.AnyFrom(fromA), nil)
		ErrorSays(w, err, "another Endpoint")
	})
}

// In a busy ping-pong a receive reads the link directly. It must still give way to whatever is older.
func TestABusyReceiveOvertakesNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		posted := s.receives()
		for round := range 200 {
			for range 5 {
				c.send(1, small)
				s.expect(tag(1), 1, small)
			}
			m := []weft.Match{tag(1), weft.Any(), weft.AnyFrom(s.peer)}[round%3]
			older := posted.post(m, small)
			c.send(1, 1)
			c.send(1, 2)
			s.expect(m, 1, 2)
			posted.expect(older, 1, 1)

			c.send(2, 3)
			c.send(1, 4)
			c.send(2, 5)
			s.expect(tag(1), 1, 4)
			s.expect(tag(2), 2, 3)
			s.expect(tag(2), 2, 5)
		}
	})
}

func TestOnlyALargeSendWaitsForItsReceive(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		big := c.post(1, weft.EagerSize+1)
		c.send(2, weft.EagerSize)
		s.expect(tag(2), 2, weft.EagerSize)
		ErrorIs(w, big.Counter.Wait(Briefly(w), 1), context.DeadlineExceeded)
		s.expect(tag(1), 1, weft.EagerSize+1)
		NoError(w, big.Counter.Wait(w.ctx, 1))
	})
}

func TestAHugeMessageHoldsUpNoOther(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		const huge = 128 << 20
		c.post(1, huge)
		c.post(2, 100<<10)
		s.awaitUnmatched(2)
		r := s.receives()
		third := r.post(tag(3), small)
		first, second := r.post(tag(1), huge), r.post(tag(2), 100<<10)
		r.expect(second, 2, 100<<10) // so the huge one is under way
		c.send(3, small)
		r.expect(third, 3, small)
		r.expect(first, 1, huge)
	})
}

func TestAHundredThousandWait(t *testing.T) {
	n := when(InGuest(), 5000, Rounds(100_000))
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		var buf [8]byte
		for i := range uint64(n) {
			NoError(w, c.peer.Send(w.ctx, i, buf[:i%9]))
		}
		for i := uint64(n); i > 0; i-- { // newest first, the worst order for a list
			Equal(w, "the length", Must(s.Recv(w.ctx, tag(i-1), buf[:])).Len, int((i-1)%9))
		}

		cq := Must(s.domain.NewCQ(n))
		for i := range uint64(n) {
			NoError(w, s.PostRecv(tag(i), nil, weft.Notify{CQ: cq, ID: i}))
		}
		var out [1]weft.Completion
		for i := uint64(n); i > 0; i -= 2 {
			Equal(w, "cancelled", s.Cancel(weft.Notify{CQ: cq, ID: i - 2}), 1)
			NoError(w, c.peer.Send(w.ctx, i-1, nil))
			for _, id := range []uint64{i - 2, i - 1} {
				Must(cq.Wait(w.ctx, out[:]))
				Equal(w, "the ID", out[0].ID, id)
			}
		}
	})
}

func TestProbeAndClaim(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		for _, n := range []int{small, large} {
			_, found := s.Probe(weft.Any())
			Equal(w, "found before any send", found, false)
			first, second := c.post(7, n), c.post(7, n-1)
			s.awaitUnmatched(2)
			probed, _ := s.Probe(tag(7))
			Equal(w, "probed", probed, weft.Message{From: s.peer, Tag: 7, Len: n})

			claim := Must(s.Claim(w.ctx, weft.Any()))
			Equal(w, "claimed", claim.Message, probed)
			next := Must(s.Claim(w.ctx, tag(7)))
			s.expectNothing(weft.Any())

			buf := make([]byte, n)
			ErrorIs(w, claim.Recv(w.ctx, buf[:n-1]), io.ErrShortBuffer)
			NoError(w, claim.Recv(w.ctx, buf))
			w.check(claim.Message, buf, 7, n)
			next.Discard()
			NoError(w, errors.Join(first.Counter.Wait(w.ctx, 1), second.Counter.Wait(w.ctx, 1)))

			// A claim that is used up must not reach the message that reuses its memory.
			c.post(8, n)
			s.awaitUnmatched(1)
			claim.Discard()
			next.Discard()
			ErrorIs(w, claim.Recv(w.ctx, buf), net.ErrClosed)
			s.expect(weft.Any(), 8, n)
		}
		weft.Claim{}.Discard()
		ErrorIs(w, weft.Claim{}.Recv(w.ctx, nil), net.ErrClosed)
	})
}

func TestAShortBufferLosesNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, n := range []int{100, large} {
			c, s := w.pair(nil)
			r := s.receives()
			first, second, third := r.post(weft.Any(), 10), r.post(weft.Any(), 10), r.post(weft.Any(), 10)
			c.post(1, n)
			Equal(w, "the needed length", r.next(first, io.ErrShortBuffer).Len, n)
			r.expectNothing()
			c.send(2, 10)
			r.expect(second, 2, 10)

			got, err := s.Recv(w.ctx, weft.Any(), make([]byte, n-1))
			ErrorIs(w, err, io.ErrShortBuffer)
			Equal(w, "the message", got, weft.Message{From: s.peer, Tag: 1, Len: n})
			s.expect(weft.Any(), 1, n)

			roomy := r.post(weft.Any(), n)
			c.post(3, n)
			r.next(third, io.ErrShortBuffer)
			r.expect(roomy, 3, n)
		}
	})
}

func TestTheSenderEnforcesTheLargestMessage(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, limit := range []int{100, 1 << 20} {
			c, s := w.pair(&weft.EndpointConfig{MaxMessage: limit})
			done := weft.Notify{Counter: c.domain.NewCounter()}
			err := c.peer.Send(w.ctx, 1, make([]byte, limit+1))
			ErrorIs(w, err, weft.ErrOutOfRange)
			ErrorSays(w, err, strconv.Itoa(limit))
			ErrorIs(w, c.peer.PostSend(1, make([]byte, limit+1), done), weft.ErrOutOfRange)
			ErrorIs(w, c.peer.SendBuffers(w.ctx, 1, [][]byte{make([]byte, limit), {0}}), weft.ErrOutOfRange)
			c.post(2, limit)
			s.expect(weft.Any(), 2, limit)
		}
	})
}

func TestAProgramThatOnlyComputesStillServes(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, procs := range []string{"1", "2"} {
			addr := Start(w, "compute", w.address(), procs).Line()
			c := w.open(nil, nil)
			c.peer = Must(c.Dial(w.ctx, addr))
			c.send(1, large)
			c.expect(weft.Any(), 2, large)
			NoError(w, c.peer.Close())
		}
	})
}

func TestStats(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		c.send(1, 100)
		big := c.post(2, large)
		s.awaitUnmatched(2)
		Equal(w, "unmatched bytes", s.peer.Stats().UnmatchedBytes, 384+128+384)
		_, err := s.Recv(w.ctx, weft.AnyFrom(s.peer), nil)
		ErrorIs(w, err, io.ErrShortBuffer)
		s.expectNothing(tag(3))
		s.expect(tag(1), 1, 100)
		s.expect(tag(2), 2, large)
		NoError(w, big.Counter.Wait(w.ctx, 1))
		NoError(w, c.peer.Close())
		Await(w, s.peer.Done())

		for _, got := range []weft.Stats{c.Stats(), c.peer.Stats()} {
			Equal(w, "sent", [3]uint64{got.MessagesSent, got.BytesSent, got.Errors}, [3]uint64{2, 100 + large, 0})
			Equal(w, "rang", got.WakeupsSent > 0, c.sharesMemory())
		}
		for i, got := range []weft.Stats{s.peer.Stats(), s.Stats()} { // the wildcard's error is the endpoint's alone
			Equal(w, "received", [3]uint64{got.MessagesReceived, got.BytesReceived, got.Errors}, [3]uint64{2, 100 + large, uint64(1 + i)})
			Equal(w, "waiting", got.Unmatched+got.UnmatchedBytes, 0)
		}
	})
}

func TestNoAllocationPerMessage(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		w.skipIfTLS()
		s := w.server(nil, nil)
		s.spawn("echo")
		n := weft.Notify{CQ: Must(s.domain.NewCQ(2)), Counter: s.domain.NewCounter()}
		var out [1]weft.Completion
		for _, size := range []int{8, 4 << 10, 256 << 10} {
			sent, buf := make([]byte, size), make([]byte, size)
			for way, exchange := range map[string]func(){
				"blocking": func() {
					must(s.peer.Send(w.ctx, 1, sent))
					Must(s.Recv(w.ctx, weft.Any(), buf))
				},
				"posted": func() {
					must(errors.Join(s.PostRecv(tag(1), buf, n), s.peer.PostSend(1, sent, n)))
					Must(n.CQ.Wait(w.ctx, out[:]))
					Must(n.CQ.Wait(w.ctx, out[:]))
				},
				"gathered and claimed": func() {
					must(s.peer.SendBuffers(w.ctx, 1, [][]byte{sent[:4], sent[4:]}))
					must(Must(s.Claim(w.ctx, tag(1))).Recv(w.ctx, buf))
				},
			} {
				Equal(w, fmt.Sprintf("allocations, %s, %d bytes", way, size), allocations(exchange), 0)
			}
		}
	})
}

// This one fails only under -race, and only if a message does not order what came before it.
func TestAMessageOrdersMemoryForTheRaceDetector(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		shared := 0
		play := func(e *end, serves bool) (err error) {
			buf := make([]byte, 100<<10)
			for i := 0; i < 2000 && err == nil; i++ {
				if i%2 == 0 == serves {
					shared++
					err = e.peer.Send(w.ctx, 0, buf[:[]int{8, 8, 8, 8, 300, 5000, len(buf)}[i%7]])
				} else {
					_, err = e.Recv(w.ctx, weft.Any(), buf)
				}
			}
			return err
		}
		other := Go(func() error { return play(c, false) })
		NoError(w, errors.Join(play(s, true), Await(w, other)))
		Equal(w, "turns", shared, 2000)
	})
}
