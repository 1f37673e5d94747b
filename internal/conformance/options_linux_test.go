package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// outgoing returns a message whose bytes and Data follow from its tag.
func outgoing(tag uint64, n int) weft.Outgoing {
	return weft.Outgoing{Tag: tag, Data: ^tag, Buf: Pattern(tag, n)}
}

// checkOutgoing checks that a message is outgoing(tag, n).
func (w *world) checkOutgoing(got weft.Message, buf []byte, tag uint64, n int) {
	w.Helper()
	w.check(got, buf, tag, n)
	Equal(w, "the Data", got.Data, ^tag)
}

// completionOf posts an operation to a new CQ, and returns the function that waits for its completion.
func (e *end) completionOf(post func(weft.Notify) error) func() weft.Completion {
	e.w.Helper()
	cq := Must(e.domain.NewCQ(1))
	NoError(e.w, post(weft.Notify{CQ: cq}))
	return func() weft.Completion { return e.w.nextCompletion(cq) }
}

func (w *world) nextCompletion(cq *weft.CQ) weft.Completion {
	w.Helper()
	var out [1]weft.Completion
	NoError(w, errorOf(cq.Wait(w.ctx, out[:])))
	return out[0]
}

// postOutgoing posts a send, and returns the function that waits for it and checks its completion.
func (e *end) postOutgoing(m weft.Outgoing) (succeeds func()) {
	e.w.Helper()
	done := e.completionOf(func(n weft.Notify) error { return e.peer.PostSendMessage(m, n) })
	return func() {
		e.w.Helper()
		Equal(e.w, "the send", done(), weft.Completion{Message: weft.Message{From: e.peer, Tag: m.Tag, Len: len(m.Buf), Data: m.Data}})
	}
}

// A receiveCall receives the message that send starts, before or after it has come.
type receiveCall func(s *end, send func(), in weft.Incoming, more [][]byte) (weft.Message, error)

var receiveCalls = map[string]receiveCall{
	"at once": func(s *end, send func(), in weft.Incoming, more [][]byte) (weft.Message, error) {
		send()
		return s.RecvMessage(s.w.ctx, weft.AnyFrom(s.peer), in, more...)
	},
	"waiting": func(s *end, send func(), in weft.Incoming, more [][]byte) (weft.Message, error) {
		send()
		s.awaitUnmatched(1)
		probed, _ := s.Probe(weft.Any())
		got, err := s.RecvMessage(s.w.ctx, weft.Any(), in, more...)
		Equal(s.w, "probed", probed, got)
		return got, err
	},
	"posted before": func(s *end, send func(), in weft.Incoming, more [][]byte) (weft.Message, error) {
		done := s.completionOf(func(n weft.Notify) error { return s.PostRecvMessage(weft.Any(), in, n, more...) })
		clear(more) // the list is the caller's again
		send()
		c := done()
		return c.Message, c.Err
	},
	"posted after": func(s *end, send func(), in weft.Incoming, more [][]byte) (weft.Message, error) {
		send()
		c := s.completionOf(func(n weft.Notify) error { return s.PostRecvMessage(weft.AnyFrom(s.peer), in, n, more...) })()
		return c.Message, c.Err
	},
	"claimed": func(s *end, send func(), in weft.Incoming, more [][]byte) (weft.Message, error) {
		send()
		claim := Must(s.Claim(s.w.ctx, weft.Any()))
		defer claim.Discard()
		return claim.Message, claim.RecvMessage(s.w.ctx, in, more...)
	},
	"claimed and posted": func(s *end, send func(), in weft.Incoming, more [][]byte) (weft.Message, error) {
		send()
		s.awaitUnmatched(1)
		claim, _ := s.TryClaim(weft.Any())
		defer claim.Discard()
		c := s.completionOf(func(n weft.Notify) error { return claim.PostRecvMessage(in, n, more...) })()
		Equal(s.w, "claimed", claim.Message, c.Message)
		return c.Message, c.Err
	},
}

func onEveryReceiveCall(t *testing.T, test func(w *world, c, s *end, receive receiveCall)) {
	onEveryTransport(t, func(w *world) {
		for name, receive := range receiveCalls {
			w.Run(name, func(t *testing.T) {
				w := newWorld(t, w.way)
				c, s := w.pair(nil)
				test(w, c, s, receive)
			})
		}
	})
}

// scattered returns buffers of n bytes in all, some of them empty or tiny. Each has a spare byte behind it.
func scattered(n int) [][]byte {
	var parts [][]byte
	for _, size := range []int{0, 1, 0, 2, n / 3, 0, 1, n / 2, n, 0} {
		size = min(size, n)
		parts, n = append(parts, make([]byte, size, size+1)), n-size
	}
	return parts
}

func TestEveryReceiveScattersAndTruncatesEverySize(t *testing.T) {
	onEveryReceiveCall(t, func(w *world, c, s *end, receive receiveCall) {
		round := 0
		for _, n := range sizes {
			m := outgoing(uint64(n), n)
			for _, room := range when(InGuest() && n > 64<<10, []int{n, n / 2}, []int{n, n + 1, max(n-1, 0), n / 2, 0}) {
				for _, parts := range [][][]byte{{make([]byte, room, room+1)}, scattered(room)} {
					round++
					m.Sync = round%3 == 0
					var succeeds func()
					in := weft.Incoming{Buf: parts[0], Truncate: room != n}
					got, err := receive(s, func() { succeeds = c.postOutgoing(m) }, in, slices.Clone(parts[1:]))
					ErrorIs(w, err, when(room < n, weft.ErrTruncated, nil))
					Equal(w, "the message", got, weft.Message{From: s.peer, Tag: m.Tag, Len: n, Data: m.Data})
					w.same(fmt.Sprintf("%d bytes in %d", n, room), slices.Concat(parts...)[:min(n, room)], m.Buf[:min(n, room)])
					for _, part := range parts {
						Equal(w, "the byte behind a buffer", part[:len(part)+1][len(part)], 0)
					}
					succeeds()
				}
			}
		}
		Equal(w, "unmatched", s.Stats().Unmatched, 0)
	})
}

func TestAScatteredReceiveFailsIfABufferFaultsOrAllAreTooShort(t *testing.T) {
	onEveryReceiveCall(t, func(w *world, c, s *end, receive receiveCall) {
		for _, n := range []int{96, 8 << 10, 100 << 10, 1 << 20} {
			for _, want := range []error{io.ErrShortBuffer, nil} {
				last := when(want == nil, flaws[1].make(w, n), make([]byte, n-1))
				var sent weft.Notify
				_, err := receive(s, func() { sent = c.post(1, n+16) }, weft.Incoming{Buf: make([]byte, 8)}, [][]byte{make([]byte, 8), last})
				if want == nil {
					w.faulted("the receive", err)
				} else {
					ErrorIs(w, err, want)
				}
				if _, stays := s.Probe(weft.Any()); stays {
					s.expect(weft.Any(), 1, n+16)
				}
				NoError(w, sent.Counter.Drain(w.ctx))
				lives(c, s)
			}
		}
	})
}

func TestDataArrivesFromEverySend(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		c, buf := s.join(nil), make([]byte, large)
		for _, n := range sizes {
			m := outgoing(uint64(n), n)
			head := weft.Outgoing{Tag: m.Tag, Data: m.Data, Buf: m.Buf[:n/2]}
			sends := []func() error{
				func() error { return c.peer.SendMessage(w.ctx, m) },
				func() error { return c.peer.SendMessage(w.ctx, head, nil, m.Buf[n/2:]) },
				func() error {
					return c.posted(func(to weft.Notify) error { return c.peer.PostSendMessage(head, to, m.Buf[n/2:]) })
				},
			}
			if n <= weft.EagerSize {
				sends = append(sends, func() error { return w.trySend(c.peer, m) }, func() error { return w.trySend(c.peer, head, m.Buf[n/2:]) })
			}
			for _, send := range sends {
				sent := Go(send)
				w.checkOutgoing(Must(s.Recv(w.ctx, weft.Any(), buf)), buf, m.Tag, n)
				NoError(w, Await(w, sent))
				plain := c.post(1, n)
				Equal(w, "the Data of a plain send", s.expect(weft.Any(), 1, n).Data, 0)
				NoError(w, plain.Counter.Wait(w.ctx, 1))
			}
		}
	})
}

func TestATruncatingReceiveLeavesTheNextMessageToALongerOne(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		for _, n := range sizes[1:] {
			buf := make([]byte, n)
			short := s.completionOf(func(to weft.Notify) error { return s.PostRecvMessage(weft.Any(), weft.Incoming{Truncate: true}, to) })
			long := s.completionOf(func(to weft.Notify) error { return s.PostRecv(weft.Any(), buf, to) })
			first, second := c.postOutgoing(outgoing(1, n)), c.postOutgoing(outgoing(2, n))
			got := short()
			ErrorIs(w, got.Err, weft.ErrTruncated)
			Equal(w, "the truncated message", got.Message, weft.Message{From: s.peer, Tag: 1, Len: n, Data: ^uint64(1)})
			w.checkOutgoing(long().Message, buf, 2, n)
			first()
			second()
		}
	})
}

func TestASyncSendWaitsForItsReceiveAndKeepsItsPlace(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		for _, n := range []int{0, small, weft.EagerSize} {
			var sends [4]weft.Notify // an ordinary one; then three to be received, discarded and cancelled
			for i := range sends {
				m := outgoing(uint64(i), n)
				m.Sync, sends[i].Counter = i > 0, c.domain.NewCounter()
				NoError(w, c.peer.PostSendMessage(m, sends[i]))
			}
			c.send(4, n)
			s.awaitUnmatched(5)
			s.expect(weft.Any(), 0, n)
			received, _ := s.TryClaim(weft.Any())
			discarded, _ := s.TryClaim(weft.Any())
			Equal(w, "the claimed tags", [2]uint64{received.Tag, discarded.Tag}, [2]uint64{1, 2})
			s.send(9, 0) // any answer to the sends would come before this
			c.expect(tag(9), 9, 0)
			for _, send := range sends[1:] {
				succeeded, failed := send.Counter.Count()
				Equal(w, "ended", succeeded+failed, 0)
			}

			Equal(w, "cancelled", c.Cancel(sends[3]), 1)
			buf := make([]byte, n)
			NoError(w, received.Recv(w.ctx, buf))
			w.checkOutgoing(received.Message, buf, 1, n)
			discarded.Discard()
			NoError(w, errors.Join(sends[1].Counter.Wait(w.ctx, 1), sends[2].Counter.Wait(w.ctx, 1)))
			ErrorIs(w, sends[3].Counter.Err(), context.Canceled)
			s.awaitUnmatched(1)
			s.expect(weft.Any(), 4, n)
		}
		ErrorIs(w, c.peer.SendMessage(Briefly(w), weft.Outgoing{Sync: true}), context.DeadlineExceeded)
	})
}

// trySend does nothing but retry while the error is ErrFull.
func (w *world) trySend(p *weft.Peer, m weft.Outgoing, more ...[]byte) error {
	for w.ctx.Err() == nil {
		if err := p.TrySend(m, more...); !errors.Is(err, weft.ErrFull) {
			return err
		}
		runtime.Gosched()
	}
	return w.ctx.Err()
}

func TestTrySendGoesOnByRetryingAlone(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, cfg := range []weft.EndpointConfig{{PeerBudget: 64 << 10}, {Budget: 256 << 10}} {
			c, s := w.pair(&cfg)
			size := func(i uint64) int { return []int{8, 0, 600, weft.EagerSize, 64}[i%5] }
			var next uint64
			Eventually(w, "the sender is held back", func() bool {
				for c.peer.TrySend(outgoing(next, size(next))) == nil {
					next++
				}
				return s.Stats().HeldBack == 1
			})
			total := next + when[uint64](InGuest(), 100, 2000)
			sent := Go(func() (err error) {
				for ; next < total && err == nil; next++ {
					err = w.trySend(c.peer, outgoing(next, size(next)))
				}
				return errors.Join(err, c.peer.Flush(w.ctx), c.peer.Close())
			})
			for i := range total {
				s.expect(weft.Any(), i, size(i))
			}
			NoError(w, Await(w, sent))
			ErrorIs(w, errorOf(s.Recv(w.ctx, weft.AnyFrom(s.peer), nil)), io.EOF)
			ErrorIs(w, c.peer.TrySend(weft.Outgoing{}), net.ErrClosed)
		}
	})
}

// The echo of every message shows that none was lost, though the link was full.
func TestTrySendAndPostBatchFillTheLinkOfAStoppedPeer(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, n := range []int{41, 4096} {
			s := w.server(nil, nil)
			p := s.spawn("echo")
			p.Stop()
			var tried uint64
			err := s.peer.TrySend(outgoing(0, n))
			for ; err == nil; err = s.peer.TrySend(outgoing(tried, n)) {
				tried++
			}
			ErrorIs(w, err, weft.ErrFull)
			batch, done := make([]weft.Outgoing, 600), weft.Notify{Counter: s.domain.NewCounter()}
			for i := range batch {
				batch[i] = outgoing(tried+uint64(i), n)
			}
			Equal(w, "posted", Must(s.peer.PostBatch(batch, done)), len(batch))
			ErrorIs(w, s.peer.TrySend(weft.Outgoing{}), weft.ErrFull)
			p.Continue()
			for i := range tried + uint64(len(batch)) {
				s.expect(weft.Any(), i, n)
			}
			NoError(w, done.Counter.Wait(w.ctx, uint64(len(batch))))
		}
	})
}

func TestTrySendRefusesWhatItCannotSend(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		ErrorIs(w, c.peer.TrySend(weft.Outgoing{Sync: true}), weft.ErrOutOfRange)
		ErrorIs(w, c.peer.TrySend(outgoing(1, weft.EagerSize), []byte{0}), weft.ErrOutOfRange)
		for _, n := range faultSizes[:2] {
			w.faulted("TrySend", c.peer.TrySend(weft.Outgoing{Buf: flaws[1].make(w, n)}))
			w.faulted("TrySend of two buffers", c.peer.TrySend(outgoing(1, 8), flaws[1].make(w, n)))
		}
		lives(c, s)
	})
}

func TestTryClaimFindsAMessageByPollingAlone(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		c.send(1, small)
		c.send(2, small)
		var claim weft.Claim
		Eventually(w, "the message is claimed", func() (ok bool) {
			claim, ok = s.TryClaim(tag(2))
			return ok
		})
		none, ok := s.TryClaim(tag(2))
		Equal(w, "claimed twice", ok, false)
		n, in := weft.Notify{CQ: Must(s.domain.NewCQ(1))}, weft.Incoming{Buf: make([]byte, small)}
		ErrorIs(w, none.PostRecvMessage(in, n), net.ErrClosed)

		NoError(w, claim.PostRecvMessage(weft.Incoming{}, n))
		ErrorIs(w, claim.PostRecvMessage(in, n), weft.ErrFull)
		ErrorIs(w, w.nextCompletion(n.CQ).Err, io.ErrShortBuffer)
		NoError(w, claim.PostRecvMessage(in, n))
		w.check(w.nextCompletion(n.CQ).Message, in.Buf, 2, small)
		ErrorIs(w, claim.PostRecvMessage(in, n), net.ErrClosed)
		s.expect(weft.Any(), 1, small)
	})
}

func TestNoAllocationPerMessageWithOptions(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		w.skipIfTLS()
		s := w.server(nil, nil)
		s.spawn("echo")
		n := weft.Notify{CQ: Must(s.domain.NewCQ(8)), Counter: s.domain.NewCounter()}
		var out [1]weft.Completion
		await := func(completions int) {
			for range completions {
				Must(n.CQ.Wait(w.ctx, out[:]))
				must(out[0].Err)
			}
		}
		for _, size := range []int{8, 4 << 10, 32 << 10, 256 << 10} {
			sent, buf := make([]byte, size), make([]byte, 3*size)
			m, in := weft.Outgoing{Tag: 1, Data: 2, Buf: sent}, weft.Incoming{Buf: buf[:4]}
			batch := []weft.Outgoing{m, m, m}
			exchanges := map[string]func(){
				"Sync and truncated": func() {
					must(s.peer.SendMessage(w.ctx, weft.Outgoing{Buf: sent[:4], Sync: true}, sent[4:]))
					if _, err := s.RecvMessage(w.ctx, weft.Any(), weft.Incoming{Buf: buf[:4], Truncate: true}, buf[4:6]); !errors.Is(err, weft.ErrTruncated) {
						panic(err)
					}
				},
				"posted and scattered": func() {
					must(errors.Join(s.PostRecvMessage(tag(1), in, n, buf[4:]), s.peer.PostSendMessage(m, n, nil)))
					await(2)
				},
				"claimed and posted": func() {
					must(s.peer.SendMessage(w.ctx, m))
					claim, ok := s.TryClaim(tag(1))
					for ; !ok && w.ctx.Err() == nil; claim, ok = s.TryClaim(tag(1)) {
						runtime.Gosched()
					}
					must(claim.PostRecvMessage(in, n, buf[4:]))
					await(1)
				},
				"a batch into one buffer": func() {
					must(s.PostRecvMany(tag(1), weft.Incoming{Buf: buf}, size, n))
					Must(s.peer.PostBatch(batch, n))
					await(6)
				},
			}
			if size <= weft.EagerSize {
				exchanges["tried"] = func() {
					must(w.trySend(s.peer, weft.Outgoing{Buf: sent[:4]}, sent[4:]))
					Must(s.RecvMessage(w.ctx, weft.Any(), in, buf[4:]))
				}
			}
			for way, exchange := range exchanges {
				Equal(w, fmt.Sprintf("allocations, %s, %d bytes", way, size), Allocations(when(InGuest(), 20, 50), exchange), 0)
			}
		}
	})
}
