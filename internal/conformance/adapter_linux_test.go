package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/bits"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rdma"
)

// The tests here count what Weft asks of libibverbs, and show it adapters that Soft-RoCE differs from. Both ends are in this
// process unless a test says otherwise, and the counts are of the two together.

// TestWithAStandInAdapter also repeats the tests that depend most on shared receive buffers, which Soft-RoCE cannot have by itself.
func TestWithAStandInAdapter(t *testing.T) {
	if RDMAHost() != "" {
		t.Skip("this run is over RDMA")
	}
	RunWithStandIn(t, 6*time.Minute, StandInOptions{Hardware: true},
		"-test.run=^Test(Adapter.*|NoSenderIsHeldBackForGood|AFloodStays.*|EveryCallRacesEveryClose|.*RDMAPacketsLoseNothing|UnreceivedMessagesLeave.*)$")
}

func withStandIn(t *testing.T, test func(*world)) {
	if !HasStandIn() {
		t.Skip("TestWithAStandInAdapter runs this")
	}
	onEveryTransport(t, test)
}

// streamTo sends buf so many times, with a few on their way at once.
func (e *end) streamTo(other *end, buf, into []byte, count int) {
	e.w.Helper()
	const window = 4
	sent := weft.Notify{Counter: e.domain.NewCounter()}
	for i := range count + window {
		if i < count {
			NoError(e.w, e.peer.PostSend(1, buf, sent))
		}
		if i >= window {
			clear(into[:8])
			Must(other.Recv(e.w.ctx, tag(1), into))
			e.w.same("the message", into, buf)
		}
	}
	NoError(e.w, sent.Counter.Drain(e.w.ctx))
}

func (e *end) regionOf(content []byte) []byte {
	buf := Must(e.domain.Alloc(len(content)+200, 0)).Bytes()[100:][:len(content)]
	copy(buf, content)
	return buf
}

func TestAdapterRegistersNothingForEachMessage(t *testing.T) {
	withStandIn(t, func(w *world) {
		c, s := w.pair(nil)
		verbs, pooled := StandIn(w), Must(Must(c.peer.NewPool(4<<20, 1)).Get(w.ctx))
		copy(pooled, Pattern(1, 4<<20))
		for _, m := range []struct {
			name      string
			buf, into []byte
			count     int
			binds     bool
		}{
			{"64 KiB from the heap", Pattern(1, 64<<10), make([]byte, 64<<10), 200, false},
			{"64 KiB from a region", c.regionOf(Pattern(2, 64<<10)), make([]byte, 64<<10), 200, true},
			{"4 MiB from a region", c.regionOf(Pattern(3, 4<<20)), s.regionOf(make([]byte, 4<<20)), 10, true},
			{"4 MiB from a pool", pooled, make([]byte, 4<<20), 6, true},
		} {
			c.streamTo(s, m.buf, m.into, min(m.count/2, 40))
			before := verbs.Counts()
			c.streamTo(s, m.buf, m.into, m.count)
			after := verbs.Counts()
			w.Logf("%d of %s: %d registrations, %d new windows", m.count, m.name,
				after.Registrations-before.Registrations, after.WindowAllocations-before.WindowAllocations)
			Equal(w, "the registrations for "+m.name, after.Registrations, before.Registrations)
			Equal(w, "the bytes that windows were bound to", after.BoundBytes-before.BoundBytes, when(m.binds, m.count*len(m.buf), 0))
			Equal(w, "the windows still bound", after.Binds-before.Binds, after.Invalidates-before.Invalidates)
			Equal(w, "the registrations that a peer can use", after.RemoteRegistrations, 0)
		}
	})
}

func TestAdapterReadsAfterOneTrip(t *testing.T) {
	withStandIn(t, func(w *world) {
		const size = 4 << 20
		c, s := w.pair(nil)
		verbs, into := StandIn(w), make([]byte, size)
		for name, buf := range map[string][]byte{"the heap": Pattern(1, size), "a region": c.regionOf(Pattern(1, size))} {
			c.streamTo(s, buf, into, 2)
			NoError(w, errors.Join(c.peer.Flush(w.ctx), s.peer.Flush(w.ctx)))
			received := weft.Notify{Counter: s.domain.NewCounter()}
			NoError(w, s.PostRecv(tag(1), into, received))
			verbs.Set(VerbsSwitches{HoldReads: true})
			before := verbs.Counts()
			sent := Go(func() error { return c.peer.Send(w.ctx, 1, buf) })
			Eventually(w, "the first read is posted", func() bool { return verbs.Counts().Reads > before.Reads })
			Equal(w, "the packets before it, from "+name, verbs.Counts().Sends-before.Sends, 1)
			verbs.Set(VerbsSwitches{})
			NoError(w, errors.Join(Await(w, sent), received.Counter.Drain(w.ctx)))
		}
	})
}

func TestAdapterRegistersTheNextStretchWhileOneIsRead(t *testing.T) {
	withStandIn(t, func(w *world) {
		const size = 17 << 20
		c, s := w.pair(nil)
		verbs, receives := StandIn(w), s.receives()
		verbs.Set(VerbsSwitches{HoldReads: true})
		received, sent := receives.post(tag(1), size), c.post(1, size)
		Eventually(w, "two stretches are registered", func() bool { return verbs.Counts().RemoteRegistrations == 2 })
		verbs.Set(VerbsSwitches{FailRegistrationsFrom: 1 << 20}) // the third comes in pieces
		receives.expect(received, 1, size)
		NoError(w, sent.Counter.Drain(w.ctx))
		Equal(w, "the registrations that are left for the peer", verbs.Counts().RemoteRegistrations, 0)
	})
}

// crowd makes so many connections, and echoes on all.
func crowd(args []string) {
	e := Must(Must(weft.Open(secured(nil))).NewEndpoint(nil))
	for range Must(strconv.Atoi(args[1])) {
		Must(e.Dial(forever, args[0]))
	}
	Say("connected")
	go Hear()
	echo(e, weft.Any())
}

func TestAdapterPinsLittleForIdlePeers(t *testing.T) {
	for name, switches := range map[string]VerbsSwitches{"shared receives": {}, "own receives": {NoSRQs: true}} {
		t.Run(name, func(t *testing.T) {
			withStandIn(t, func(w *world) {
				verbs := StandIn(w)
				verbs.Set(switches)
				before, s := verbs.Counts(), w.server(w.driven(nil), nil)
				Start(w, "crowd", s.addr, "200").Expect("connected")
				for _, s.peer = range s.Peers() {
					s.send(1, small)
					s.expect(tag(1), 1, small)
				}
				idle := verbs.Counts()
				w.Logf("200 peers: %.1f MiB, %d completion queues, %d shared receive queues, %d opens of a device",
					float64(idle.RegisteredBytes-before.RegisteredBytes)/(1<<20), idle.CQs-before.CQs, idle.SRQs-before.SRQs, idle.Opens-before.Opens)
				Equal(w, "at most 32 MiB are pinned", idle.RegisteredBytes-before.RegisteredBytes <= 32<<20, true)
				Equal(w, "the queues", fmt.Sprint(idle.CQs-before.CQs, idle.SRQs-before.SRQs), when(switches.NoSRQs, "2 0", "2 2"))
				Equal(w, "the interrupt vectors", bits.OnesCount64(idle.Vectors), 2)
				Equal(w, "the device was opened for few dials", idle.Opens-before.Opens <= 5, true)

				s.send(2, 300<<10)
				s.expect(tag(2), 2, 300<<10)
				Eventually(w, "a busy peer has more", func() bool { return verbs.Counts().Registrations > idle.Registrations })
				Eventually(w, "all but receive buffers go back", func() bool {
					return verbs.Counts().RegisteredBytes <= idle.RegisteredBytes+when(switches.NoSRQs, 256<<10, 0)
				})
			})
		})
	}
}

func TestAdapterIsPolledOnceForManyPeers(t *testing.T) {
	withStandIn(t, func(w *world) {
		const peers = 32
		verbs, s := StandIn(w), w.server(w.driven(nil), nil)
		Start(w, "crowd", s.addr, strconv.Itoa(peers)).Expect("connected")
		cq, out := Must(s.domain.NewCQ(2*peers)), make([]weft.Completion, 2*peers)
		empty := Must(s.domain.NewCQ(1))
		var polls []int
		for range 21 {
			for _, p := range s.Peers() {
				NoError(w, s.PostRecv(weft.AnyFrom(p), nil, weft.Notify{CQ: cq}))
			}
			for _, p := range s.Peers() {
				NoError(w, p.Send(w.ctx, 0, nil))
			}
			before := verbs.Counts().Polls
			empty.Poll(out) // that makes one pass
			polls = append(polls, verbs.Counts().Polls-before)
			for n := 0; n < peers; {
				n += Must(cq.Wait(w.ctx, out))
			}
		}
		slices.Sort(polls)
		w.Log("polls during one pass, with those of other goroutines:", polls)
		Equal(w, "the median is 1 or 2", slices.Contains([]int{1, 2}, polls[len(polls)/2]), true)
	})
}

// undisturbed checks that the endpoint serves a peer, and answers for all of them.
func (e *end) undisturbed(other *end) {
	e.w.Helper()
	for range 20 {
		other.send(7, small)
		NoError(e.w, e.expect(tag(7), 7, small).From.Send(e.w.ctx, 8, Pattern(8, small)))
		other.expect(tag(8), 8, small)
	}
	Equal(e.w, "the peers", len(e.Peers()), 2)
	e.Stats()
}

func TestAdapterThatIsSlowToRegisterHoldsUpNoOtherPeer(t *testing.T) {
	withStandIn(t, func(w *world) {
		const size = 2 << 20
		s := w.server(nil, nil)
		other, c := s.join(nil), s.join(nil)
		region, verbs := Must(s.domain.Alloc(size, readWrite)), StandIn(w)
		for _, operation := range []func() error{
			func() error { return s.peer.Send(w.ctx, 1, Pattern(1, size)) },
			func() error { return errorOf(c.peer.Attach(w.ctx, region.Key())) },
		} {
			verbs.Set(VerbsSwitches{HoldRegistrationsFrom: size})
			ended := Go(operation)
			received := weft.Notify{Counter: c.domain.NewCounter()}
			NoError(w, c.PostRecv(tag(1), make([]byte, size), received))
			Eventually(w, "the registration has begun", func() bool { return verbs.Counts().HeldRegistrations == 1 })
			s.undisturbed(other)
			verbs.Set(VerbsSwitches{})
			NoError(w, Await(w, ended))
		}
	})
}

func TestAdapterThatIsSlowAfterACancelHoldsUpNoOtherPeer(t *testing.T) {
	withStandIn(t, func(w *world) {
		const size = 2 << 20
		s := w.server(&weft.Config{PeerTimeout: Patience}, nil)
		other, c := s.join(nil), s.join(&weft.Config{Linger: Patience})
		verbs, into := StandIn(w), s.regionOf(make([]byte, size))
		far := Must(c.domain.Alloc(size, readWrite))
		remote, sent := s.attach(far), weft.Notify{Counter: c.domain.NewCounter()}
		get := func(ctx context.Context) error { return remote.Get(ctx, 0, into) }
		receive := func(ctx context.Context) error {
			NoError(w, c.peer.PostSend(5, Pattern(5, size), sent))
			return errorOf(s.Recv(ctx, tag(5), into))
		}
		for _, step := range []struct {
			start func(context.Context) error
			stop  func(cancel func())
			want  error
		}{
			{get, func(cancel func()) { cancel() }, context.Canceled},
			{receive, func(cancel func()) { cancel() }, context.Canceled},
			{receive, func(cancel func()) { c.Cancel(sent); cancel() }, context.Canceled},
			{get, func(func()) { _ = remote.Close() }, net.ErrClosed},
		} {
			verbs.Set(VerbsSwitches{HoldReads: true})
			ctx, cancel := context.WithCancel(w.ctx)
			ended := Go(func() error { return step.start(ctx) })
			Eventually(w, "the device has a read", func() bool { return verbs.Counts().HeldRequests > 0 })
			stopped := Go(func() error { step.stop(cancel); return nil })
			s.undisturbed(other)
			Equal(w, "the calls that have ended while the device has their buffer", len(ended), 0)
			verbs.Set(VerbsSwitches{})
			if err := Await(w, ended); err != nil { // the bytes can win against the cancel
				ErrorIs(w, err, step.want)
			}
			NoError(w, Await(w, stopped))
			cancel()
			c.Cancel(sent)
			c.exchange(s)
		}
	})
}

func TestAdapterThatNeverFinishesACancelledReadLosesTheConnection(t *testing.T) {
	withStandIn(t, func(w *world) {
		s := w.server(&weft.Config{PeerTimeout: 4 * time.Second}, nil)
		remote := s.attach(Must(s.join(nil).domain.Alloc(8, readWrite)))
		StandIn(w).Set(VerbsSwitches{HoldReads: true})
		ErrorIs(w, remote.Get(Briefly(w), 0, make([]byte, 8)), context.DeadlineExceeded)
		Await(w, s.peer.Done())
		ErrorSays(w, s.peer.Err(), "peer lost", "has not finished an operation that was cancelled")
	})
}

// logged returns a logger, and its warnings.
func logged() (*slog.Logger, chan string) {
	lines := make(lineWriter, 100)
	return slog.New(slog.NewTextHandler(lines, &slog.HandlerOptions{Level: slog.LevelWarn})), lines
}

type lineWriter chan string

func (l lineWriter) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestAdapterThatCannotRegisterAMessageIsLogged(t *testing.T) {
	withStandIn(t, func(w *world) {
		logger, lines := logged()
		s := w.server(nil, nil)
		c := s.join(&weft.Config{Logger: logger})
		StandIn(w).Set(VerbsSwitches{FailRegistrationsFrom: 600 << 10})
		c.exchange(s)
		ErrorSays(w, errors.New(Await(w, lines)), "a message is copied", "cannot allocate memory")
	})
}

func TestAdapterRelaxesOrderExceptForAPeersWrites(t *testing.T) {
	withStandIn(t, func(w *world) {
		verbs := StandIn(w)
		for _, relaxedOnly := range []bool{false, true} {
			verbs.Set(VerbsSwitches{RelaxedKeysOnly: relaxedOnly})
			before := verbs.Counts()
			x := w.expose(layouts[0], 64<<10, readWrite)
			x.client.exchange(x.owner)
			posted := weft.Notify{Counter: x.client.domain.NewCounter()}
			for i := range uint64(8) {
				NoError(w, x.PostPut(0, Pattern(i, 64<<10), posted))
			}
			NoError(w, x.client.peer.Flush(w.ctx))
			x.holds(Pattern(7, 64<<10))
			after := verbs.Counts()
			Equal(w, "the strict registrations", after.Registrations-after.Relaxed-(before.Registrations-before.Relaxed), when(relaxedOnly, 0, 1))
			Equal(w, "the relaxed ones that a peer can write", after.RelaxedRemoteWrite, 0)
			Equal(w, "the device has written", after.Writes > before.Writes, !relaxedOnly)
		}
	})
}

func TestAdapterOfAnotherKind(t *testing.T) {
	infiniBand := func(keys ...uint16) (s VerbsSwitches) {
		s.InfiniBand = true
		copy(s.PKeys[:], keys)
		return s
	}
	for name, c := range map[string]struct {
		switches  VerbsSwitches
		config    rdma.Config
		transport string
		says      string
		holds     func(VerbsCounts) bool
	}{
		"InfiniBand":               {infiniBand(), rdma.Config{}, "rdma", "InfiniBand, partition 0x7fff", func(c VerbsCounts) bool { return !c.Global }},
		"a virtual function":       {VerbsSwitches{InfiniBand: true, GRHRequired: true}, rdma.Config{}, "rdma", "InfiniBand", func(c VerbsCounts) bool { return c.Global }},
		"a tenant's partition":     {infiniBand(0x7fff, 0, 0x8005), rdma.Config{}, "rdma", "partition 0x5", func(c VerbsCounts) bool { return c.PKeyIndex == 2 }},
		"a chosen partition":       {infiniBand(0xffff, 0x8009), rdma.Config{Partition: 9}, "rdma", "partition 0x9", func(c VerbsCounts) bool { return c.PKeyIndex == 1 }},
		"a missing partition":      {infiniBand(), rdma.Config{Partition: 9}, "tcp", "partition 0x9", nil},
		"only limited members":     {infiniBand(0x7fff), rdma.Config{}, "tcp", "no two ports suit", nil},
		"a traffic class":          {VerbsSwitches{}, rdma.Config{TrafficClass: 106}, "rdma", "traffic class 106", func(c VerbsCounts) bool { return c.TrafficClass == 106 }},
		"a slow neighbour":         {VerbsSwitches{TimeOutConnects: 2}, rdma.Config{}, "rdma", "the only pair", func(c VerbsCounts) bool { return c.TimedOutConnects >= 2 }},
		"no neighbour":             {VerbsSwitches{TimeOutConnects: 3}, rdma.Config{}, "tcp", "timed out", nil},
		"a path of 1500 bytes":     {VerbsSwitches{DropSendsAbove: 1024}, rdma.Config{}, "rdma", "a probe with an MTU of 4096", func(c VerbsCounts) bool { return c.PathMTU == 1024 }},
		"a path for short packets": {VerbsSwitches{DropSendsAbove: 100}, rdma.Config{}, "tcp", "a probe with an MTU of 1024", nil},
		"no chained empty send":    {VerbsSwitches{FailChainedEmptySends: true}, rdma.Config{}, "rdma", "", func(c VerbsCounts) bool { return c.ChainedEmptySends == 0 }},
		"no windows":               {VerbsSwitches{NoWindows: true}, rdma.Config{}, "rdma", "no memory windows", nil},
	} {
		t.Run(name, func(t *testing.T) {
			withStandIn(t, func(w *world) {
				verbs := StandIn(w)
				verbs.Set(c.switches)
				s, client := w.open(w.driven(&c.config), nil), w.open(w.driven(&c.config), nil)
				client.peer = Must(client.Dial(w.ctx, Must(s.Listen(net.JoinHostPort(RDMAHost(), "0"))).Addr().String()))
				s.meetNewest()
				for _, e := range []*end{client, s} {
					Equal(w, "the transport, with the route "+e.peer.Info().Route, e.peer.Info().Transport, c.transport)
					e.routeSays(c.says)
				}
				client.exchange(s)
				client.streamTo(s, client.regionOf(Pattern(1, 600<<10)), make([]byte, 600<<10), 3)
				Equal(w, "the counts are right", c.holds == nil || c.holds(verbs.Counts()), true)
			})
		})
	}
}

func TestAdapterThatRefusesSharedBuffersGetsItsOwn(t *testing.T) {
	withStandIn(t, func(w *world) {
		StandIn(w).Set(VerbsSwitches{SeparateDomains: true})
		cfg := w.driven(nil)
		s := w.server(cfg, nil)
		for _, says := range []string{"has failed", "MTU 4096: the only pair"} {
			c := s.join(cfg)
			c.routeSays(says)
			Equal(w, "the buffers are shared", strings.Contains(c.peer.Info().Route, "shared receive buffers"), false)
			c.exchange(s)
		}
	})
}

func TestAdapterServesAStoppedOwnerThatOthersFlood(t *testing.T) {
	withStandIn(t, func(w *world) {
		p, c := Start(w, "serve region", w.address()), w.open(nil, nil)
		addr := p.Line()
		var peers []*weft.Peer
		for range 12 { // with all their credit, they have more packets than one chunk of buffers
			peers = append(peers, Must(c.Dial(w.ctx, addr)))
		}
		c.peer = peers[0]
		remote := receiveKey(c.Endpoint, c.peer)
		p.Stop()
		for _, peer := range peers {
			for peer.Send(Briefly(w), 1, make([]byte, 6<<10)) == nil && peer.TrySend(weft.Outgoing{Tag: 1}) == nil {
				continue
			}
		}
		NoError(w, remote.Get(w.ctx, 0, make([]byte, 8)))
		p.Kill()
	})
}

// serveRegion sends each peer the key of a region.
func serveRegion(args []string) {
	d := Must(weft.Open(secured(nil)))
	key := Must(d.Alloc(8, readWrite)).Key()
	e := Must(d.NewEndpoint(&weft.EndpointConfig{Accept: func(p *weft.Peer) error {
		return p.PostSend(0, key, weft.Notify{Counter: d.NewCounter()})
	}}))
	Say(Must(e.Listen(args[0])).Addr().String())
	Hear()
}

func TestAdapterGetsSharedBuffersBackFromLinksThatEnd(t *testing.T) {
	withStandIn(t, func(w *world) {
		cfg := w.driven(nil)
		s := w.server(cfg, nil)
		c := s.join(cfg)
		first := s.peer
		c.routeSays("shared receive buffers")
		for range 16 { // together they leave more packets unread than there are buffers
			unread := s.rawOn(cfg, 0)
			for range 14 {
				s.send(1, 12<<10)
			}
			unread.die()
			Await(w, s.peer.Done())
		}
		s.peer = first
		c.exchange(s)
	})
}
