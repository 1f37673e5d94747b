package conformance

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// drain receives the messages of a "stream" process until there is an error, and calls after with each.
func (e *end) drain(after func(received uint64)) error {
	e.w.Helper()
	buf := make([]byte, large)
	for i := uint64(0); ; i++ {
		after(i)
		got, err := e.Recv(e.w.ctx, weft.AnyFrom(e.peer), buf)
		if err != nil {
			return err
		}
		e.w.check(got, buf, i, streamSize(i))
	}
}

func TestASenderKilledAtAnyMoment(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		bystander := s.join(nil)
		r := s.receives()
		wildcard := r.post(tag(1<<60), small)
		random := rand.New(rand.NewPCG(3, 4))
		for range when(InGuest(), 10, 25) {
			sender := s.spawn("stream")
			pending := s.post(1, large)
			killed, at := make(chan struct{}), random.Uint64N(15)
			err := s.drain(func(received uint64) {
				if received == at {
					time.AfterFunc(time.Duration(random.IntN(20_000))*time.Microsecond, func() {
						sender.Kill()
						close(killed)
					})
				}
			})
			Await(w, killed)
			for _, err := range []error{err, s.peer.Err(), pending.Counter.Wait(w.ctx, 1), s.peer.Send(w.ctx, 0, nil), s.peer.Flush(w.ctx)} {
				ErrorIs(w, err, weft.ErrPeerLost)
			}
			Equal(w, "messages left", s.Stats().Unmatched, 0)
		}
		bystander.send(1<<60, small)
		r.expect(wildcard, 1<<60, small)
	})
}

func TestAListenerKilledAtAnyMoment(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, addr := w.open(nil, nil), w.address()
		random, buf := rand.New(rand.NewPCG(5, 6)), make([]byte, large)
		for range when(InGuest(), 10, 25) {
			server := Start(w, "serve", addr)
			addr = server.Line() // after the first round, that of the one killed
			_, err := c.Listen(addr)
			ErrorIs(w, err, syscall.EADDRINUSE)

			killed := make(chan struct{})
			time.AfterFunc(time.Duration(random.IntN(1<<random.IntN(16)+1))*time.Microsecond, func() {
				server.Kill()
				close(killed)
			})
			p, err := c.Dial(w.ctx, addr)
			for i := uint64(0); err == nil; i++ {
				var got weft.Message
				if err = p.Send(w.ctx, i, Pattern(i, streamSize(i))); err == nil {
					if got, err = c.Recv(w.ctx, weft.AnyFrom(p), buf); err == nil {
						w.check(got, buf, i, streamSize(i))
					}
				}
			}
			if !errors.Is(err, syscall.ECONNREFUSED) {
				ErrorIs(w, err, weft.ErrPeerLost)
			}
			Await(w, killed)
		}
	})
}

func TestWhatWasSentOutlivesItsSender(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for ending, want := range map[string]error{"close": io.EOF, "flush": weft.ErrPeerLost} {
			s := w.server(nil, nil)
			sender := s.spawn("burst", ending)
			if ending == "flush" {
				sender.Expect("flushed")
				sender.Kill()
			} else {
				sender.Wait()
			}
			Await(w, s.peer.Done())
			for i := range uint64(100) {
				s.expect(weft.AnyFrom(s.peer), i, small)
			}
			_, err := s.Recv(w.ctx, weft.AnyFrom(s.peer), nil)
			ErrorIs(w, err, want)
		}
	})
}

func TestCloseTellsOfMessagesThatADeadPeerNeverTook(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		receiver := s.spawn("idle")
		receiver.Stop()
		s.send(1, small)
		receiver.Kill()
		ErrorIs(w, s.peer.Flush(w.ctx), weft.ErrPeerLost)
		ErrorIs(w, s.peer.Close(), weft.ErrPeerLost)
	})
}

func TestAStoppedSenderIsSlowNotLost(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(&weft.Config{PeerTimeout: shortTimeout(), Linger: 50 * time.Millisecond}, nil)
		other := s.join(nil)
		const size = 32 << 20
		sender := s.spawn("stream", strconv.Itoa(size))
		buf := make([]byte, size)
		next := uint64(0)
		// Stop it again and again, until that has once been in the middle of a message.
		for partWay := false; !partWay; next++ {
			s.awaitUnmatched(1)
			clear(buf)
			done := weft.Notify{Counter: s.domain.NewCounter()}
			NoError(w, s.PostRecv(weft.Any(), buf, done))
			time.Sleep(time.Duration(next%8) * time.Millisecond) // only varies the moment
			sender.Stop()
			if done.Counter.Wait(Briefly(w), 1) == nil || s.Cancel(done) == 0 {
				sender.Continue()
				continue
			}
			partWay = bytes.Equal(buf[:8], Pattern(next, 8))

			other.send(1<<60, small)
			w.check(Must(s.Recv(w.ctx, weft.Any(), buf)), buf, 1<<60, small)
			NoError(w, s.peer.Err())
			sender.Continue()
			w.check(Must(s.Recv(w.ctx, weft.AnyFrom(s.peer), buf)), buf, next, size)
		}

		s.awaitUnmatched(1)
		sender.Stop()
		blocked := Go(func() error { _, err := s.Recv(forever, weft.AnyFrom(s.peer), buf); return err })
		NoError(w, s.peer.Close()) // nothing of this end's was dropped
		ErrorIs(w, Await(w, blocked), net.ErrClosed)
	})
}

func TestAStoppedReceiverBlocksNothingForGood(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		server := Start(w, "serve", w.address())
		addr := server.Line()
		c := w.server(&weft.Config{PeerTimeout: max(time.Second, shortTimeout()), Linger: 50 * time.Millisecond}, nil)
		other := c.join(nil)
		c.peer = Must(c.Dial(w.ctx, addr))
		server.Stop()

		ErrorIs(w, c.peer.Send(Briefly(w), 1, make([]byte, large)), context.DeadlineExceeded)
		var err error
		for err == nil {
			err = c.peer.Send(Briefly(w), 1, make([]byte, 500))
		}
		ErrorIs(w, err, context.DeadlineExceeded)
		stats := c.peer.Stats() // a socket holds more than the first credit
		Equal(w, "the stall shows", when(w.transport == "tcp", stats.BudgetStalls, stats.LinkStalls) > 0, true)
		c.expectNothing(weft.AnyFrom(c.peer))
		_, err = c.Dial(Briefly(w), addr)
		ErrorIs(w, err, context.DeadlineExceeded)
		_, err = c.Dial(forever, addr)
		ErrorIs(w, err, context.DeadlineExceeded)

		other.post(2, large)
		c.expect(weft.Any(), 2, large)
		NoError(w, c.peer.Err())
		ErrorSays(w, c.peer.Close(), "not confirmed")

		server.Continue()
		c.peer = Must(other.Dial(w.ctx, addr))
		c.send(3, small)
		other.expect(weft.Any(), 3, small)
	})
}

func TestAPeerThatBreaksTheProtocolLosesOnlyItsConnection(t *testing.T) {
	offence := func(kind wire.Kind, a, b uint64, payload int) func(*raw) {
		return func(r *raw) { r.write(kind, a, b, make([]byte, payload)) }
	}
	afterOffer := func(then func(*raw)) func(*raw) {
		return func(r *raw) {
			r.offer()
			then(r)
		}
	}
	offences := map[string]func(*raw){
		"unknown kind":        offence(99, 0, 0, 0),
		"long eager":          offence(wire.Eager, 1, 0, weft.EagerSize+1),
		"short offer":         offence(wire.Offer, 1, 8, 0),
		"offer over limit":    offence(wire.Offer, 1, 1<<30+1, 0),
		"negative offer":      offence(wire.Offer, 1, math.MaxUint64, 0),
		"data without offer":  offence(wire.Data, 0, 0, 8),
		"data past the end":   afterOffer(offence(wire.Data, 0, twoPieces-4, 8)),
		"data at huge offset": afterOffer(offence(wire.Data, 0, math.MaxUint64-3, 8)),
		"pull without offer":  offence(wire.Pull, 0, 0, 0),
		"withdraw of nothing": offence(wire.Withdraw, 0, 0, 0),
		"huge credit":         offence(wire.Credit, math.MaxUint64, 0, 0),
		"huge hunger":         offence(wire.Starved, math.MaxUint64, 0, 0),
		"refusal by dialler":  offence(wire.Refuse, 0, 0, 8),
		"beyond its credit": func(r *raw) {
			for range 4 {
				r.write(wire.Eager, 1, 0, make([]byte, weft.EagerSize))
			}
		},
	}
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{MaxMessage: 1 << 30, PeerBudget: 64 << 10})
		honest := s.join(nil)
		for name, offend := range offences {
			offend(s.raw())
			Await(w, s.peer.Done())
			if err := s.peer.Err(); !errors.Is(err, weft.ErrProtocol) {
				w.Errorf("%s: the connection ended with %v", name, err)
			}
			ErrorIs(w, s.peer.Send(w.ctx, 0, nil), weft.ErrPeerLost)
			honest.send(2, small)
			s.expect(tag(2), 2, small)
		}
	})
}

func TestAPeerIsServedWhenAWaitEndsBeforeItsTurn(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		clients := []*end{s.join(nil), s.join(nil)}
		for range 150 {
			for _, c := range clients {
				c.send(1, 0)
			}
			s.expect(weft.Any(), 1, 0)
			for _, c := range clients { // while the server makes no call
				NoError(w, c.peer.Flush(w.ctx))
			}
			s.expect(weft.Any(), 1, 0)
		}
	})
}

func TestASendThatTimesOutOnAFullLinkNeverArrives(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		peer := s.raw()
		peer.write(wire.Credit, 1<<29, 0, nil)
		peer.sync()
		sent := 0
		for buf := make([]byte, 10_000); s.peer.Send(Briefly(w), 1, buf) == nil; {
			sent++
		}
		last := s.post(2, 0)
		for range sent {
			Equal(w, "the tag", peer.await(wire.Eager).A, 1)
		}
		Equal(w, "the tag behind those", peer.await(wire.Eager).A, 2)
		NoError(w, last.Counter.Wait(w.ctx, 1))
	})
}
