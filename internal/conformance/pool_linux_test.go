package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func init() {
	roles["lend two"] = dialler(func(d *weft.Domain, _ *weft.Endpoint, p *weft.Peer, _ []string) {
		pool := Must(p.NewPool(medium, 2))
		for tag := range uint64(2) {
			buf := Must(pool.Get(forever))
			fillWith(tag, buf)
			must(p.PostSendMessage(weft.Outgoing{Tag: tag, Buf: buf, Lend: true}, weft.Notify{Counter: d.NewCounter()}))
		}
		Hear()
	})
	roles["borrow at limit"] = dialler(borrowAtLimit)
	roles["borrow one"] = dialler(func(_ *weft.Domain, e *weft.Endpoint, _ *weft.Peer, _ []string) {
		Must(Must(e.Claim(forever, weft.Any())).Borrow(forever))
		Hear()
	})
}

func (e *end) newPool(count int) *weft.Pool { return Must(e.peer.NewPool(medium, count)) }

// lendFrom takes a buffer, posts it as a message, and puts it back.
func (e *end) lendFrom(pool *weft.Pool, tag uint64) weft.Notify {
	e.w.Helper()
	buf, n := Must(pool.Get(e.w.ctx)), weft.Notify{Counter: e.domain.NewCounter()}
	fillWith(tag, buf)
	NoError(e.w, e.peer.PostSendMessage(weft.Outgoing{Tag: tag, Buf: buf, Lend: true}, n))
	NoError(e.w, pool.Put(buf))
	return n
}

// borrowed borrows a message, and checks its bytes and whether they lie in a pool.
func (e *end) borrowed(t uint64, n int, inPlace bool) (weft.Claim, []byte) {
	e.w.Helper()
	claim := Must(e.Claim(e.w.ctx, tag(t)))
	got := Must(claim.Borrow(e.w.ctx))
	e.w.check(claim.Message, got, t, n)
	Equal(e.w, "the capacity", cap(got), n)
	Equal(e.w, "whether it is borrowed in place", n > 0 && InMapping(got, regionFile), inPlace)
	return claim, got
}

func (w *world) exhausted(pool *weft.Pool) {
	w.Helper()
	ErrorIs(w, errorOf(pool.Get(Briefly(w))), context.DeadlineExceeded)
}

// lendsTo has one buffer go round twice.
func (e *end) lendsTo(to *end, pool *weft.Pool, inPlace bool) {
	e.w.Helper()
	for tag := range uint64(2) {
		sent := e.lendFrom(pool, tag)
		claim, _ := to.borrowed(tag, medium, inPlace)
		NoError(e.w, sent.Counter.Wait(e.w.ctx, 1))
		claim.Discard()
	}
}

// attachPool answers the next PoolOpen as if it had mapped the pool, and returns its secret.
func (r *raw) attachPool() wire.Secret {
	secret := r.await(wire.PoolOpen).Secret()
	r.send(request(wire.Attach, wire.Request{}, 0, secret[:]))
	r.await(wire.Attached)
	r.send(frame{Header: secret.Header(wire.PoolOpened)})
	return secret
}

func TestALentBufferIsFreeOnlyOnceNobodyUsesIt(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		w.givesBackRegions()
		c, s := w.pair(nil)
		pool := c.newPool(1)
		sent := c.lendFrom(pool, 1)
		w.exhausted(pool)
		claim, _ := s.borrowed(1, medium, s.sharesMemory())
		NoError(w, sent.Counter.Wait(w.ctx, 1))
		ErrorSays(w, errorOf(claim.Borrow(w.ctx)), "borrowed")
		ErrorSays(w, claim.Recv(w.ctx, make([]byte, medium)), "borrowed")
		if s.sharesMemory() {
			w.exhausted(pool)
		}
		claim.Discard()
		claim.Discard()
		ErrorIs(w, errorOf(claim.Borrow(w.ctx)), net.ErrClosed)

		// Each of these ends the loan too, or the next would wait for its buffer.
		c.lendFrom(pool, 2)
		s.expect(tag(2), 2, medium)
		c.lendFrom(pool, 3)
		Must(s.Claim(w.ctx, tag(3))).Discard()
		c.lendFrom(pool, 4)
		ErrorIs(w, errorOf(s.RecvMessage(w.ctx, tag(4), weft.Incoming{Truncate: true})), weft.ErrTruncated)
		sent = c.lendFrom(pool, 5)
		claim = Must(s.Claim(w.ctx, tag(5)))
		Equal(w, "the sends cancelled", c.Cancel(sent), 1)

		buf, n := Must(pool.Get(w.ctx)), weft.Notify{Counter: c.domain.NewCounter()}
		fillWith(6, buf)
		for range 2 {
			NoError(w, c.peer.PostSendMessage(weft.Outgoing{Tag: 6, Buf: buf, Lend: true}, n))
		}
		NoError(w, pool.Put(buf))
		s.expect(tag(6), 6, medium)
		ErrorIs(w, errorOf(claim.Borrow(w.ctx)), weft.ErrWithdrawn)
		w.exhausted(pool)
		s.expect(tag(6), 6, medium)
		Must(pool.Get(w.ctx))
	})
}

func TestWhatFollowsAHeaderIsBorrowed(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		pool := c.newPool(1)
		for _, test := range []struct {
			sent, taken, body int // the header at each end
			inPlace           bool
		}{
			{24, 24, medium, true}, {24, 100, medium, true}, {0, 24, medium, true}, {24, 8, medium, false}, {8 << 10, 8 << 10, medium, false},
			{24, 24 + medium, medium, false}, {24, 24, small, false}, {24, 24, 0, false},
		} {
			header, body := make([]byte, test.sent), Must(pool.Get(w.ctx))[:test.body]
			n := fillWith(1, header, body)
			NoError(w, c.peer.PostSendMessage(weft.Outgoing{Tag: 1, Buf: header, Lend: true}, weft.Notify{Counter: c.domain.NewCounter()}, body))
			NoError(w, pool.Put(body))
			claim, start := Must(s.Claim(w.ctx, tag(1))), make([]byte, test.taken)
			ErrorIs(w, errorOf(claim.Borrow(w.ctx, make([]byte, n+1))), weft.ErrOutOfRange)
			rest := Must(claim.Borrow(w.ctx, start[:3], start[3:]))
			w.check(claim.Message, append(start, rest...), 1, n)
			Equal(w, "whether it is borrowed in place", len(rest) > 0 && InMapping(rest, regionFile), test.inPlace && s.sharesMemory())
			claim.Discard()
		}
	})
}

func TestEveryPoolBufferOfASendIsHeldUntilItEnds(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		pool := c.newPool(2)
		first, second := Must(pool.Get(w.ctx)), Must(pool.Get(w.ctx))
		n := fillWith(1, first, second)
		c.postFrom(1, first, second)
		NoError(w, errors.Join(pool.Put(first), pool.Put(second)))
		w.exhausted(pool)
		s.expect(tag(1), 1, n)
		Must(pool.Get(w.ctx))
		Must(pool.Get(w.ctx))
	})
}

// borrowAtLimit may map 1 GiB for its peers.
func borrowAtLimit(_ *weft.Domain, e *weft.Endpoint, _ *weft.Peer, _ []string) {
	must(unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: 8 << 30, Max: 8 << 30}))
	for Say("limited"); ; {
		claim := Must(e.Claim(forever, weft.Any()))
		bytes := Must(claim.Borrow(forever))
		Say(fmt.Sprint(len(bytes), InMapping(bytes, regionFile)))
	}
}

func TestAPoolThatWouldTakeTooManyAddressesIsNotMapped(t *testing.T) {
	if sys.Race {
		t.Skip("the race detector takes addresses of its own")
	}
	onSharedMemory(t, func(w *world) {
		s := w.server(nil, nil)
		borrower := s.spawn("borrow at limit")
		borrower.Expect("limited")
		for _, bytes := range []int{3 << 29, 1 << 20} {
			s.lendFrom(s.newPool(bytes/medium), 1)
			borrower.Expect(fmt.Sprint(medium, bytes < 1<<30))
		}
	})
}

func TestABufferStaysLentWhileItsMessageIsQueued(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(&weft.EndpointConfig{PeerBudget: 64 << 10})
		pool := Must(c.peer.NewPool(weft.EagerSize, 1))
		NoError(w, pool.Put(Must(pool.Get(w.ctx))))
		for range 8 {
			c.post(0, weft.EagerSize)
		}
		c.Cancel(c.lendFrom(pool, 1))
		c.lendFrom(pool, 2)
		w.exhausted(pool)
		for range 8 {
			s.expect(weft.Any(), 0, weft.EagerSize)
		}
		s.expect(weft.Any(), 2, weft.EagerSize)
		Must(pool.Get(w.ctx))
	})
}

func TestACancelledSendStaysLentUntilTheReceiversLastWord(t *testing.T) {
	onSharedMemory(t, func(w *world) {
		s := w.server(nil, nil)
		peer, pool := s.rawWith(wire.AllFeatures), s.newPool(1)
		w.exhausted(pool) // the peer has not mapped it yet
		secret := peer.attachPool()
		s.Cancel(s.lendFrom(pool, 1))
		Equal(w, "the flags of the Withdraw", peer.await(wire.Withdraw).B, wire.WantsDone)
		w.same("the Offer", peer.lastOffer, offerPayload(wire.Lent, rawPool{secret: secret}.extent(0, medium)))
		peer.write(wire.Done, 0, wire.Borrowed, nil) // it crossed the Withdraw
		peer.sync()
		w.exhausted(pool)
		for range 2 {
			peer.write(wire.Done, 0, 0, nil)
		}
		Must(pool.Get(w.ctx))
		peer.sync()
		w.exhausted(pool)
	})
}

func TestEveryGetThatWaitsIsWoken(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		pool := c.newPool(4)
		ErrorIs(w, errorOf(pool.Get(endedContext())), context.Canceled)
		wait := func(n int) (results []<-chan error) {
			for range n {
				_, result := Asleep(w, func(ctx context.Context) error { return errorOf(pool.Get(ctx)) })
				results = append(results, result)
			}
			return results
		}
		held := [][]byte{Must(pool.Get(w.ctx)), Must(pool.Get(w.ctx))}
		c.lendFrom(pool, 1)
		c.lendFrom(pool, 1)
		waiting := wait(4)
		w.exhausted(pool)
		for _, buf := range held {
			NoError(w, pool.Put(buf))
			s.expect(tag(1), 1, medium)
		}
		for _, result := range waiting {
			NoError(w, Await(w, result))
		}

		for _, ending := range []struct {
			close func() error
			want  error
		}{{func() error { return pool.Close() }, net.ErrClosed}, {s.peer.Close, weft.ErrPeerLost}} {
			waiting = wait(3)
			NoError(w, ending.close())
			for _, result := range waiting {
				ErrorIs(w, Await(w, result), ending.want)
			}
			if next, err := c.peer.NewPool(1, 1); err == nil {
				pool = next
				Must(pool.Get(w.ctx))
			} else {
				ErrorIs(w, err, weft.ErrPeerLost)
			}
		}
	})
}

func TestManyGoroutinesShareAFewBuffers(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const size, goroutines = 20 << 10, 6
		c, s := w.pair(nil)
		pool := Must(c.peer.NewPool(size, 2))
		var all sync.WaitGroup
		for g := range uint64(goroutines) {
			all.Go(func() {
				for i := range uint64(when(InGuest(), 10, Rounds(200))) {
					t := g<<32 | i
					buf, n := Must(pool.Get(w.ctx)), weft.Notify{Counter: c.domain.NewCounter()}
					fillWith(t, buf)
					must(c.peer.PostSendMessage(weft.Outgoing{Tag: t, Buf: buf, Lend: true}, n))
					must(pool.Put(buf))
					claim := Must(s.Claim(w.ctx, tag(t)))
					if i%3 == 0 {
						all.Go(func() { c.Cancel(n) })
					}
					got, err := claim.Borrow(w.ctx)
					if !errors.Is(err, weft.ErrWithdrawn) && !bytes.Equal(got, Pattern(t, size)) {
						w.Errorf("message %#x has other bytes, and the error %v", t, err)
					}
					claim.Discard()
				}
			})
		}
		all.Wait()
		Must(pool.Get(w.ctx))
		Must(pool.Get(w.ctx))
	})
}

func TestAClosedPoolIsGivenBackAtBothEndsAfterItsLastLoan(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		mappings, descriptors := regionMappings(), openDescriptors()
		pool := c.newPool(3)
		held := Must(pool.Get(w.ctx))
		c.lendFrom(pool, 1)
		c.lendFrom(pool, 2)
		first, got := s.borrowed(1, medium, s.sharesMemory())
		NoError(w, errors.Join(pool.Close(), pool.Close()))
		ErrorIs(w, errorOf(pool.Get(w.ctx)), net.ErrClosed)
		fillWith(3, held)
		NoError(w, pool.Put(held))
		second, _ := s.borrowed(2, medium, s.sharesMemory())
		second.Discard()
		w.same("the first message", got, Pattern(1, medium))
		first.Discard()
		back := func() bool { return regionMappings() <= mappings && openDescriptors() <= descriptors }
		Eventually(w, "mappings and descriptors are back", back)

		pool = c.newPool(1) // one that is idle when it is closed, with no call after that
		NoError(w, pool.Put(Must(pool.Get(w.ctx))))
		NoError(w, errors.Join(c.peer.Flush(w.ctx), pool.Close(), c.newPool(1).Close()))
		Eventually(w, "those of idle pools are back", back)
	})
}

func TestBorrowedBytesOutliveEverything(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		mappings := regionMappings()
		s := w.server(nil, nil)
		sender := s.spawn("lend two")
		claim, got := s.borrowed(0, medium, s.sharesMemory())
		late := Must(s.Claim(w.ctx, tag(1)))
		sender.Kill()
		Await(w, s.peer.Done())
		ErrorIs(w, errorOf(late.Borrow(w.ctx)), weft.ErrPeerLost)

		c := s.join(nil)
		c.lendFrom(c.newPool(1), 2)
		other, gotOther := s.borrowed(2, medium, s.sharesMemory())
		for _, closeIt := range []func() error{c.domain.Close, s.Close, s.domain.Close} {
			NoError(w, closeIt())
			w.same("the dead sender's message", got, Pattern(0, medium))
			w.same("the closed sender's message", gotOther, Pattern(2, medium))
		}
		claim.Discard()
		other.Discard()
		Eventually(w, "the pools are unmapped", func() bool { return regionMappings() <= mappings })
	})
}

func TestLoansComeBackWhenTheBorrowerDies(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		mappings := regionMappings()
		borrower := s.spawn("borrow one")
		descriptors := openDescriptors()
		pool := s.newPool(3)
		held := Must(pool.Get(w.ctx))
		NoError(w, s.lendFrom(pool, 1).Counter.Wait(w.ctx, 1))
		pending := s.lendFrom(pool, 2)
		borrower.Kill()
		ErrorIs(w, pending.Counter.Wait(w.ctx, 1), weft.ErrPeerLost)
		ErrorIs(w, errorOf(pool.Get(w.ctx)), weft.ErrPeerLost)
		fillWith(3, held)
		Equal(w, "whether the program's buffer is still in the pool", InMapping(held, regionFile), true)
		NoError(w, pool.Put(held))
		Eventually(w, "the pool is freed", func() bool { return regionMappings() <= mappings && openDescriptors() < descriptors })
	})
}

func TestPoolsOnEveryKindOfConnection(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		w.givesBackRegions()
		shm := w.transport == "shm"
		for _, cfg := range []weft.EndpointConfig{{}, {Caps: weft.CapMessages}, {NoMapping: true}} {
			accepted := make(chan *weft.Pool, 1)
			cfg.Accept = func(p *weft.Peer) error {
				accepted <- Must(p.NewPool(medium, 1))
				return nil
			}
			c, s := w.pair(&cfg)
			pool := c.newPool(1) // the two pools are attached at about the same time
			s.lendsTo(c, <-accepted, shm && !cfg.NoMapping)
			c.lendsTo(s, pool, shm && !cfg.NoMapping)
		}

		s, c := w.server(nil, &weft.EndpointConfig{Caps: weft.CapMessages | weft.CapRecv}), w.open(nil, &weft.EndpointConfig{Caps: weft.CapMessages | weft.CapSend})
		c.peer = Must(c.Dial(w.ctx, s.addr))
		c.lendsTo(s, c.newPool(1), shm)

		self := w.server(nil, nil)
		self.peer = Must(self.Dial(w.ctx, self.addr))
		self.lendsTo(self, self.newPool(1), shm)

		refusing := w.server(nil, &weft.EndpointConfig{Accept: func(p *weft.Peer) error {
			Must(p.NewPool(medium, 1))
			return errors.New("no")
		}})
		ErrorIs(w, errorOf(c.Dial(w.ctx, refusing.addr)), weft.ErrDenied)
	})
}

func TestAPeerHasAtMost64Pools(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		w.givesBackRegions()
		c, s := w.pair(nil)
		var pools [2][wire.MaxPools]*weft.Pool
		for i := range wire.MaxPools {
			pools[0][i], pools[1][i] = c.newPool(1), s.newPool(1)
		}
		ErrorIs(w, errorOf(c.peer.NewPool(1, 1)), weft.ErrOutOfRange)
		c.lendsTo(s, pools[0][wire.MaxPools-1], s.sharesMemory())
		s.lendsTo(c, pools[1][wire.MaxPools-1], s.sharesMemory())
		for i := range wire.MaxPools - 1 {
			NoError(w, errors.Join(pools[0][i].Close(), pools[1][i].Close()))
			pools[0][i], pools[1][i] = c.newPool(1), s.newPool(1)
		}
		c.lendsTo(s, pools[0][wire.MaxPools-2], s.sharesMemory())
		NoError(w, c.peer.Close())
	})
}

func TestOnlyItsPeerReachesAPoolAndOnlyToRead(t *testing.T) {
	onSharedMemory(t, func(w *world) {
		s := w.server(nil, nil)
		peer, pool := s.rawWith(wire.AllFeatures), s.newPool(1)
		secret := peer.attachPool()
		peer.send(putFrame(0, 0))
		Equal(w, "the fault of a Put", wire.Fault(peer.await(wire.Fail).A), wire.NoRight)

		other := s.join(nil)
		ErrorIs(w, errorOf(other.peer.Attach(w.ctx, secret.Key())), weft.ErrNoRegion)
		buf, n := Must(pool.Get(w.ctx)), weft.Notify{Counter: s.domain.NewCounter()}
		fillWith(1, buf)
		NoError(w, s.peer.PostSendMessage(weft.Outgoing{Tag: 1, Buf: buf, Lend: true}, n))
		other.borrowed(1, medium, false)
	})
}

func TestBadArgumentsOfAPool(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, _ := w.pair(nil)
		for _, bad := range [][2]int{{0, 1}, {1, 0}, {-1, 1}, {1, -1}, {-1, -1}, {math.MaxInt, 1}, {1, math.MaxInt}, {math.MaxInt / 4, 8}} {
			ErrorIs(w, errorOf(c.peer.NewPool(bad[0], bad[1])), weft.ErrOutOfRange)
		}
		pool := Must(c.peer.NewPool(100, 2))
		a, b := Must(pool.Get(w.ctx)), Must(pool.Get(w.ctx))
		for _, buf := range [][]byte{a, b} {
			Equal(w, "the length, capacity and alignment", [3]int{len(buf), cap(buf), int(sys.Address(buf) % 64)}, [3]int{100, 100, 0})
		}
		for _, foreign := range [][]byte{nil, {}, make([]byte, 100), Must(c.newPool(1).Get(w.ctx))} {
			ErrorIs(w, pool.Put(foreign), weft.ErrOutOfRange)
		}
		NoError(w, pool.Put(a[99:]))
		ErrorIs(w, pool.Put(a), weft.ErrOutOfRange)
		Must(pool.Get(w.ctx))
		w.exhausted(pool)
		NoError(w, c.domain.Close())
		NoError(w, pool.Put(b[:0]))
		ErrorIs(w, errorOf(pool.Get(w.ctx)), net.ErrClosed)
		ErrorIs(w, errorOf(c.peer.NewPool(1, 1)), net.ErrClosed)
		ErrorIs(w, errorOf(weft.Claim{}.Borrow(w.ctx)), net.ErrClosed)
	})
}

func TestEveryKindOfMessageCanBeBorrowed(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		pool := c.newPool(1)
		for _, n := range []int{0, 1, weft.EagerSize, weft.EagerSize + 1, medium - 3} {
			for _, m := range []weft.Outgoing{{}, {Sync: true}, {Lend: true}, {Sync: true, Lend: true}} {
				buf, sent := Must(pool.Get(w.ctx)), weft.Notify{Counter: c.domain.NewCounter()}
				m.Tag, m.Data, m.Buf = 1, 2, buf[3:][:n]
				fillWith(1, m.Buf)
				NoError(w, c.peer.PostSendMessage(m, sent))
				claim, got := s.borrowed(1, n, s.sharesMemory() && m.Lend && n > 0 && (m.Sync || n > weft.EagerSize))
				Equal(w, "the data", claim.Data, 2)
				NoError(w, sent.Counter.Wait(w.ctx, 1))
				if !m.Lend {
					clear(buf)
				}
				c.send(3, n%(weft.EagerSize+1))
				s.expect(tag(3), 3, n%(weft.EagerSize+1))
				w.same("the borrowed bytes", got, Pattern(1, n))
				claim.Discard()
				NoError(w, pool.Put(buf))
			}
		}
		Equal(w, "the budget in use", s.Stats().UnmatchedBytes, 0)
	})
}

func TestMaxBorrowedLeavesTheMessageClaimed(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(&weft.EndpointConfig{MaxBorrowed: 2 * medium})
		pool := c.newPool(2)
		for range 2 { // nothing of the first round still counts
			c.lendFrom(pool, 1)
			c.post(2, medium)
			c.lendFrom(pool, 3)
			c.post(4, 2*medium+1)
			c.post(5, small)
			inPlace, _ := s.borrowed(1, medium, s.sharesMemory())
			copied, _ := s.borrowed(2, medium, false)
			third, long := Must(s.Claim(w.ctx, tag(3))), Must(s.Claim(w.ctx, tag(4)))
			ErrorIs(w, errorOf(third.Borrow(w.ctx)), weft.ErrFull)
			ErrorIs(w, errorOf(long.Borrow(w.ctx)), weft.ErrOutOfRange)
			short, _ := s.borrowed(5, small, false)
			inPlace.Discard()
			ErrorIs(w, errorOf(third.Borrow(endedContext())), context.Canceled)
			w.same("the third message", Must(third.Borrow(w.ctx)), Pattern(3, medium))
			NoError(w, long.Recv(w.ctx, make([]byte, long.Len)))
			for _, claim := range []weft.Claim{copied, third, short} {
				claim.Discard()
			}
		}
	})
}

func TestBorrowRacesWithDiscardAndClose(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		w.givesBackRegions()
		for round := range when(InGuest(), 4, Rounds(40)) {
			c, s := w.pair(&weft.EndpointConfig{MaxBorrowed: 4 * medium})
			pool := c.newPool(1)
			race := func(inPlace bool, with func(weft.Claim)) {
				var sent weft.Notify
				if inPlace {
					sent = c.lendFrom(pool, 1)
				} else {
					sent = c.post(1, medium)
				}
				claim := Must(s.Claim(w.ctx, tag(1)))
				var all sync.WaitGroup
				borrow := func() {
					if _, err := claim.Borrow(w.ctx); errors.Is(err, weft.ErrFull) || errors.Is(err, context.DeadlineExceeded) {
						w.Errorf("round %d: %v", round, err)
					}
				}
				all.Go(borrow)
				all.Go(func() { with(claim) })
				all.Go(borrow)
				all.Wait()
				claim.Discard()
				NoError(w, sent.Counter.Drain(w.ctx))
			}
			for i := range 10 {
				race(i%2 == 0, weft.Claim.Discard)
			}
			race(round/4%2 == 0, func(weft.Claim) { _ = []func() error{s.peer.Close, s.Close, s.domain.Close, c.domain.Close}[round%4]() })
			_, _ = c.domain.Close(), s.domain.Close()
		}
	})
}

func TestLendingBorrowingAndOneCopyDoNotAllocate(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		w.skipIfTLS()
		const size = 20 << 10
		c, s := w.pair(nil)
		pool, n := Must(c.peer.NewPool(size, 16)), weft.Notify{Counter: c.domain.NewCounter()}
		region, _ := c.sharedRegion(s, size)
		header, into := make([]byte, 16), make([]byte, 2*size)
		lend := func() {
			buf := Must(pool.Get(w.ctx))
			must(c.peer.PostSendMessage(weft.Outgoing{Buf: buf, Lend: true}, n))
			must(pool.Put(buf))
		}
		gather := func() { must(c.peer.PostSendMessage(weft.Outgoing{Buf: header}, n, region.Bytes())) }
		borrow := func() {
			claim := Must(s.Claim(w.ctx, tag(0)))
			Must(claim.Borrow(w.ctx))
			claim.Discard()
		}
		receive := func() { Must(s.Recv(w.ctx, tag(0), into)) }
		for name, calls := range map[string][2]func(){
			"lend and borrow": {lend, borrow}, "lend and receive": {lend, receive},
			"gather and borrow": {gather, borrow}, "gather and receive": {gather, receive},
		} {
			Equal(w, "allocations to "+name, allocations(func() {
				calls[0]()
				calls[1]()
				must(n.Counter.Drain(w.ctx))
			}), 0)
		}
	})
}
