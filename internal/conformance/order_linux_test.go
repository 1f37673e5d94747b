package conformance

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/rma"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// Operations of every kind and size go to one memory, through its mapping and by frames, mostly without waiting.
// Each must see what it would if they were done one after the other.
func TestOperationsTakeEffectInOrder(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const size = 3 << 20
		c, s := w.pair(nil)
		arena := Must(s.domain.Alloc(size, readWrite))
		remotes := []*weft.Remote{c.attach(arena), c.attach(Must(arena.Window(0, size, readWrite)))}
		random, n := rand.New(rand.NewPCG(1, 1)), weft.Notify{Counter: c.domain.NewCounter()}
		model, source := make([]byte, size), Pattern(1, 2*size)
		for range Rounds(20) {
			var checks []func()
			for range 50 {
				r, length := remotes[random.IntN(2)], []int{8, 8, 600, 70 << 10, size - 64}[random.IntN(5)]
				off, posted := 8*random.IntN(8), random.IntN(8) > 0
				switch kind := random.IntN(3); {
				case kind == 0 && posted:
					data := source[random.IntN(size):][:length]
					NoError(w, r.PostPut(int64(off), data, n))
					copy(model[off:], data)
				case kind == 0:
					data := source[random.IntN(size):][:length]
					NoError(w, r.Put(w.ctx, int64(off), data))
					copy(model[off:], data)
				case kind == 1:
					got, want := make([]byte, length), slices.Clone(model[off:][:length])
					if posted {
						NoError(w, r.PostGet(int64(off), got, n))
					} else {
						NoError(w, r.Get(w.ctx, int64(off), got))
					}
					checks = append(checks, func() { w.same("a Get", got, want) })
				default:
					old, want := make([]uint64, 1), binary.NativeEndian.Uint64(model[off:])
					if posted {
						NoError(w, weft.PostAtomic(r, int64(off), weft.OpSum, []uint64{3}, nil, old, n))
					} else {
						old[0] = Must(weft.FetchAdd[uint64](w.ctx, r, int64(off), 3))
					}
					binary.NativeEndian.PutUint64(model[off:], want+3)
					checks = append(checks, func() { Equal(w, "an old value", old[0], want) })
				}
			}
			NoError(w, c.peer.Flush(w.ctx))
			for _, check := range checks {
				check()
			}
			w.same("the region", arena.Bytes(), model)
		}
	})
}

func TestAMessageFollowsTheOperationsBeforeIt(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x := expose(large, readWrite)
		n := weft.Notify{Counter: x.client.domain.NewCounter()}
		for i, length := range []int{0, small, large, small} {
			data, got := Pattern(uint64(i), large), make([]byte, large)
			NoError(w, x.PostPut(0, data, n))
			x.client.post(1, length)
			x.owner.expect(tag(1), 1, length)
			x.holds(data)

			NoError(w, x.PostGet(0, got, n))
			x.client.post(2, length)
			x.owner.expect(tag(2), 2, length)
			x.fill(make([]byte, large))
			NoError(w, n.Counter.Drain(w.ctx))
			w.same("the Get", got, data)
		}
	})
}

func TestANoticeFollowsItsData(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x, want := expose(large, weft.RemoteRead|weft.RemoteWrite), make([]byte, large)
		receives, n := x.owner.receives(), weft.Notify{Counter: x.client.domain.NewCounter()}
		for i, size := range sizes {
			data, value := Pattern(uint64(i), size), ^uint64(i)
			copy(want, data)
			NoError(w, x.PostPutWithNotice(0, data, value, n))
			Equal(w, "the notice", Must(x.owner.RecvNotice(w.ctx)), weft.Notice{From: x.owner.peer, Value: value})
			x.holds(want)

			NoError(w, x.owner.PostRecvNotice(weft.Notify{CQ: receives.cq}))
			NoError(w, x.PutWithNotice(w.ctx, 0, data, 5))
			Equal(w, "the posted notice", receives.next(weft.Notify{}, nil).Message, weft.Message{From: x.owner.peer, Tag: 5, Len: size})
		}
		x.owner.expectNothing(weft.Any())

		NoError(w, errors.Join(x.PutWithNotice(w.ctx, 0, nil, 6), x.client.peer.Close()))
		Equal(w, "the notice of a departed peer", Must(x.owner.RecvNotice(w.ctx)).Value, 6)
		NoError(w, x.owner.PostRecvNotice(weft.Notify{CQ: receives.cq}))
		Equal(w, "receives cancelled", x.owner.Cancel(weft.Notify{CQ: receives.cq}), 1)
		receives.next(weft.Notify{}, context.Canceled)
		waiting := Go(func() error { return errorOf(x.owner.RecvNotice(w.ctx)) })
		NoError(w, x.owner.Close())
		ErrorIs(w, Await(w, waiting), net.ErrClosed)
	})
}

func TestNoticesAreBoundedAndNoneIsLost(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		const total = rma.MaxNotices + 1000
		x := w.expose(layouts[0], 8, readWrite)
		done := x.client.domain.NewCounter()
		for i := range uint64(total) {
			NoError(w, done.Wait(w.ctx, i-min(i, 2000)))
			NoError(w, x.PostPutWithNotice(0, nil, i, weft.Notify{Counter: done}))
		}
		NoError(w, done.Wait(w.ctx, rma.MaxNotices))
		ErrorIs(w, done.Wait(Briefly(w), rma.MaxNotices+1), context.DeadlineExceeded)
		other := x.owner.join(nil)
		other.send(1, small)
		x.owner.expect(tag(1), 1, small)
		NoError(w, other.attach(x.region).Put(w.ctx, 0, Pattern(1, 8)))
		for i := range uint64(total) {
			Equal(w, "the notice", Must(x.owner.RecvNotice(w.ctx)).Value, i)
		}
		NoError(w, done.Wait(w.ctx, total))
	})
}

func TestRemoteMemoryPassesAFullBudget(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(&weft.EndpointConfig{PeerBudget: 64 << 10})
		for range 20 {
			c.post(1, weft.EagerSize)
		}
		Eventually(w, "the sender is held back", func() bool { return s.Stats().HeldBack == 1 })
		region := Must(s.domain.Register(make([]byte, large), readWrite))
		NoError(w, c.attach(region).PutWithNotice(w.ctx, 0, Pattern(1, large), 1))
		Must(s.RecvNotice(w.ctx))
		w.same("the region", region.Bytes(), Pattern(1, large))
		for range 20 {
			s.expect(tag(1), 1, weft.EagerSize)
		}
	})
}

// Each end floods the other with requests and large messages, more than the links and the window hold.
func TestBothEndsAtOnceAndThenClose(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		a, b := w.pair(nil)
		var results []<-chan error
		remotes := map[*end]*weft.Remote{
			a: a.attach(Must(b.domain.Register(Pattern(1, large), readWrite))),
			b: b.attach(Must(a.domain.Register(Pattern(1, large), readWrite))),
		}
		done := map[*end]weft.Notify{a: {Counter: a.domain.NewCounter()}, b: {Counter: b.domain.NewCounter()}}
		got, data := map[*end][]byte{a: make([]byte, large), b: make([]byte, large)}, Pattern(1, large)
		for e, r := range remotes {
			for i := range 24 {
				if i%8 < 6 {
					NoError(w, r.PostGet(0, got[e], done[e]))
				} else {
					NoError(w, r.PostPut(0, data, done[e]))
				}
			}
			NoError(w, e.PostRecv(tag(1), make([]byte, large), done[e]))
			NoError(w, e.peer.PostSend(1, data, done[e]))
		}
		for e := range remotes {
			results = append(results, Go(func() error { return errors.Join(done[e].Counter.Wait(w.ctx, 26), e.peer.Close()) }))
		}
		for _, result := range results {
			NoError(w, Await(w, result))
		}
		w.same("the Get", got[a], data)
		w.same("the Get", got[b], data)
	})
}

func TestCloseLetsPostedOperationsFinish(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x := expose(large, readWrite)
		n := weft.Notify{Counter: x.client.domain.NewCounter()}
		NoError(w, errors.Join(x.PostPut(0, Pattern(1, large), n), x.PostPutWithNotice(0, Pattern(2, large), 1, n)))
		NoError(w, x.client.peer.Close())
		NoError(w, n.Counter.Wait(w.ctx, 2))
		x.holds(Pattern(2, large))
		ErrorIs(w, x.Get(w.ctx, 0, nil), net.ErrClosed)
		Equal(w, "it is still mapped", x.Bytes() != nil, false)
	})
}

func TestAClosingOwnerGetsNoMessageWithoutThePutBeforeIt(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for range 20 {
			x := w.expose(layouts[1], 8, readWrite)
			n := weft.Notify{Counter: x.client.domain.NewCounter()}
			sending := Go(func() (err error) {
				for i := uint64(1); err == nil; i++ {
					if err = x.PostPut(0, binary.NativeEndian.AppendUint64(nil, i), n); err == nil {
						err = x.client.peer.Send(w.ctx, i, nil)
					}
				}
				return err
			})
			last := Must(x.owner.Recv(w.ctx, weft.Any(), nil)).Tag
			NoError(w, x.owner.peer.Close())
			ErrorIs(w, Await(w, sending), weft.ErrPeerLost)
			for _, ok := x.owner.Probe(weft.Any()); ok; _, ok = x.owner.Probe(weft.Any()) {
				last = Must(x.owner.Recv(w.ctx, weft.Any(), nil)).Tag
			}
			Equal(w, "the last message's Put is in place", binary.NativeEndian.Uint64(x.bufs[0]) >= last, true)
		}
	})
}

func TestANoticeComesBeforeALaterMessage(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x := expose(8, readWrite)
		for range 20 {
			r := x.owner.receives()
			notice, message := weft.Notify{CQ: r.cq, ID: 9}, r.post(tag(1), 0)
			NoError(w, x.owner.PostRecvNotice(notice))
			NoError(w, x.PostPutWithNotice(0, nil, 1, weft.Notify{Counter: x.client.domain.NewCounter()}))
			x.client.send(1, 0)
			r.next(notice, nil)
			r.next(message, nil)
		}
	})
}

func TestFlushAfterACancelEndsBesideABlockingOperation(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		owner, r := s.rawOwner()
		ctx, cancel := context.WithCancel(w.ctx)
		cancelled := Go(func() error { return r.Put(ctx, 0, []byte{1}) })
		owner.await(wire.Put)
		other := Go(func() error { return r.Put(w.ctx, 0, []byte{2}) })
		owner.await(wire.Put)
		cancel()
		ErrorIs(w, Await(w, cancelled), context.Canceled)
		flushed := Go(func() error { return s.peer.Flush(w.ctx) })
		ErrorIs(w, s.peer.Flush(Briefly(w)), context.DeadlineExceeded)
		owner.write(wire.Ack, 1, 0, nil)
		owner.sync()
		owner.write(wire.Ack, 1, 0, nil)
		NoError(w, errors.Join(Await(w, other), Await(w, flushed)))
		owner.leave()
	})
}

func TestCloseReportsAPostedPutThatFailsMeanwhile(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		owner, r := s.rawOwner()
		NoError(w, r.PostPut(0, nil, weft.Notify{Counter: s.domain.NewCounter()}))
		closing := Go(s.peer.Close)
		Eventually(w, "it is closing", func() bool { return errors.Is(s.peer.PostSend(0, nil, weft.Notify{}), net.ErrClosed) })
		owner.write(wire.Fail, uint64(wire.NoRegion), 0, nil)
		owner.leave()
		ErrorIs(w, Await(w, closing), weft.ErrDenied)
	})
}
