package conformance

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// postAttach posts an attach, and returns the counter that it completes to.
func (e *end) postAttach(key []byte) (*weft.Remote, weft.Notify) {
	n := weft.Notify{Counter: e.domain.NewCounter()}
	return Must(e.peer.PostAttach(key, n)), n
}

// unusable checks that every method of r is safe, and that its operations fail with an error that says so.
func (e *end) unusable(r *weft.Remote, says string) {
	w, buf := e.w, make([]byte, 8)
	w.Helper()
	mem, release := r.Retain()
	release()
	Equal(w, "the size and the bytes", r.Size()+int64(len(mem)+len(r.Bytes())), 0)
	for _, err := range []error{
		r.Get(w.ctx, 0, buf), r.Put(w.ctx, 0, nil), errorOf(r.ReadAt(buf, 0)), errorOf(weft.FetchAdd[uint64](w.ctx, r, 0, 1)),
		r.PostGet(0, buf, weft.Notify{Counter: e.domain.NewCounter()}),
	} {
		ErrorSays(w, err, says)
	}
}

func openDescriptors() int { return len(Must(os.ReadDir("/proc/self/fd"))) }

func TestPostAttach(t *testing.T) {
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x := expose(100, readWrite)
		x.fill(Pattern(1, 100))
		results, got := x.client.receives(), make([]byte, 100)
		n := weft.Notify{CQ: results.cq, ID: 7}
		r := Must(x.client.peer.PostAttach(x.region.Key(), n))
		early := Go(func() error { // it races with the end of the attach
			for r.Size() == 0 || r.Get(w.ctx, 0, got) != nil {
				_, _ = weft.FetchAdd[uint64](w.ctx, r, 0, 0)
				runtime.Gosched()
			}
			return nil
		})
		Equal(w, "the completion", results.next(n, nil).Message, weft.Message{From: x.client.peer})
		NoError(w, Await(w, early))
		w.same("the Get", got, Pattern(1, 100))
		Equal(w, "whether it is mapped", r.Bytes() != nil, x.Bytes() != nil)

		NoError(w, x.region.Close())
		r = Must(x.client.peer.PostAttach(x.region.Key(), n))
		results.next(n, weft.ErrNoRegion)
		x.client.unusable(r, "never attached")
		NoError(w, errors.Join(r.Close(), x.client.peer.Flush(w.ctx)))
		ErrorIs(w, errorOf(x.client.peer.PostAttach([]byte("no key"), n)), weft.ErrDenied)
		results.expectNothing()
	})
}

func TestAReadAtThatRacesTheAttachFailsOrIsRight(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		x, got := w.expose(layouts[0], 100, readWrite), make([]byte, 10)
		x.fill(Pattern(1, 100))
		for range Rounds(300) {
			r, n := x.client.postAttach(x.region.Key())
			reading := Go(func() error {
				for i := 1; ; i++ {
					if _, err := r.ReadAt(got, 50); err == nil || errors.Is(err, io.EOF) || w.ctx.Err() != nil {
						return err
					}
					if i%1000 == 0 {
						runtime.Gosched()
					}
				}
			})
			NoError(w, errors.Join(n.Counter.Wait(w.ctx, 1), Await(w, reading), r.Close()))
			w.same("the bytes", got, Pattern(1, 100)[50:60])
		}
	})
}

func TestNothingWaitsForAPostedAttach(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		owner := s.raw()
		r, n := s.postAttach(wire.Secret{}.Key())
		owner.await(wire.Attach)
		s.unusable(r, "not attached yet")
		NoError(w, s.peer.Flush(w.ctx))
		s.send(1, small)
		owner.await(wire.Eager)
		owner.die()
		ErrorIs(w, n.Counter.Wait(w.ctx, 1), weft.ErrPeerLost)
		ErrorIs(w, r.Get(w.ctx, 0, nil), weft.ErrPeerLost)
	})
}

func TestEndingAPostedAttach(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		p, allocated, _ := s.spawnOwner("2")
		p.Stop()
		key := wire.Secret{}.Key()
		closed, first := s.postAttach(key)
		cancelled, second := s.postAttach(key)
		_, third := s.postAttach(key)
		if allocated.Bytes() != nil {
			NoError(w, allocated.Put(w.ctx, 0, key))
		}
		NoError(w, closed.Close())
		ErrorIs(w, first.Counter.Wait(w.ctx, 1), net.ErrClosed)
		Equal(w, "attaches cancelled", s.Cancel(second), 1)
		ErrorIs(w, cancelled.Get(w.ctx, 0, nil), context.Canceled)
		closing := Go(s.peer.Close)
		ErrorIs(w, third.Counter.Wait(w.ctx, 1), net.ErrClosed)
		p.Continue()
		NoError(w, Await(w, closing))
	})
}

func TestAttachesThatAreGivenUpLeakNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		x := w.expose(layouts[0], 100, readWrite)
		x.client.abandonAttaches(x.region)
	})
}

// abandonAttaches gives up attaches at every stage, and more of them than there are slots.
func (e *end) abandonAttaches(region *weft.Region) {
	before := openDescriptors()
	for i := range Rounds(wire.MaxSlots + 1) {
		r, n := e.postAttach(region.Key())
		if i < 500 {
			for range i % 50 {
				e.peer.Stats()
				runtime.Gosched()
			}
		}
		if i%2 == 0 || e.Cancel(n) == 0 {
			NoError(e.w, r.Close())
		}
		succeeded, failed := n.Counter.Count()
		Equal(e.w, "completions", succeeded+failed, 1)
	}
	NoError(e.w, e.attach(region).Close())
	Eventually(e.w, "the descriptors are closed", func() bool { return openDescriptors() <= before })
	NoError(e.w, e.peer.Close()) // which would wait for a mapping that was left
}
