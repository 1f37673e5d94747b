package conformance

import (
	"context"
	"errors"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// A slowServer holds each dial in its Accept hook until admit is called.
type slowServer struct {
	*end
	hooked chan *weft.Peer
	admit  func()
}

func (w *world) slowServer() slowServer {
	hooked, release := make(chan *weft.Peer, 16), make(chan struct{})
	s := w.server(nil, &weft.EndpointConfig{Accept: func(p *weft.Peer) error {
		hooked <- p
		<-release
		return nil
	}})
	admit := sync.OnceFunc(func() { close(release) })
	w.Cleanup(admit)
	return slowServer{s, hooked, admit}
}

// completed checks that the next completion is there already, with this ID and error, and returns its peer.
func (w *world) completed(cq *weft.CQ, id uint64, want error) *weft.Peer {
	w.Helper()
	var out [1]weft.Completion
	Equal(w, "the completions", cq.Poll(out[:]), 1)
	Equal(w, "the ID", out[0].ID, id)
	ErrorIs(w, out[0].Err, want)
	return out[0].From
}

func vectorIsDialling() bool {
	stacks := make([]byte, 1<<20)
	return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "weft.(*AddressVector).dial")
}

func TestPostsForAnIndexShareOneDial(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.open(nil, nil), w.slowServer()
		v, r := c.vectorOf(s.end), c.receives()
		to := func(id uint64) weft.Notify { return weft.Notify{CQ: r.cq, ID: id} }
		for id := range uint64(4) {
			NoError(w, v.PostPeer(0, to(id)))
		}
		Await(w, s.hooked)
		Equal(w, "cancelled", c.Cancel(to(0)), 1)
		Equal(w, "its peer", w.completed(r.cq, 0, context.Canceled), nil)
		s.admit()
		c.peer = Must(v.Peer(w.ctx, 0))
		for id := range uint64(3) {
			Equal(w, "the peer", w.completed(r.cq, id+1, nil), c.peer)
		}
		Equal(w, "further dials", len(s.hooked), 0)
		Equal(w, "cancelled afterwards", c.Cancel(to(1)), 0)
		c.send(1, small)
		s.expect(weft.Any(), 1, small)
	})
}

func TestPostPeerCompletesAtOnceIfConnected(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c := w.open(nil, nil)
		v := c.vectorOf(w.server(nil, nil))
		peer := Must(v.Peer(w.ctx, 0))
		n := weft.Notify{CQ: Must(c.domain.NewCQ(1)), Counter: c.domain.NewCounter(), ID: 7}
		NoError(w, v.PostPeer(0, n))
		successes, _ := n.Counter.Count()
		Equal(w, "the count", successes, 1)
		ErrorIs(w, v.PostPeer(0, n), weft.ErrFull)
		Equal(w, "the peer", w.completed(n.CQ, 7, nil), peer)

		var out [1]weft.Completion
		Equal(w, "allocations", allocations(func() {
			if v.PostPeer(0, n) != nil || n.CQ.Poll(out[:]) != 1 {
				w.Fatal("the post has not completed")
			}
			if _, ok := v.Index(out[0].From); !ok {
				w.Fatal("the peer has no index")
			}
		}), 0)
	})
}

func TestAPostPeerThatIsRefusedNeverCompletes(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.open(nil, nil), w.slowServer()
		v, n := c.vectorOf(s.end), weft.Notify{CQ: Must(c.domain.NewCQ(1))}
		ErrorIs(w, v.PostPeer(1, n), weft.ErrOutOfRange)
		ErrorSays(w, v.PostPeer(0, weft.Notify{}), "needs a CQ or a Counter")
		ErrorSays(w, v.PostPeer(0, weft.Notify{Counter: s.domain.NewCounter()}), "another Domain")
		NoError(w, v.PostPeer(0, n))
		ErrorIs(w, v.PostPeer(0, n), weft.ErrFull)
		Equal(w, "cancelled", c.Cancel(n), 1)
		w.completed(n.CQ, 0, context.Canceled)
		Equal(w, "further completions", n.CQ.Poll(make([]weft.Completion, 1)), 0)
	})
}

func TestEveryCloseEndsAPostPeer(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for _, closer := range []string{"CQ", "Counter", "index", "vector", "endpoint", "domain"} {
			c, s := w.open(nil, nil), w.slowServer()
			v, n := c.vectorOf(s.end), weft.Notify{CQ: Must(c.domain.NewCQ(4)), Counter: c.domain.NewCounter()}
			NoError(w, errors.Join(v.PostPeer(0, n), v.PostPeer(0, n)))
			abandoned := Await(w, s.hooked)
			NoError(w, map[string]func() error{
				"CQ": n.CQ.Close, "Counter": n.Counter.Close, "index": func() error { return v.Remove(0) },
				"vector": v.Close, "endpoint": c.Close, "domain": c.domain.Close,
			}[closer]())
			if closer == "vector" || closer == "endpoint" || closer == "domain" {
				Equal(w, "a dial outlives the "+closer, vectorIsDialling(), false)
			}
			w.completed(n.CQ, 0, net.ErrClosed)
			w.completed(n.CQ, 0, net.ErrClosed)
			ErrorIs(w, v.PostPeer(0, n), when(closer == "index", weft.ErrOutOfRange, net.ErrClosed))
			Await(w, abandoned.Done())
			NoError(w, c.domain.Close())
			_, failures := n.Counter.Count()
			Equal(w, "the failures", failures, 2)
		}
	})
}

func TestPostPeerDialsAgain(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		var open atomic.Bool
		s := w.server(nil, &weft.EndpointConfig{Accept: func(*weft.Peer) error { return when(open.Load(), nil, errors.New("not yet")) }})
		c := w.open(nil, nil)
		v, r := c.vectorOf(s), c.receives()
		n := weft.Notify{CQ: r.cq}
		NoError(w, v.PostPeer(0, n))
		Equal(w, "the peer after a refusal", r.next(n, weft.ErrDenied).From, nil)
		open.Store(true)
		for range 3 {
			NoError(w, v.PostPeer(0, n))
			c.peer = r.next(n, nil).From
			c.send(1, small)
			s.expect(weft.Any(), 1, small)
			NoError(w, c.peer.Close())
		}
	})
}

func TestACancelledDialDoesNotFailALaterPost(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.open(nil, nil), w.slowServer()
		v, r := c.vectorOf(s.end), c.receives()
		n := weft.Notify{CQ: r.cq}
		ctx, cancel := context.WithCancel(w.ctx)
		blocking := Go(func() error { return errorOf(v.Peer(ctx, 0)) })
		Await(w, s.hooked)
		NoError(w, v.PostPeer(0, n))
		cancel()
		ErrorIs(w, Await(w, blocking), context.Canceled)

		Await(w, s.hooked)
		Equal(w, "cancelled", c.Cancel(n), 1)
		NoError(w, v.PostPeer(0, n))
		w.completed(r.cq, 0, context.Canceled)
		Await(w, s.hooked)
		s.admit()
		NoError(w, r.next(n, nil).From.Err())
	})
}

func TestPostPeerRacesCancelAndClose(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		for round := range Rounds(40) {
			c := w.open(nil, nil)
			v, counter := c.vectorOf(s, s), c.domain.NewCounter()
			var posted atomic.Uint64
			var posting sync.WaitGroup
			for i := range 4 {
				posting.Go(func() {
					n := weft.Notify{Counter: counter, ID: uint64(i)}
					for ; v.PostPeer(i%2, n) == nil; runtime.Gosched() {
						if posted.Add(1)%5 == 0 {
							c.Cancel(n)
						}
					}
				})
			}
			Eventually(w, "the posts have begun", func() bool { return posted.Load() > uint64(10*round) })
			_ = when(round%2 == 0, v.Close, c.Close)() // a connection that is being made may go unconfirmed
			posting.Wait()
			successes, failures := counter.Count()
			Equal(w, "the completions", successes+failures, posted.Load())
			_ = c.domain.Close()
		}
	})
}
