package conformance

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func TestPeersAndTheirInfo(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{Name: "server"})
		c := w.open(nil, &weft.EndpointConfig{Name: "client\x1b\xff"})
		first, second := Must(c.Dial(w.ctx, s.addr)), Must(c.Dial(w.ctx, s.addr))
		Equal(w, "the client's peers", slices.Equal(c.Peers(), []*weft.Peer{first, second}), true)
		inbound := s.Peers()
		Equal(w, "the server's peers", len(inbound), 2)

		out, in := first.Info(), inbound[0].Info()
		Equal(w, "names", [2]string{out.Name, in.Name}, [2]string{"server", "client\x1b\xff"})
		Equal(w, "directions", [2]bool{out.Inbound, in.Inbound}, [2]bool{false, true})
		Equal(w, "addresses", [2]string{out.Addr, in.Addr}, [2]string{s.addr, s.addr})
		Equal(w, "credentials", [3]int{in.PID, in.UID, in.GID},
			when(w.transport == "shm", [3]int{os.Getpid(), os.Geteuid(), os.Getegid()}, [3]int{0, -1, -1}))
		Equal(w, "the transports", [2]string{out.Transport, in.Transport}, [2]string{w.transport, w.transport})
		Equal(w, "there is a remote address", in.RemoteAddr.Addr().IsLoopback() || in.RemoteAddr.Addr().String() == RDMAHost(), !strings.HasPrefix(s.addr, "shm:"))
		Equal(w, "there is a TLS state", in.TLS != nil && out.TLS != nil, w.tls)
		Equal(w, "an ID for each endpoint", out.ID == second.Info().ID && out.ID != in.ID, true)

		NoError(w, first.Close())
		Await(w, inbound[0].Done())
		Equal(w, "the peers left", slices.Equal(s.Peers(), inbound[1:]) && slices.Equal(c.Peers(), []*weft.Peer{second}), true)
	})
}

func TestAnEndpointCanDialItself(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		s.peer = Must(s.Dial(w.ctx, s.addr))
		s.post(1, large)
		s.expect(weft.Any(), 1, large)
		NoError(w, s.domain.Close())
	})
}

func TestAcceptSeesEachPeerFirstAndMayRefuse(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		seen, verdicts := make(chan *weft.Peer), make(chan error)
		s := w.server(nil, &weft.EndpointConfig{Accept: func(p *weft.Peer) error {
			must(p.Send(w.ctx, 5, Pattern(5, small)))
			seen <- p
			return <-verdicts
		}})
		c := w.open(nil, nil)
		dial := func() (err error) {
			if c.peer, err = c.Dial(w.ctx, s.addr); err == nil {
				err = c.peer.Send(w.ctx, 1, nil)
			}
			return err
		}

		dialled := Go(dial)
		refused := Await(w, seen)
		verdicts <- errors.New("no room\x1b[2J")
		err := Await(w, dialled)
		ErrorIs(w, err, weft.ErrDenied)
		ErrorSays(w, err, `no room\x1b[2J`)
		Await(w, refused.Done())
		c.expectNothing(weft.Any())

		dialled = Go(dial)
		admitted := Await(w, seen)
		s.expectNothing(weft.Any())
		Equal(w, "peers before the verdict", len(s.Peers())+len(c.Peers()), 0)
		verdicts <- nil
		NoError(w, Await(w, dialled))
		Equal(w, "the sender", s.expect(weft.Any(), 1, 0).From, admitted)
		c.expect(weft.Any(), 5, small)
	})
}

func TestAGreetingThatAcceptLeavesToAGoroutineOutlivesItsClose(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		seen, verdicts := make(chan *weft.Peer), make(chan error)
		s := w.server(&weft.Config{Linger: Patience}, &weft.EndpointConfig{Accept: func(p *weft.Peer) error {
			seen <- p
			return <-verdicts
		}})
		c := w.open(nil, nil)
		for _, verdict := range []error{errors.New("no"), nil} {
			dialled := Go(func() error { return errorOf(c.Dial(w.ctx, s.addr)) })
			p := Await(w, seen)
			NoError(w, errors.Join(p.Send(w.ctx, 5, Pattern(5, small)), p.Flush(w.ctx)))
			closed := Go(p.Close)
			Eventually(w, "it is closing", func() bool { return errors.Is(p.PostSend(0, nil, weft.Notify{}), net.ErrClosed) })
			verdicts <- verdict
			Equal(w, "Dial and Close have succeeded", [2]bool{Await(w, dialled) == nil, Await(w, closed) == nil}, [2]bool{verdict == nil, verdict == nil})
		}
		c.expect(weft.Any(), 5, small)
		c.expectNothing(weft.Any())
	})
}

func TestClosingAListenerKeepsItsPeers(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.open(nil, nil)
		l := Must(s.Listen(w.address()))
		s.addr = l.Addr().String()
		c := s.join(nil)
		_, err := c.Listen(s.addr)
		ErrorIs(w, err, syscall.EADDRINUSE)
		s.join(nil) // the refused listener did no harm

		NoError(w, errors.Join(l.Close(), l.Close()))
		_, err = c.Dial(w.ctx, s.addr)
		ErrorSays(w, err, "nobody listens", s.addr)
		c.send(1, small)
		s.expect(weft.Any(), 1, small)
		Must(c.Listen(s.addr))
	})
}

func TestCloseDeliversWhatWasPosted(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, &weft.EndpointConfig{PeerBudget: 64 << 10})
		c := s.join(&weft.Config{Linger: Patience})
		const count = 100
		for i := range uint64(count) {
			c.post(i, streamSize(i))
		}
		closed := Go(c.domain.Close)
		for i := range uint64(count) {
			s.expect(weft.AnyFrom(s.peer), i, streamSize(i))
		}
		NoError(w, Await(w, closed))

		_, err := s.Recv(w.ctx, weft.AnyFrom(s.peer), nil)
		Equal(w, "a directed receive's error", err, io.EOF)
		Equal(w, "the peer's error", s.peer.Err(), io.EOF)
		ErrorIs(w, c.peer.Err(), net.ErrClosed)
		ErrorIs(w, s.peer.Send(w.ctx, 0, nil), weft.ErrPeerLost)
		ErrorIs(w, c.peer.Send(w.ctx, 0, nil), net.ErrClosed)
		s.expectNothing(weft.Any())
		NoError(w, errors.Join(s.peer.Flush(w.ctx), s.peer.Close(), s.peer.Close(), c.peer.Close(), c.Close(), c.domain.Close()))
	})
}

func TestCloseReportsWhatItDrops(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		for _, closer := range []func(*end) io.Closer{
			func(c *end) io.Closer { return c.peer },
			func(c *end) io.Closer { return c.Endpoint },
			func(c *end) io.Closer { return c.domain },
		} {
			c := s.join(&weft.Config{Linger: 20 * time.Millisecond})
			unwanted := c.post(1, large)
			ErrorSays(w, closer(c).Close(), "dropped 1")
			NoError(w, closer(c).Close())
			ErrorIs(w, unwanted.Counter.Wait(w.ctx, 1), net.ErrClosed)
			Await(w, s.peer.Done())
			s.awaitUnmatched(0)
		}
	})
}

func TestClosingAPeerKeepsWhatHadArrived(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		c.send(1, small)
		NoError(w, errors.Join(s.peer.Close(), c.peer.Close()))
		s.expect(weft.AnyFrom(s.peer), 1, small)
		_, err := s.Recv(w.ctx, weft.AnyFrom(s.peer), nil)
		ErrorIs(w, err, net.ErrClosed)
	})
}

func TestCloseEndsEveryWait(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		r := s.receives()
		posted := r.post(tag(9), 0)
		idleCQ, idleCounter := Must(s.domain.NewCQ(1)), s.domain.NewCounter()
		waits := []<-chan error{
			Go(func() error { _, err := s.Recv(forever, weft.Any(), nil); return err }),
			Go(func() error { _, err := s.Claim(forever, weft.AnyFrom(s.peer)); return err }),
			Go(func() error { _, err := idleCQ.Wait(forever, make([]weft.Completion, 1)); return err }),
			Go(func() error { return idleCounter.Wait(forever, 1) }),
			Go(func() error { return s.peer.Send(forever, 1, make([]byte, large)) }),
		}
		c.awaitUnmatched(1)
		ErrorSays(w, s.domain.Close(), "interrupted 1")
		for _, wait := range waits {
			ErrorIs(w, Await(w, wait), net.ErrClosed)
		}
		r.next(posted, net.ErrClosed)

		_, dial := s.Dial(w.ctx, s.addr)
		_, listen := s.Listen(w.address())
		_, endpoint := s.domain.NewEndpoint(nil)
		_, cq := s.domain.NewCQ(1)
		for _, err := range []error{dial, listen, endpoint, cq, s.peer.Flush(w.ctx),
			s.PostRecv(weft.Any(), nil, posted), s.peer.PostSend(0, nil, posted)} {
			ErrorIs(w, err, net.ErrClosed)
		}
	})
}

func TestCloseRacesWithEverything(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for round := range max(6*6, Rounds(100)) { // every pair of closers
			c, s := w.pair(nil)
			var running sync.WaitGroup
			keep := func(f func() error) {
				running.Go(func() {
					err := f()
					for err == nil {
						err = f()
					}
					if !errors.Is(err, net.ErrClosed) && !errors.Is(err, weft.ErrPeerLost) && !errors.Is(err, io.EOF) {
						w.Errorf("unexpected error: %v", err)
					}
				})
			}
			for _, e := range []*end{c, s} {
				for _, size := range []int{8, 200 << 10} {
					out, in := make([]byte, size), make([]byte, size)
					keep(func() error { return e.peer.Send(w.ctx, uint64(size), out) })
					keep(func() error { _, err := e.Recv(w.ctx, weft.Match{From: e.peer, Tag: uint64(size)}, in); return err })
				}
			}
			Eventually(w, "there is traffic", func() bool { return s.Stats().MessagesReceived > uint64(round) })
			closers := []io.Closer{c.peer, c.Endpoint, c.domain, s.peer, s.Endpoint, s.domain}
			for _, closer := range []io.Closer{closers[round%6], closers[round/6%6]} {
				running.Go(func() { _ = closer.Close() })
			}
			running.Wait()
			_, _ = c.domain.Close(), s.domain.Close()
		}
	})
}

// usage is what a process must give back.
type usage struct{ goroutines, descriptors, mappings int }

func currentUsage() usage {
	return usage{runtime.NumGoroutine(), len(Must(os.ReadDir("/proc/self/fd"))),
		bytes.Count(Must(os.ReadFile("/proc/self/maps")), []byte("memfd:"))}
}

func liveHeap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestTenThousandConnectionsLeaveNothing(t *testing.T) {
	Long(t)
	onEveryTransport(t, func(w *world) {
		s, c := w.server(nil, nil), w.open(nil, nil)
		cycle := func(times int) {
			for i := range times {
				c.peer = Must(c.Dial(w.ctx, s.addr))
				c.send(1, 600)
				from := s.expect(weft.Any(), 1, 600).From
				NoError(w, []*weft.Peer{c.peer, from}[i%2].Close()) // the other end never calls Close
			}
		}
		before, resources := currentUsage(), rdmaResources()
		cycle(when(InGuest(), 10, 100))
		growth := func() int64 {
			heap := liveHeap()
			cycle(when(InGuest(), 200, when(Repeated() || w.tls, 1000, 10_000)))
			Eventually(w, "goroutines, descriptors and mappings are back", func() bool {
				now := currentUsage()
				return now.goroutines <= before.goroutines && now.descriptors <= before.descriptors && now.mappings <= before.mappings
			})
			Eventually(w, "the RDMA device has all back", func() bool { return rdmaResources() == resources })
			return liveHeap() - heap
		}
		// A leak grows in every round. The pool of buffers grows only when more links than ever overlap.
		for round, grown := 1, growth(); grown > 10_000*16; round, grown = round+1, growth() {
			if round == 3 {
				w.Fatalf("the heap keeps growing, last by %d bytes", grown)
			}
		}
	})
}

func TestADomainLeavesNothing(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		before := currentUsage()
		c, s := w.pair(nil)
		c.post(1, large)
		s.expect(weft.Any(), 1, large)
		NoError(w, errors.Join(s.domain.Close(), c.domain.Close()))
		after := currentUsage() // at once; goleak looks after the goroutines
		Equal(w, "descriptors and mappings", after.descriptors <= before.descriptors && after.mappings <= before.mappings, true)
	})
}

func TestBothEndsCloseAtOnceWithoutLoss(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s, c := w.server(nil, nil), w.open(nil, nil)
		for range when(InGuest(), 60, 300) {
			c.peer = Must(c.Dial(w.ctx, s.addr))
			s.meetNewest()
			leave := func(e *end) error {
				sendErr := e.peer.Send(w.ctx, 1, nil) // fails if the other end was quicker
				if err := e.peer.Close(); sendErr == nil {
					return err
				}
				return nil
			}
			other := Go(func() error { return leave(c) })
			NoError(w, errors.Join(leave(s), Await(w, other)))
		}
		Equal(w, "messages that arrived", s.Stats().Unmatched+c.Stats().Unmatched, int(s.Stats().MessagesSent+c.Stats().MessagesSent))
	})
}

func TestADialThatRunsOutOfTimeSaysSo(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s, c := w.server(nil, nil), w.open(nil, nil)
		for i := range time.Duration(400) {
			ctx, cancel := context.WithTimeout(w.ctx, i*time.Microsecond/2)
			if p, err := c.Dial(ctx, s.addr); err != nil {
				ErrorIs(w, err, context.DeadlineExceeded)
			} else {
				NoError(w, p.Close())
			}
			cancel()
		}
	})
}
