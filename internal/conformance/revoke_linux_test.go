package conformance

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// hammer keeps operations of every kind going on r until each fails, and returns once all have begun. The function
// that it returns checks how they ended.
func (e *end) hammer(r *weft.Remote) (ended func(want ...error)) {
	ctx, size := e.w.ctx, min(r.Size(), large)
	in, out, postedIn := make([]byte, size), Pattern(1, int(size)), make([]byte, size)
	var begun sync.WaitGroup
	var results []<-chan error
	for _, do := range []func() error{
		func() error { return r.Get(ctx, 0, in) },
		func() error { return r.Put(ctx, 0, out) },
		func() error { return errorOf(weft.FetchAdd[uint64](ctx, r, 0, 1)) },
		func() error { return e.posted(func(n weft.Notify) error { return r.PostPut(0, out, n) }) },
		func() error { return e.posted(func(n weft.Notify) error { return r.PostGet(0, postedIn, n) }) },
	} {
		begun.Add(1)
		results = append(results, Go(func() error {
			err := do()
			for begun.Done(); err == nil; runtime.Gosched() {
				err = do()
			}
			return err
		}))
	}
	begun.Wait()
	return func(want ...error) {
		e.w.Helper()
		runtime.GC() // a mapping that is gone for good would fault now
	results:
		for _, result := range results {
			err := Await(e.w, result)
			for _, want := range want {
				if errors.Is(err, want) {
					continue results
				}
			}
			e.w.Fatalf("an operation ended with %v, want one of %v", err, want)
		}
	}
}

func TestClosingInTheMiddleOfOperations(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		for _, c := range []struct {
			close func(*exposed) error
			want  []error
		}{
			{func(x *exposed) error { return x.region.Close() }, []error{weft.ErrDenied}},
			{func(x *exposed) error { return x.Close() }, []error{net.ErrClosed}},
			{func(x *exposed) error { return x.client.peer.Close() }, []error{net.ErrClosed}},
			{func(x *exposed) error { return x.client.domain.Close() }, []error{net.ErrClosed}},
			{func(x *exposed) error { return x.owner.domain.Close() }, []error{weft.ErrPeerLost, weft.ErrDenied}},
		} {
			x := expose(1<<20, readWrite)
			ended := x.client.hammer(x.Remote)
			if err := c.close(x); err != nil {
				ErrorSays(w, err, "closing interrupted")
			}
			ended(c.want...)
		}
	})
}

func TestNoPeerTouchesRegisteredMemoryAfterClose(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for range Rounds(12) {
			x := w.expose(layouts[1], large, readWrite)
			ended := x.client.hammer(x.Remote)
			NoError(w, x.region.Close())
			clear(x.bufs[0]) // the race detector sees a later read too
			ended(weft.ErrDenied)
			x.unharmed(make([]byte, large))
		}
	})
}

// own exposes an allocated region and one that is registered, or of the layout given, sends their keys, and only computes from then on.
func own(d *weft.Domain, _ *weft.Endpoint, p *weft.Peer, args []string) {
	runtime.GOMAXPROCS(Must(strconv.Atoi(args[0])))
	second := 1
	if len(args) > 1 {
		second = slices.IndexFunc(layouts, func(l layout) bool { return l.name == args[1] })
	}
	for _, l := range []layout{layouts[0], layouts[second]} {
		region, _ := l.make(d, large, readWrite)
		must(p.Send(forever, 0, region.Key()))
	}
	go Hear()
	for {
		Pattern(0, 1<<10)
	}
}

func (e *end) spawnOwner(procs string) (p *Process, allocated, registered *weft.Remote) {
	p = e.spawn("own", procs)
	return p, receiveKey(e.Endpoint, e.peer), receiveKey(e.Endpoint, e.peer)
}

func TestAnOwnerThatOnlyComputesServesItsMemory(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, procs := range []string{"1", "2"} {
			p, _, r := w.server(nil, nil).spawnOwner(procs)
			got := make([]byte, large)
			NoError(w, errors.Join(r.Put(w.ctx, 0, Pattern(1, large)), r.Get(w.ctx, 0, got)))
			w.same("the Get", got, Pattern(1, large))
			p.Kill()
		}
	})
}

func TestKillingTheOwnerInTheMiddleOfOperations(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		p, allocated, registered := s.spawnOwner("2")
		mapping := allocated.Bytes()
		mappedEnded, framedEnded := s.hammer(allocated), s.hammer(registered)
		p.Kill()
		mappedEnded(weft.ErrPeerLost)
		framedEnded(weft.ErrPeerLost)
		ErrorIs(w, s.peer.Flush(w.ctx), weft.ErrPeerLost)
		ErrorIs(w, errorOf(s.peer.Attach(w.ctx, Must(s.domain.Alloc(1, 0)).Key())), weft.ErrPeerLost)
		if mapping != nil { // it outlives the owner, and the Remote's last reference
			runtime.GC()
			w.same("the mapping", mapping[8:], Pattern(1, large)[8:])
		}
	})
}

func TestAStoppedOwner(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{MaxPending: 3, NoMapping: w.transport == "rdma"}) // or its device would serve
		p, allocated, registered := s.spawnOwner("2")
		p.Stop()
		buf := Pattern(1, large)
		ErrorIs(w, registered.Get(Briefly(w), 0, buf), context.DeadlineExceeded)
		ErrorIs(w, registered.Put(Briefly(w), 0, buf), context.DeadlineExceeded)
		ErrorIs(w, errorOf(s.peer.Attach(Briefly(w), Must(s.domain.Alloc(1, 0)).Key())), context.DeadlineExceeded)
		ErrorIs(w, s.peer.Flush(Briefly(w)), context.DeadlineExceeded) // the Put may yet take effect
		n := weft.Notify{Counter: s.domain.NewCounter()}
		if allocated.Bytes() != nil {
			ctx, cancel := context.WithCancel(w.ctx)
			blocked := Go(func() error { return registered.Put(ctx, 0, buf) })
			for range 20 {
				NoError(w, errors.Join(allocated.PostPut(0, buf, n), allocated.Put(w.ctx, 0, buf), n.Counter.Drain(w.ctx)))
			}
			cancel()
			ErrorIs(w, Await(w, blocked), context.Canceled)
		}

		for range 3 {
			NoError(w, registered.PostGet(0, buf, n))
		}
		ErrorIs(w, registered.PostGet(0, buf, n), weft.ErrFull)
		held := s.post(1, small)
		Equal(w, "operations cancelled", s.Cancel(n), 3)
		ErrorIs(w, n.Counter.Err(), context.Canceled)
		p.Continue()
		NoError(w, held.Counter.Wait(w.ctx, 1))
		NoError(w, s.peer.Flush(w.ctx))
		NoError(w, registered.Put(w.ctx, 0, Pattern(2, small)))
		w.same("the buffer of the cancelled Gets", buf, Pattern(1, large))
	})
}
