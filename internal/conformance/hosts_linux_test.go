package conformance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// The tests here run between two network namespaces, on plain host:port addresses.

// lostAfter is the shortest PeerTimeout that TCP keeps.
const lostAfter = 2 * time.Second

// portable is set by the build tag.
var portable bool

func onlyNative(t *testing.T) {
	if portable {
		t.Skip("the portable code has no shared memory, and leaves unacknowledged data to the kernel's own limit")
	}
}

// A network is a world with two hosts.
type network struct {
	*world
	here, there *Host
}

func betweenHosts(t *testing.T, test func(*network)) {
	if RDMAHost() != "" {
		t.Skip("this test is about TCP; rdma_linux_test.go has its like")
	}
	for _, way := range transports {
		if way.name == "tcp IPv6" || way.tls && !Repeated() { // for their credentials
			t.Run(when(way.tls, "TLS", "secret"), func(t *testing.T) {
				if way.tls {
					Long(t)
				}
				t.Setenv(wayVariable, way.name)
				n := &network{world: newWorld(t, way)}
				n.here, n.there = TwoHosts(t)
				test(n)
			})
		}
	}
}

func (n *network) serverHere(cfg *weft.Config) *end {
	s := n.open(cfg, nil)
	s.addr = Must(On(n.here, func() (*weft.Listener, error) { return s.Listen(n.here.IP + ":0") })).Addr().String()
	return s
}

func (e *end) dialFrom(h *Host, addr string) (err error) {
	e.peer, err = On(h, func() (*weft.Peer, error) { return e.Dial(e.w.ctx, addr) })
	return err
}

func (n *network) pairApart(cfg *weft.Config) (client, server *end) {
	client, server = n.open(cfg, nil), n.serverHere(cfg)
	NoError(n, client.dialFrom(n.there, server.addr))
	server.meetNewest()
	Equal(n, "the transport", client.peer.Info().Transport, "tcp")
	ErrorSays(n, errors.New(client.peer.Info().Route), when(portable, "shared memory needs", "different hosts"))
	return client, server
}

func (n *network) spawnThere(s *end, role string, args ...string) *Process {
	return Must(On(n.there, func() (*Process, error) { return s.spawn(role, args...), nil }))
}

func (n *network) filter(rule string) {
	n.here.Filter(rule)
	n.there.Filter(rule)
}

// traffic has e send a stream of messages, receive the other end's and use its memory, until each fails.
func (e *end) traffic(region *weft.Region) (ended func()) {
	r := e.attach(region)
	memoryEnded := e.hammer(r)
	sending := Go(func() (err error) {
		for i := uint64(0); err == nil; i++ {
			err = e.peer.Send(e.w.ctx, i, Pattern(i, streamSize(i)))
		}
		return err
	})
	receiving := Go(func() error {
		buf := make([]byte, large)
		for i := uint64(0); ; i++ {
			got, err := e.Recv(e.w.ctx, weft.AnyFrom(e.peer), buf)
			if err != nil {
				return err
			} else if got.Tag != i || !slices.Equal(buf[:got.Len], Pattern(i, streamSize(i))) {
				return fmt.Errorf("message %d is wrong: it has tag %d and %d bytes", i, got.Tag, got.Len)
			}
		}
	})
	return func() {
		e.w.Helper()
		memoryEnded(weft.ErrPeerLost)
		ErrorIs(e.w, Await(e.w, sending), weft.ErrPeerLost)
		ErrorIs(e.w, Await(e.w, receiving), weft.ErrPeerLost)
		ErrorIs(e.w, e.peer.Err(), weft.ErrPeerLost)
	}
}

// busyPair returns two ends in the middle of traffic both ways, and a check that all of it has ended.
func (n *network) busyPair(cfg *weft.Config, messages uint64) (ended func()) {
	c, s := n.pairApart(cfg)
	clientEnded := c.traffic(Must(s.domain.Alloc(100<<10, readWrite)))
	serverEnded := s.traffic(Must(c.domain.Alloc(100<<10, readWrite)))
	Eventually(n, "messages have crossed", func() bool {
		return min(c.Stats().MessagesReceived, s.Stats().MessagesReceived) >= messages
	})
	return func() {
		clientEnded()
		serverEnded()
	}
}

func TestAPartitionEndsEveryOperation(t *testing.T) {
	onlyNative(t)
	betweenHosts(t, func(n *network) {
		cfg := &weft.Config{PeerTimeout: lostAfter}
		busyEnded := n.busyPair(cfg, 10)
		idle, idleServer := n.pairApart(cfg)
		late, _ := n.pairApart(cfg)
		cut := time.Now()
		n.filter("drop")
		late.send(1, small) // from now on that connection is not idle, and gets no keepalive
		ErrorIs(n, late.peer.Flush(n.ctx), weft.ErrPeerLost)
		for _, e := range []*end{idle, idleServer, late} {
			Await(n, e.peer.Done())
			ErrorSays(n, e.peer.Err(), "peer lost", "stopped acknowledging")
		}
		busyEnded()
		// The kernel by itself would take a quarter of an hour.
		Equal(n, "it was noticed in time", time.Since(cut) < 4*lostAfter, true)
		ErrorSays(n, late.peer.Close(), "not confirmed")
	})
}

func TestAStoppedPeerIsLostOnlyWithItsHost(t *testing.T) {
	onlyNative(t)
	betweenHosts(t, func(n *network) {
		s := n.serverHere(&weft.Config{PeerTimeout: lostAfter})
		n.spawnThere(s, "idle").Stop()
		idle := s.peer
		owner := n.spawnThere(s, "own", "2")
		_, r := receiveKey(s.Endpoint, s.peer), receiveKey(s.Endpoint, s.peer)
		owner.Stop()
		done, data := s.domain.NewCounter(), Pattern(1, large)
		for range 10 {
			NoError(n, r.PostPut(0, data, weft.Notify{Counter: done}))
		}
		ctx, cancel := context.WithTimeout(n.ctx, 3*lostAfter)
		defer cancel()
		ErrorIs(n, done.Wait(ctx, 1), context.DeadlineExceeded)
		Equal(n, "the socket is full", s.peer.Stats().LinkStalls > 0, true)
		NoError(n, errors.Join(idle.Err(), s.peer.Err()))

		n.filter("drop")
		ErrorIs(n, done.Wait(n.ctx, 1), weft.ErrPeerLost)
		Await(n, idle.Done())
	})
}

func TestAResetInTheMiddleOfMessages(t *testing.T) {
	betweenHosts(t, func(n *network) {
		for round := range uint64(5) {
			n.filter("accept")
			ended := n.busyPair(nil, 3*round)
			n.filter("meta l4proto tcp tcp flags & rst == 0 reject with tcp reset")
			ended()
		}
	})
}

func TestPacketLossLosesNothing(t *testing.T) {
	betweenHosts(t, func(n *network) {
		n.filter("numgen random mod 100 < 2 counter drop")
		c, s := n.pairApart(&weft.Config{Linger: Patience})
		n.exchangeAndClose(c, s, 70, large)
		Equal(n, "packets were dropped", strings.Contains(n.here.Rules(), "packets 0 "), false)
	})
}

// exchangeAndClose has so many messages of up to size go each way, beside atomics, a Put and a Get, and checks all.
func (w *world) exchangeAndClose(c, s *end, count uint64, size int) {
	r, done := c.attach(Must(s.domain.Alloc(size, readWrite))), weft.Notify{Counter: c.domain.NewCounter()}
	for i := range count {
		NoError(w, weft.PostAtomic(r, 0, weft.OpSum, []uint8{1}, nil, nil, done))
		c.post(i, min(streamSize(i), size))
		s.post(i, min(streamSize(i), size))
	}
	NoError(w, r.PostPut(1, Pattern(1, size-1), done))
	for i := range count {
		s.expect(weft.Any(), i, min(streamSize(i), size))
		c.expect(weft.Any(), i, min(streamSize(i), size))
	}
	got := make([]byte, size)
	NoError(w, errors.Join(r.Get(w.ctx, 0, got), c.peer.Close()))
	w.same("the region", got, append([]byte{byte(count)}, Pattern(1, size-1)...))
	ErrorIs(w, errorOf(s.Recv(w.ctx, weft.AnyFrom(s.peer), got)), io.EOF)
}

// leave sends one message, closes and exits.
func leave(args []string) {
	tag := uint64(Must(strconv.Atoi(args[1])))
	p := Must(Must(Must(weft.Open(secured(&weft.Config{Linger: Patience}))).NewEndpoint(nil)).Dial(forever, args[0]))
	must(p.Send(forever, tag, Pattern(tag, leavingSize(tag))))
	must(p.Close())
}

func leavingSize(tag uint64) int { return []int{8, weft.EagerSize, 100 << 10, 1 << 20}[tag%4] }

func TestSendCloseExitAThousandTimes(t *testing.T) {
	const atOnce = 4
	times := when[uint64](Repeated(), 100, 500) // with each kind of credentials
	betweenHosts(t, func(n *network) {
		s := n.serverHere(nil)
		for first := uint64(0); first < times; first += atOnce {
			n.ctx = Context(n)
			var senders []*Process
			for i := first; i < first+atOnce; i++ {
				senders = append(senders, n.there.Start("leave", s.addr, fmt.Sprint(i)))
			}
			for j, sender := range senders {
				i := first + uint64(j)
				if leavingSize(i) <= weft.EagerSize {
					sender.Wait()
				}
				from := s.expect(tag(i), i, leavingSize(i)).From
				Await(n, from.Done())
				Equal(n, "how it ended", from.Err(), io.EOF)
				if leavingSize(i) > weft.EagerSize {
					sender.Wait()
				}
			}
		}
	})
}

// lend listens, and gives each peer the key of a region.
func lend(args []string) {
	d := Must(weft.Open(secured(nil)))
	key := Must(d.Alloc(8, readWrite)).Key()
	Must(Must(d.NewEndpoint(&weft.EndpointConfig{Accept: func(p *weft.Peer) error { return p.Send(forever, 0, key) }})).Listen(args[0]))
	Say("listening")
	Hear()
}

func TestDiallingBeforeTheServerIsUpAndAfterItsRestart(t *testing.T) {
	betweenHosts(t, func(n *network) {
		c, addr := n.open(nil, nil), n.there.IP+":7000"
		vector := c.NewAddressVector()
		Must(vector.Insert(addr))
		reach := func() (*weft.Peer, error) {
			return On(n.here, func() (*weft.Peer, error) { return vector.Peer(n.ctx, 0) })
		}
		var earlier []byte
		for range 3 {
			ErrorSays(n, c.dialFrom(n.here, addr), addr, "nobody listens")
			ErrorSays(n, errorOf(reach()), addr, "nobody listens")
			server := n.there.Start("lend", addr)
			server.Expect("listening")
			NoError(n, c.dialFrom(n.here, addr))
			p, key := Must(reach()), make([]byte, weft.MaxKeySize)
			key = key[:Must(c.Recv(n.ctx, weft.AnyFrom(p), key)).Len]
			Equal(n, "the fresh counter", Must(weft.FetchAdd[int64](n.ctx, Must(p.Attach(n.ctx, key)), 0, 1)), 0)
			if earlier != nil {
				ErrorIs(n, errorOf(p.Attach(n.ctx, earlier)), weft.ErrDenied)
			}
			earlier = key
			server.Kill()
			Await(n, p.Done())
		}
	})
}

// rank is one process of a job. It exchanges a message with every one, itself too, and says by what transports.
func rank(args []string) {
	me := Must(strconv.Atoi(args[0]))
	d := Must(weft.Open(secured(&weft.Config{PeerTimeout: 5 * Patience, Linger: Patience})))
	e := Must(d.NewEndpoint(nil))
	Say(Must(e.Listen(args[1] + ":0")).Addr().String())
	vector := e.NewAddressVector()
	ranks := Must(vector.Insert(strings.Fields(Hear())...))
	var all sync.WaitGroup
	for _, other := range ranks {
		all.Go(func() {
			p, buf := Must(vector.Peer(forever, other)), make([]byte, 1000)
			must(p.Send(forever, uint64(me), Pattern(uint64(me*len(ranks)+other), len(buf))))
			if m := Must(e.Recv(forever, weft.AnyFrom(p), buf)); m.From != p || m.Tag != uint64(other) ||
				!slices.Equal(buf, Pattern(uint64(other*len(ranks)+me), len(buf))) {
				panic(fmt.Sprintf("rank %d got a wrong message from rank %d", me, other))
			}
		})
	}
	all.Wait()
	Say("done")
	Hear()
	by := map[string]int{}
	for _, p := range e.Peers() {
		by[p.Info().Transport]++
	}
	Say(fmt.Sprint(by))
	Hear()
	must(d.Close())
}

func TestSixtyFourProcessesAllToAll(t *testing.T) {
	onlyNative(t)
	betweenHosts(t, func(n *network) {
		var ranks []*Process
		var addrs []string
		for i := range 64 {
			host := when(i%2 == 0, n.here, n.there)
			ranks = append(ranks, host.Start("rank", strconv.Itoa(i), host.IP))
			addrs = append(addrs, ranks[i].Line())
		}
		for _, step := range [][2]string{{strings.Join(addrs, " "), "done"}, {"count", "map[shm:32 tcp:32]"}, {"close", ""}} {
			for _, r := range ranks {
				r.Tell(step[0])
			}
			for _, r := range ranks {
				r.Expect(step[1])
			}
		}
		for _, r := range ranks {
			r.Wait()
		}
	})
}
