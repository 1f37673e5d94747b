package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

func (e *end) vectorOf(others ...*end) *weft.AddressVector {
	v := e.NewAddressVector()
	for _, other := range others {
		Must(v.Insert(other.addr))
	}
	return v
}

func TestTheIndicesOfAVectorAreDense(t *testing.T) {
	w := newWorld(t, transports[0])
	v := w.open(nil, nil).NewAddressVector()
	Equal(t, "the first indices", fmt.Sprint(Must(v.Insert("shm://a", "b:1", "tcp://c:1", "shm://a"))), "[0 1 2 3]")
	for _, bad := range []string{"nonsense", "shm://", "b:0"} {
		ErrorSays(t, errorOf(v.Insert("shm://fine", bad)), bad, "bad address")
	}
	NoError(t, errors.Join(v.Remove(0), v.Remove(3), v.Remove(1)))
	for _, index := range []int{-1, 1, 4} {
		ErrorIs(t, errorOf(v.Lookup(index)), weft.ErrOutOfRange)
		ErrorIs(t, errorOf(v.Peer(w.ctx, index)), weft.ErrOutOfRange)
		ErrorIs(t, v.Remove(index), weft.ErrOutOfRange)
	}
	Equal(t, "the next", fmt.Sprint(Must(v.Insert("d:1", "e:1", "f:1", "g:1"))), "[0 1 3 4]")
	Equal(t, "the addresses", Must(v.Lookup(2))+" "+Must(v.Lookup(3)), "tcp://c:1 f:1")
	NoError(t, errors.Join(v.Close(), v.Close()))
	ErrorIs(t, errorOf(v.Insert("h:1")), net.ErrClosed)
	ErrorIs(t, errorOf(v.Peer(w.ctx, 0)), net.ErrClosed)
}

func TestVectorsThatReachForEachOtherShareOnePeer(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for round := range Rounds(60) {
			var accepted atomic.Int32
			cfg := &weft.EndpointConfig{Accept: func(*weft.Peer) error {
				accepted.Add(1)
				return nil
			}}
			a, b := w.server(nil, cfg), w.server(nil, cfg)
			var reaching []<-chan error
			peers := make([]*weft.Peer, 4)
			for i, v := range []*weft.AddressVector{a.vectorOf(b), b.vectorOf(a), a.vectorOf(b), b.vectorOf(a)} {
				reach := func() (err error) {
					peers[i], err = v.Peer(w.ctx, 0)
					return err
				}
				if round%3 == 0 { // one after the other
					NoError(w, reach())
				}
				reaching = append(reaching, Go(reach))
			}
			for _, result := range reaching {
				NoError(w, Await(w, result))
			}
			a.peer, b.peer = peers[0], peers[1]
			Equal(w, "each end's two vectors agree", [2]*weft.Peer(peers[2:]), [2]*weft.Peer(peers))
			a.send(1, small)
			b.send(2, small)
			b.expect(weft.AnyFrom(b.peer), 1, small)
			a.expect(weft.AnyFrom(a.peer), 2, small)
			Equal(w, "the peers, and the calls of Accept", fmt.Sprint(len(a.Peers()), len(b.Peers()), accepted.Load()), "1 1 1")
			NoError(w, errors.Join(a.domain.Close(), b.domain.Close()))
		}
	})
}

func TestAVectorConnectsAgainAfterAFailure(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		a, b := w.server(nil, nil), w.server(nil, nil)
		ofA, ofB := a.vectorOf(b, b), b.vectorOf(a)
		for round := range 20 {
			a.peer, b.peer = Must(ofA.Peer(w.ctx, 0)), Must(ofB.Peer(w.ctx, 0))
			a.send(1, small)
			b.expect(weft.AnyFrom(b.peer), 1, small)
			NoError(w, when(round%2 == 0, a, b).peer.Close())
			Await(w, a.peer.Done())
			Await(w, b.peer.Done())
		}

		a.peer = Must(ofA.Peer(w.ctx, 0))
		Equal(w, "the peer at another index", Must(ofA.Peer(w.ctx, 1)), a.peer)
		Equal(w, "Dial makes a new peer", Must(a.Dial(w.ctx, b.addr)) != a.peer, true)
		b.peer = Must(ofB.Peer(w.ctx, 0))
		NoError(w, errors.Join(ofA.Remove(0), a.peer.Err(), ofA.Close()))
		ErrorIs(w, a.peer.Err(), net.ErrClosed)
		ErrorIs(w, errorOf(b.Recv(w.ctx, weft.AnyFrom(b.peer), nil)), io.EOF)
	})
}

func TestAVectorCanHoldItsOwnEndpoint(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		v := s.vectorOf(s, s)
		for range 2 {
			s.peer = Must(v.Peer(w.ctx, 0))
			Equal(w, "the peers", fmt.Sprint(s.Peers()), fmt.Sprint([]*weft.Peer{Must(v.Peer(w.ctx, 1))}))
			s.post(1, large)
			Equal(w, "the sender", s.expect(weft.AnyFrom(s.peer), 1, large).From, s.peer)
			NoError(w, s.attach(Must(s.domain.Alloc(8, readWrite))).PutWithNotice(w.ctx, 0, nil, 1))
			Equal(w, "the notice's", Must(s.RecvNotice(w.ctx)).From, s.peer)
			NoError(w, s.peer.Close())
		}
	})
}

func TestAVectorsPeerCanBeRefused(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for range 10 { // whichever end decides
			var open atomic.Bool
			s := w.server(nil, &weft.EndpointConfig{Accept: func(*weft.Peer) error { return when(open.Load(), nil, errors.New("not yet")) }})
			v := w.open(nil, nil).vectorOf(s)
			ErrorSays(w, errorOf(v.Peer(w.ctx, 0)), "not yet")
			open.Store(true)
			NoError(w, Must(v.Peer(w.ctx, 0)).Err())
		}
	})
}

func TestPostsThatWereHeldBackLeaveByThemselves(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		c, s := w.pair(nil)
		n := weft.Notify{Counter: c.domain.NewCounter()}
		for _, burst := range []uint64{1, 3, 100, 5000} {
			for i := range burst {
				NoError(w, c.peer.PostSend(i, nil, n))
			}
			for i := range burst {
				s.expect(weft.Any(), i, 0)
			}
		}
	})
}

func TestASlowAcceptDoesNotDisplaceALaterConnection(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		for range 6 { // whichever end decides
			var calls atomic.Int32
			hooked, release := make(chan *weft.Peer), make(chan struct{})
			b := w.server(nil, &weft.EndpointConfig{Accept: func(p *weft.Peer) error {
				if calls.Add(1) == 1 {
					hooked <- p
					<-release
				}
				return nil
			}})
			a := w.open(nil, nil)
			l := Must(a.Listen(w.address()))
			a.addr = l.Addr().String()
			ofA, ofB := a.vectorOf(b), b.vectorOf(a)
			ctx, cancel := context.WithCancel(w.ctx)
			first := Go(func() error { return errorOf(ofA.Peer(ctx, 0)) })
			abandoned := Await(w, hooked)
			cancel()
			ErrorIs(w, Await(w, first), context.Canceled)
			Await(w, abandoned.Done())
			Must(ofA.Peer(w.ctx, 0))
			live := Must(ofB.Peer(w.ctx, 0))
			close(release)
			NoError(w, l.Close())
			b.expectNothing(weft.Any())
			Equal(w, "the peer", Must(ofB.Peer(w.ctx, 0)), live)
		}
	})
}

func TestAReceiveFromOneselfAfterCloseGetsErrClosed(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		s := w.server(nil, nil)
		v := s.NewAddressVector()
		s.peer = Must(v.Peer(w.ctx, Must(v.Insert(s.addr))[0]))
		_, waiting := Asleep(w, func(ctx context.Context) error { return errorOf(s.Recv(ctx, weft.Match{From: s.peer, Tag: 2}, nil)) })
		s.send(1, small)
		NoError(w, s.peer.Close())
		ErrorIs(w, Await(w, waiting), net.ErrClosed)
		s.expect(weft.AnyFrom(s.peer), 1, small)
		ErrorIs(w, errorOf(s.Recv(w.ctx, weft.AnyFrom(s.peer), nil)), net.ErrClosed)
	})
}
