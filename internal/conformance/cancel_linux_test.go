package conformance

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

func TestCancelEndsAllThatWasPostedWithOneNotify(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		r := s.receives()
		doomed, spared := r.post(weft.Any(), small), r.post(weft.Any(), small)
		NoError(w, s.PostRecv(tag(1), nil, doomed))
		NoError(w, s.peer.PostSend(1, Pattern(1, large), doomed))
		Equal(w, "cancelled by another endpoint", Must(s.domain.NewEndpoint(nil)).Cancel(doomed), 0)
		Equal(w, "cancelled", s.Cancel(doomed), 3)
		Equal(w, "cancelled again", s.Cancel(doomed), 0)
		for range 3 {
			r.next(doomed, context.Canceled)
		}
		c.send(1, small)
		r.expect(spared, 1, small)
		Equal(w, "the cancelled buffer is untouched", bytes.Equal(r.bufs[doomed.ID], make([]byte, small)), true)
		s.send(2, small)
		c.expect(tag(2), 2, small)
		c.awaitUnmatched(0)
	})
}

func TestAnEndedContextStartsNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		ended, cancel := context.WithCancel(w.ctx)
		cancel()
		ErrorIs(w, c.peer.Send(ended, 1, nil), context.Canceled)
		c.send(2, small)
		_, err := s.Recv(ended, weft.Any(), make([]byte, small))
		ErrorIs(w, err, context.Canceled)
		s.expect(weft.Any(), 2, small)
	})
}

func TestACancelledSendIsNeverDelivered(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		ErrorIs(w, c.peer.Send(Briefly(w), 1, Pattern(1, large)), context.DeadlineExceeded)
		claimed := c.post(2, large)
		claim := Must(s.Claim(w.ctx, tag(2)))
		Equal(w, "cancelled", c.Cancel(claimed), 1)
		ErrorIs(w, claim.Recv(w.ctx, make([]byte, large)), weft.ErrWithdrawn)
		c.send(3, small)
		s.expect(weft.Any(), 3, small)
		s.awaitUnmatched(0)
	})
}

func TestAReceiveCancelledPartWayGivesTheMessageBack(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		sender := s.raw()
		r := s.receives()
		n := r.post(weft.Any(), twoPieces)
		sender.offer()
		sender.write(wire.Eager, 2, 0, Pattern(2, small))
		sender.await(wire.Pull)
		sender.piece(0)
		Equal(w, "cancelled", s.Cancel(n), 1)
		r.next(n, context.Canceled)
		sender.await(wire.Pause)

		probed, _ := s.Probe(weft.Any())
		Equal(w, "the oldest message", probed.Tag, 1)
		again := r.post(weft.Any(), twoPieces)
		sender.piece(1) // the rest of the first attempt, still on its way
		r.expectNothing()
		Equal(w, "the cancelled buffer has only the first piece", bytes.Equal(r.bufs[n.ID][piece:], make([]byte, piece)), true)
		sender.await(wire.Pull)
		sender.piece(0)
		sender.piece(1)
		r.expect(again, 1, twoPieces)
		sender.await(wire.Done)
	})
}

func TestMessagesThatOneCancelGivesBackKeepTheirOrder(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		sender, r, cancelled := s.raw(), s.receives(), weft.Notify{Counter: s.domain.NewCounter()}
		for range 3 {
			NoError(w, s.PostRecv(weft.Any(), make([]byte, twoPieces), cancelled))
		}
		last := r.post(weft.Any(), twoPieces)
		sender.offer()
		sender.write(wire.Offer, 2, twoPieces, nil)
		sender.sync()
		Equal(w, "cancelled", s.Cancel(cancelled), 3)
		probed, _ := s.Probe(weft.Any())
		Equal(w, "the message that is left", probed.Tag, 2)
		sender.piece(0)
		sender.piece(1)
		r.expect(last, 1, twoPieces)
	})
}

func TestARealSenderStartsAgain(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		const size = 32 << 20
		for partWay := false; !partWay; {
			sent := c.post(1, size)
			s.awaitUnmatched(1)
			buf := make([]byte, size)
			var err error
			for patience := 10 * time.Microsecond; ; patience *= 2 {
				ctx, cancel := context.WithTimeout(w.ctx, patience)
				_, err = s.Recv(ctx, tag(1), buf)
				cancel()
				if err == nil || w.ctx.Err() != nil {
					break
				}
				partWay = partWay || bytes.Equal(buf[:8], Pattern(1, 8))
				clear(buf)
			}
			NoError(w, errors.Join(err, sent.Counter.Wait(w.ctx, 1)))
			w.check(weft.Message{Tag: 1, Len: size}, buf, 1, size)
		}
	})
}

func TestAReceiveReturnsToItsPlaceWhenItsMessageFails(t *testing.T) {
	for way, fail := range map[string]func(*raw){
		"withdrawn": func(r *raw) { r.write(wire.Withdraw, 0, 0, nil) },
		"died":      (*raw).die,
		"closed":    func(r *raw) { r.link.Shutdown(transport.EndFrames) },
		"garbage":   func(r *raw) { r.write(200, 0, 0, nil) },
		"stalled":   func(*raw) {},
	} {
		t.Run(way, func(t *testing.T) {
			onEveryTransport(t, func(w *world) {
				s := w.server(&weft.Config{PeerTimeout: shortTimeout()}, nil)
				honest := s.join(nil)
				sender := s.raw()
				r := s.receives()
				first, second := r.post(weft.Any(), twoPieces), r.post(weft.Any(), twoPieces)
				sender.offer()
				sender.await(wire.Pull)
				sender.piece(0)
				if fail(sender); way == "stalled" {
					sender.await(wire.Ping)
				} else {
					s.awaitUnmatched(0)
				}
				honest.send(2, small)
				honest.send(3, small)
				r.expect(first, 2, small)
				r.expect(second, 3, small)
			})
		})
	}
}

func TestAStalledMessageKeepsItsTurn(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(&weft.Config{PeerTimeout: shortTimeout()}, nil)
		honest := s.join(nil)
		sender := s.raw()
		sender.offer()
		sender.write(wire.Eager, 2, 0, Pattern(2, small))
		sender.write(wire.Eager, 3, 0, Pattern(3, small))
		s.awaitUnmatched(3)
		honest.send(4, small)

		// Receives too impatient to see the timeout one by one still add up to it.
		buf := make([]byte, twoPieces)
		Eventually(w, "the honest peer gets through", func() bool {
			got, err := s.Recv(Briefly(w), weft.Any(), buf)
			return err == nil && got.Tag == 4
		})
		s.expectNothing(weft.Any()) // the later messages do not overtake
		s.expect(weft.Match{From: s.peer, Tag: 3}, 3, small)

		sender.await(wire.Ping)
		sender.sync()
		r := s.receives()
		first, second := r.post(weft.Any(), twoPieces), r.post(weft.Any(), small)
		r.expect(second, 2, small)
		sender.piece(0)
		sender.piece(1)
		r.expect(first, 1, twoPieces)
		NoError(w, s.peer.Err())
	})
}

func TestASenderThatIsBusyWithAnotherMessageHasNotStalled(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		timeout := max(shortTimeout(), time.Second) // for which this goroutine must never be held up
		s := w.server(&weft.Config{PeerTimeout: timeout}, nil)
		sender, r := s.raw(), s.receives()
		first := r.post(weft.Any(), twoPieces)
		r.post(weft.Any(), twoPieces)
		sender.offer()
		sender.write(wire.Offer, 2, twoPieces, nil)
		sender.piece(0)
		for at, start := uint64(0), time.Now(); at < twoPieces-1 && time.Since(start) < timeout*3/2; at++ {
			sender.write(wire.Data, 1, at, []byte{0})
			sender.sync()
			time.Sleep(time.Millisecond) // only makes the message last
		}
		sender.piece(1)
		r.expect(first, 1, twoPieces)
	})
}

// Senders and receivers with deadlines of microseconds: whatever is cancelled, a send that succeeded is received
// exactly once and whole, and nothing else is but large sends cancelled at the last moment.
func TestManyGoroutinesCancellingAtRandom(t *testing.T) {
	const senders, each, receivers = 4, 400, 4
	size := func(tag uint64) int { return []int{8, 0, 90, 700, 9000, 20_000, 300_000}[tag%7] }
	hurried := func(w *world, random *rand.Rand, f func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(w.ctx, time.Duration(random.IntN(1<<random.IntN(22))+1))
		defer cancel()
		err := f(ctx)
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("unexpected error: %v", err)
		}
		return err
	}
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{PeerBudget: 64 << 10})
		clients := []*end{s.join(nil), s.join(nil)}
		var sent, received [senders * each]atomic.Int32
		var sending, receiving sync.WaitGroup
		var stop atomic.Bool
		for g := range uint64(receivers) {
			receiving.Go(func() {
				random, buf := rand.New(rand.NewPCG(1, g)), make([]byte, 300_000)
				for !stop.Load() {
					_ = hurried(w, random, func(ctx context.Context) error {
						m, err := s.Recv(ctx, weft.Any(), buf)
						if err == nil && (received[m.Tag].Add(1) > 1 || !bytes.Equal(buf[:m.Len], Pattern(m.Tag, size(m.Tag)))) {
							w.Errorf("message %d came twice or damaged", m.Tag)
						}
						return err
					})
				}
			})
		}
		for g := range uint64(senders) {
			sending.Go(func() {
				random := rand.New(rand.NewPCG(2, g))
				for tag := g * each; tag < (g+1)*each; tag++ {
					buf := Pattern(tag, size(tag))
					if hurried(w, random, func(ctx context.Context) error { return clients[g%2].peer.Send(ctx, tag, buf) }) == nil {
						sent[tag].Add(1)
					}
					clear(buf) // it is free, so this must never show
				}
			})
		}
		sending.Wait()
		NoError(w, errors.Join(clients[0].peer.Close(), clients[1].peer.Close()))
		s.awaitUnmatched(0)
		stop.Store(true)
		receiving.Wait()
		for tag := range sent {
			if sent, received := sent[tag].Load(), received[tag].Load(); received < sent || received > sent && size(uint64(tag)) <= weft.EagerSize {
				w.Errorf("message %d was sent %d times and received %d times", tag, sent, received)
			}
		}
		Equal(w, "the budget in use", s.Stats().UnmatchedBytes, 0)
	})
}
