package conformance

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestAFloodStaysWithinTheBudgetAndArrivesInOrder(t *testing.T) {
	const budget = 1 << 20
	onEveryTransport(t, func(w *world) {
		for _, size := range []int{0, 1000, weft.EagerSize} {
			s := w.server(nil, &weft.EndpointConfig{PeerBudget: budget})
			bystander := s.join(nil)
			flooder := s.spawn("stream", strconv.Itoa(size))
			Eventually(w, "the budget is full", func() bool {
				stats := s.peer.Stats()
				return stats.HeldBack == 1 && stats.UnmatchedBytes > budget-wire.MaxCost
			})
			s.expectNothing(tag(math.MaxUint64))
			full := s.Stats()
			if full.UnmatchedBytes > budget || full.HeldBack != 1 {
				w.Fatalf("with a budget of %d: %+v", budget, full)
			}
			bystander.send(1<<60, small)
			s.expect(tag(1<<60), 1<<60, small)

			for i := range uint64(3 * full.Unmatched) {
				s.expect(weft.Any(), i, size)
			}
			flooder.Kill()
		}
	})
}

// fill posts small sends until one stays pending behind a full budget, and returns how many went before it.
func (e *end) fill(receiver *weft.Peer, n weft.Notify) (sent uint64) {
	e.w.Helper()
	for ; ; sent++ {
		NoError(e.w, e.peer.PostSend(sent, Pattern(sent, 1000), n))
		held := false
		Eventually(e.w, "the send is done or held back", func() bool {
			held = receiver.Stats().HeldBack == 1
			done, _ := n.Counter.Count()
			return held || done > sent
		})
		if held {
			return sent
		}
	}
}

func TestAFullBudgetHoldsBackOnlyMessages(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{PeerBudget: 64 << 10})
		c := w.open(&weft.Config{Linger: time.Second / 4}, &weft.EndpointConfig{MaxPending: 4})
		c.peer = Must(c.Dial(w.ctx, s.addr))
		s.meetNewest()
		pulled, withdrawn := c.post(1<<60, large), c.post(1<<61, large)
		n := weft.Notify{Counter: c.domain.NewCounter()}
		sent := c.fill(s.peer, n)
		Equal(w, "the sender shows it", c.Stats().BudgetStalls > 0, true)

		ErrorIs(w, c.peer.Send(Briefly(w), 0, nil), context.DeadlineExceeded) // it would fit, but must not overtake
		NoError(w, c.peer.PostSend(sent+1, Pattern(sent+1, 1000), n))
		ErrorIs(w, c.peer.PostSend(0, nil, n), weft.ErrFull)

		// Large messages flow, cancels pass, and so does goodbye. The room that this frees is too little for
		// both held sends.
		s.expect(tag(1<<60), 1<<60, large)
		NoError(w, pulled.Counter.Wait(w.ctx, 1))
		Equal(w, "cancelled", c.Cancel(withdrawn), 1)
		Eventually(w, "the offer is gone", func() bool {
			_, found := s.Probe(tag(1 << 61))
			return !found
		})
		ErrorSays(w, c.peer.Close(), "dropped")
		ErrorIs(w, n.Counter.Err(), net.ErrClosed)
		succeeded, _ := n.Counter.Count()
		for i := range succeeded {
			s.expect(weft.Any(), i, 1000)
		}
		_, err := s.Recv(w.ctx, weft.AnyFrom(s.peer), nil)
		ErrorIs(w, err, io.EOF)
	})
}

func TestTheEndpointsBudgetCountsDepartedPeers(t *testing.T) {
	const budget = 512 << 10
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{Budget: budget, PeerBudget: budget})
		resident := s.join(nil)
		var departed int
		for {
			c := s.join(nil)
			from := s.peer
			n := c.post(1, weft.EagerSize)
			Eventually(w, "the message has come or is held back", func() bool { return from.Stats().Unmatched+from.Stats().HeldBack > 0 })
			if from.Stats().HeldBack > 0 {
				break
			}
			NoError(w, errors.Join(n.Counter.Wait(w.ctx, 1), c.domain.Close()))
			Await(w, from.Done())
			departed++
			Equal(w, "within the budget", s.Stats().UnmatchedBytes <= budget, true)
		}
		Equal(w, "more than half of the budget is used", s.Stats().UnmatchedBytes > budget/2, true)

		for range 1000 { // a peer that was there before keeps its own share
			resident.send(2, 1000)
			s.expect(tag(2), 2, 1000)
		}
		for range departed + 1 {
			s.expect(weft.Any(), 1, weft.EagerSize)
		}
		Equal(w, "held back", s.Stats().HeldBack, 0)
	})
}

func TestIdlePeersCannotSitOnTheBudget(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{Budget: 2 << 20})
		c := w.open(nil, nil)
		for range when(InGuest(), 40, 100) { // whose shares are more than the budget
			c.peer = Must(c.Dial(w.ctx, s.addr))
			for range 10 {
				c.send(1, weft.EagerSize)
				s.expect(weft.Any(), 1, weft.EagerSize)
			}
		}
	})
}

// flood has a new peer send until the endpoint's budget holds it back, and returns how many messages that took.
func (e *end) flood() (flooder *end, sent int) {
	flooder = e.join(nil)
	n := weft.Notify{Counter: flooder.domain.NewCounter()}
	sent = int(flooder.fill(e.peer, n))
	Equal(e.w, "cancelled", flooder.Cancel(n), 1)
	Eventually(e.w, "the flooder is no longer held back", func() bool { return e.peer.Stats().HeldBack == 0 })
	return flooder, sent
}

func TestAFlooderLeavesRoomForNewcomers(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for budget, newcomers := range map[int]int{256 << 10: 1, 2 << 20: 4} {
			s := w.server(nil, &weft.EndpointConfig{Budget: budget})
			s.flood()
			for range newcomers {
				s.join(nil).send(1<<60, weft.EagerSize)
				s.expect(tag(1<<60), 1<<60, weft.EagerSize)
			}
		}
	})
}

func TestAHeldSendResumesAfterACancelledOne(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{Budget: 1 << 20})
		c, from := s.join(nil), s.peer
		flooder, flooded := s.flood()
		fromFlooder := s.peer
		for range 3 {
			c.send(1, weft.EagerSize)
		}
		ErrorIs(w, c.peer.Send(Briefly(w), 1, make([]byte, weft.EagerSize)), context.DeadlineExceeded)
		c.send(2, small)
		held := c.post(3, weft.EagerSize)
		Eventually(w, "it is held back", func() bool { return from.Stats().HeldBack == 1 && from.Stats().Unmatched == 4 })
		NoError(w, flooder.peer.Close())
		for i := range uint64(flooded) {
			s.expect(weft.AnyFrom(fromFlooder), i, 1000)
		}
		NoError(w, held.Counter.Wait(w.ctx, 1))
	})
}

func TestAHeldBackSenderSleeps(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(&weft.EndpointConfig{PeerBudget: 64 << 10})
		n := weft.Notify{Counter: c.domain.NewCounter()}
		c.fill(s.peer, n)
		rings := func() uint64 { return c.Stats().WakeupsSent + s.Stats().WakeupsSent }
		before := rings()
		ErrorIs(w, n.Counter.Drain(Briefly(w)), context.DeadlineExceeded)
		if more := rings() - before; more > 4 {
			w.Fatalf("with nothing to say, the two ends woke each other %d times", more)
		}
		c.Cancel(n) // or closing would linger for them
	})
}

// When the first of the queued sends goes, a cheaper one behind it could leave.
func TestEndingQueuedSendsLetsNoneSlipOut(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(&weft.EndpointConfig{PeerBudget: 64 << 10})
		for range 3 {
			c.send(1, weft.EagerSize)
		}
		n := c.post(2, weft.EagerSize)
		NoError(w, errors.Join(c.peer.PostSend(3, nil, n), c.peer.PostSend(4, nil, n)))
		Equal(w, "cancelled", c.Cancel(n), 3)

		stalls := c.Stats().BudgetStalls
		c.send(5, 0)
		blocked := Go(func() error { return c.peer.Send(w.ctx, 6, make([]byte, weft.EagerSize)) })
		Eventually(w, "the send is blocked", func() bool { return c.Stats().BudgetStalls > stalls })
		behind := c.post(7, 0)
		ErrorSays(w, c.peer.Close(), "interrupted 1")
		ErrorIs(w, Await(w, blocked), net.ErrClosed)
		NoError(w, behind.Counter.Wait(w.ctx, 1))
		for _, tag := range []uint64{1, 1, 1, 5, 7} {
			Equal(w, "the tag", Must(s.Recv(w.ctx, weft.Any(), make([]byte, weft.EagerSize))).Tag, tag)
		}
	})
}

// Whatever peers send, cancel and leave, a receiver that goes on receiving gets it all, within the budget.
func TestNoSenderIsHeldBackForGood(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for seed, budget := range []int{256 << 10, 1 << 20, 16 << 20} {
			const peers, each = 6, 1500
			s := w.server(nil, &weft.EndpointConfig{Budget: budget})
			var senders sync.WaitGroup
			for i := range uint64(peers) {
				c := w.open(nil, nil)
				senders.Go(func() {
					random, buf := rand.New(rand.NewPCG(uint64(seed), i)), make([]byte, weft.EagerSize)
					p := Must(c.Dial(w.ctx, s.addr))
					for sent := 0; sent < each && w.ctx.Err() == nil; {
						ctx, cancel := context.WithTimeout(w.ctx, []time.Duration{time.Millisecond, Patience}[random.IntN(2)])
						if p.Send(ctx, 0, buf[:1<<random.IntN(15)]) == nil {
							sent++
						}
						if cancel(); random.IntN(300) == 0 {
							must(p.Close())
							p = Must(c.Dial(w.ctx, s.addr))
						}
					}
				})
			}
			Eventually(w, "a sender is held back", func() bool { return s.Stats().HeldBack > 0 })
			buf := make([]byte, weft.EagerSize)
			for range peers * each {
				Must(s.Recv(w.ctx, weft.Any(), buf))
				Equal(w, "within the budget", s.Stats().UnmatchedBytes <= budget+max(0, peers*64<<10-budget/2), true)
			}
			senders.Wait()
		}
	})
}

func TestANewcomerDoesNotQueueBehindAFlooder(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{Budget: 1 << 20})
		flooder := s.join(nil)
		flood := weft.Notify{Counter: flooder.domain.NewCounter()}
		defer flooder.Cancel(flood)
		flooder.fill(s.peer, flood)
		const late = 1 << 60
		for { // the messages of departed peers use up the reserve
			c := s.join(&weft.Config{Linger: Patience})
			sent := c.post(late, weft.EagerSize)
			Eventually(w, "the message has come or is held back", func() bool { return s.peer.Stats().Unmatched+s.peer.Stats().HeldBack > 0 })
			if s.peer.Stats().HeldBack > 0 {
				s.expect(tag(late), late, weft.EagerSize)
				NoError(w, sent.Counter.Wait(w.ctx, 1))
				return
			}
			NoError(w, c.peer.Close())
			Await(w, s.peer.Done())
		}
	})
}

func TestTheBudgetCountsWhatMessagesKeepOfDepartedPeers(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		peers := when(InGuest(), 10, 100)
		s, c := w.server(nil, nil), w.open(nil, nil)
		for range peers {
			c.peer = Must(c.Dial(w.ctx, s.addr))
			c.send(1, 0)
			NoError(w, c.peer.Close())
		}
		Eventually(w, "all have left", func() bool { return len(s.Peers()) == 0 })
		counted, before := s.Stats().UnmatchedBytes, liveHeap()
		for range peers {
			s.expect(weft.Any(), 1, 0)
		}
		if kept := before - liveHeap(); kept > int64(counted) && !InGuest() { // there the links are still being freed
			w.Fatalf("the messages kept %d bytes, and counted %d", kept, counted)
		}
		Equal(w, "the budget in use", s.Stats().UnmatchedBytes, 0)
	})
}
