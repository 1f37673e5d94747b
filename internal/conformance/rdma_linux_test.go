package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/ibv"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
	"github.com/weft/weft/rdma"
)

// The tests here are about what only RDMA does. TestOverRDMA runs them with all the others.

func onRDMA(t *testing.T, test func(*world)) {
	if RDMAHost() == "" {
		t.Skip("TestOverRDMA runs this")
	}
	onEveryTransport(t, test)
}

// inGuest is for the tests that make devices, or read the counters of Soft-RoCE.
func inGuest(t *testing.T, test func(*world)) {
	if !InGuest() {
		t.Skip("TestOverRDMA runs this")
	}
	onEveryTransport(t, test)
}

func rdmaResources() string {
	if !InGuest() {
		return ""
	}
	return string(Must(exec.Command("rdma", "resource").Output()))
}

// on returns settings that use the device with this address, and never share memory.
func (w *world) on(ip string) *weft.Config {
	return w.driven(&rdma.Config{GID: netip.MustParseAddr(ip)})
}

func TestLongTransfersAreReadsAndWritesByTheDevice(t *testing.T) {
	inGuest(t, func(w *world) {
		const size = 9 << 20 // more than one stretch of a message
		x, buf := w.expose(layouts[1], size, readWrite), Pattern(1, size)
		for name, transfer := range map[string]func(){
			"Put":     func() { NoError(w, x.Put(w.ctx, 0, buf)) },
			"Get":     func() { NoError(w, x.Get(w.ctx, 0, buf)) },
			"message": func() { x.client.post(1, size); x.owner.expect(tag(1), 1, size) },
		} {
			CrossesDevice(w.T, size, func() {
				before := DeviceCount("rdma_sends")
				transfer()
				Equal(w, "the "+name+" has taken few sends", DeviceCount("rdma_sends")-before < 20, true)
			})
		}
	})
}

func TestMemoryInARegionIsNotCopied(t *testing.T) {
	onRDMA(t, func(w *world) {
		const size = 900 << 10 // too long for a message to be copied, and no buffer of a link has it
		x := w.expose(layouts[0], size, readWrite)
		x.fill(Pattern(1, size))
		own := Must(x.client.domain.Alloc(size, 0))
		NoError(w, x.Get(w.ctx, 0, own.Bytes()))
		Eventually(w, "the device has the region", func() bool {
			return strings.Count(string(Must(exec.Command("rdma", "resource", "show", "mr").Output())), fmt.Sprint("mrlen ", size)) == 2
		})
		x.fill(Pattern(2, size))
		NoError(w, x.Get(w.ctx, 0, own.Bytes()))
		w.same("the Get", own.Bytes(), Pattern(2, size))

		// A copy would be made by the processor, which may not write here. The device has the pages themselves.
		x.fill(Pattern(3, size))
		NoError(w, unix.Mprotect(own.Bytes(), unix.PROT_READ))
		NoError(w, x.Get(w.ctx, 0, own.Bytes()))
		x.owner.post(3, size)
		Must(x.client.Recv(w.ctx, tag(3), own.Bytes()))
		w.same("the Get and the message", own.Bytes(), Pattern(3, size))
		NoError(w, unix.Mprotect(own.Bytes(), unix.PROT_NONE))
		NoError(w, x.Put(w.ctx, 0, own.Bytes()))
		NoError(w, own.Close())
		x.holds(Pattern(3, size))
	})
}

func TestAStoppedOwnersDeviceServesItsMemory(t *testing.T) {
	onRDMA(t, func(w *world) {
		s := w.server(nil, nil)
		p, allocated, registered := s.spawnOwner("2")
		p.Stop()
		for i, r := range []*weft.Remote{allocated, registered} {
			got := make([]byte, large)
			NoError(w, errors.Join(r.Put(w.ctx, 0, Pattern(uint64(i), large)), r.Get(w.ctx, 0, got)))
			w.same("the Get", got, Pattern(uint64(i), large))
			ErrorIs(w, errorOf(weft.FetchAdd[uint64](Briefly(w), r, 0, 1)), context.DeadlineExceeded)
		}
	})
}

func TestTheDeviceReadsBehindAnEarlierGetByFrames(t *testing.T) {
	onRDMA(t, func(w *world) {
		s := w.server(nil, nil)
		p := s.spawn("own", "2", "several buffers")
		byDevice, byFrames := receiveKey(s.Endpoint, s.peer), receiveKey(s.Endpoint, s.peer)
		p.Stop()
		NoError(w, byFrames.PostGet(0, make([]byte, 8), weft.Notify{Counter: s.domain.NewCounter()}))
		ErrorIs(w, byDevice.Get(Briefly(w), 0, make([]byte, 8)), context.DeadlineExceeded)
		p.Continue()
		NoError(w, errors.Join(byDevice.Get(w.ctx, 0, make([]byte, 8)), s.peer.Flush(w.ctx)))
	})
}

// putAndRest posts Puts and a message behind them, and stops before it can have seen their ends.
func putAndRest(d *weft.Domain, e *weft.Endpoint, p *weft.Peer, _ []string) {
	r, n := receiveKey(e, p), weft.Notify{Counter: d.NewCounter()}
	data := Pattern(1, 2<<10) // all eight fit the smallest ring of a link
	for range 8 {
		must(r.PostPut(0, data, n))
	}
	must(p.Send(forever, 0, nil))
	must(unix.Kill(unix.Getpid(), unix.SIGSTOP))
	Say(fmt.Sprint(p.Flush(forever)))
	Hear()
}

func TestClosingARegionFailsNoPutThatHasArrived(t *testing.T) {
	onRDMA(t, func(w *world) {
		s := w.server(&weft.Config{Linger: Patience}, nil)
		region, p := Must(s.domain.Alloc(2<<10, readWrite)), s.spawn("put and rest")
		NoError(w, s.peer.Send(w.ctx, 0, region.Key()))
		p.AwaitStopped()
		closed := Go(region.Close)
		ErrorIs(w, errorOf(s.Recv(Briefly(w), tag(1), nil)), context.DeadlineExceeded)
		p.Continue()
		s.expect(tag(0), 0, 0)
		p.Expect("<nil>")
		NoError(w, Await(w, closed))
	})
}

// visit attaches the region whose key it is sent, and closes that again if told so.
func visit(_ *weft.Domain, e *weft.Endpoint, p *weft.Peer, args []string) {
	if r := receiveKey(e, p); args[0] == "close" {
		must(r.Close())
	}
	must(p.Send(forever, 0, nil))
	must(p.Flush(forever))
	Say("attached")
	Hear()
}

func TestOnlyAPeerThatKeepsAClosedRegionLosesItsConnection(t *testing.T) {
	onRDMA(t, func(w *world) {
		s := w.server(&weft.Config{Linger: time.Second}, nil)
		region, peers := Must(s.domain.Alloc(100, readWrite)), map[string]*weft.Peer{}
		for _, then := range []string{"keep", "close"} {
			p := s.spawn("visit", then)
			NoError(w, s.peer.Send(w.ctx, 0, region.Key()))
			s.expect(weft.AnyFrom(s.peer), 0, 0)
			p.Expect("attached")
			p.Stop()
			peers[then] = s.peer
		}
		running := s.join(nil)
		r := running.attach(region)
		NoError(w, region.Close())
		ErrorIs(w, r.Put(w.ctx, 0, []byte{1}), weft.ErrDenied)
		Await(w, peers["keep"].Done())
		ErrorSays(w, peers["keep"].Err(), "peer lost", "not let go")
		NoError(w, errors.Join(peers["close"].Err(), running.peer.Flush(w.ctx)))
	})
}

func TestACancelledSendWaitsUntilItsReaderHasLetGo(t *testing.T) {
	onRDMA(t, func(w *world) {
		for _, answers := range []bool{true, false} {
			s := w.server(&weft.Config{Linger: when(answers, Patience, time.Second/4)}, nil)
			reader, sent := s.raw(), s.post(1, large)
			reader.await(wire.Offer)
			reader.write(wire.Pull, 0, 1, nil)
			reader.await(wire.Source)
			cancelled := Go(func() error { return when(s.Cancel(sent) == 1, sent.Counter.Err(), nil) })
			if reader.await(wire.Withdraw); answers {
				ErrorIs(w, sent.Counter.Drain(Briefly(w)), context.DeadlineExceeded)
				reader.write(wire.Done, 0, 0, nil)
			}
			ErrorIs(w, Await(w, cancelled), context.Canceled)
			reader.sync()
			NoError(w, s.peer.Err())
		}
	})
}

func TestAClosingCQIsNotAtItsEndWhileAReaderHasABuffer(t *testing.T) {
	onRDMA(t, func(w *world) {
		s := w.server(&weft.Config{Linger: Patience}, nil)
		reader, r := s.raw(), s.receives()
		n := weft.Notify{CQ: r.cq}
		NoError(w, s.peer.PostSend(1, Pattern(1, large), n))
		reader.await(wire.Offer)
		reader.write(wire.Pull, 0, 1, nil)
		reader.await(wire.Source)
		closed := Go(r.cq.Close)
		reader.await(wire.Withdraw)
		r.expectNothing()
		reader.write(wire.Done, 0, 0, nil)
		r.next(n, net.ErrClosed)
		NoError(w, Await(w, closed))
		reader.leave()
	})
}

func TestGarbageCollectionAndExecCorruptNothing(t *testing.T) {
	onRDMA(t, func(w *world) {
		const size = 1 << 20
		x := w.expose(layouts[1], size, readWrite)
		ctx, stop := context.WithCancel(w.ctx)
		defer stop()
		rounds := make(chan int)
		churned := Go(func() (err error) {
			for n := 1; err == nil && ctx.Err() == nil; n++ {
				runtime.GC()
				debug.FreeOSMemory()
				err = exec.Command("true").Run()
				select {
				case rounds <- n:
				default:
				}
			}
			return err
		})
		for i, n := uint64(0), 0; n < 10; i++ {
			got := make([]byte, size)
			x.client.post(i, size)
			NoError(w, errors.Join(x.Put(w.ctx, 0, Pattern(i, size)), x.Get(w.ctx, 0, got)))
			w.same("the Get", got, Pattern(i, size))
			x.holds(got)
			if x.owner.expect(tag(i), i, size); i%4 == 3 {
				n = Await(w, rounds)
			}
		}
		stop()
		NoError(w, Await(w, churned))
	})
}

func TestLostRDMAPacketsLoseNothing(t *testing.T) {
	inGuest(t, func(w *world) {
		here, there, dropped := LossyCable(w.T, 2)
		server, client := w.on(here), w.on(there)
		// That timeout gives the shortest wait for a lost packet.
		client.PeerTimeout, server.PeerTimeout, client.Linger = 4*time.Second, 4*time.Second, Patience
		s := w.server(server, nil)
		w.exchangeAndClose(s.join(client), s, 14, 300<<10)
		Equal(w, "packets were dropped", dropped() > 0, true)
	})
}

func TestADeletedDeviceEndsEveryOperation(t *testing.T) {
	inGuest(t, func(w *world) {
		ip, remove := SpareDevice(w.T)
		s := w.server(w.on(ip), nil)
		idle, c := s.join(w.on(ip)), s.join(w.on(ip))
		clientEnded := c.traffic(Must(s.domain.Alloc(100<<10, readWrite)))
		serverEnded := s.traffic(Must(c.domain.Alloc(100<<10, readWrite)))
		awaitDeletion := remove()
		clientEnded()
		serverEnded()
		Await(w, idle.peer.Done())
		ErrorIs(w, idle.peer.Err(), weft.ErrPeerLost)
		awaitDeletion() // which needs every link to have let go of the device
		ErrorSays(w, errorOf(c.Dial(w.ctx, s.addr)), ip, "weft info")
	})
}

func TestTheRouteOfAPlainAddress(t *testing.T) {
	inGuest(t, func(w *world) {
		unreachable, _ := SpareDevice(w.T)
		with := func(ip string, change func(*weft.Config)) *weft.Config {
			cfg := w.on(ip)
			change(cfg)
			return cfg
		}
		host, secure := RDMAHost(), func(c *weft.Config) { c.TLS = mutualTLS() }
		for _, c := range []struct {
			server, client *weft.Config
			listen, dial   string
			want, says     string // no transport for an error
		}{
			{nil, nil, "", "", "shm", "share a kernel"},
			{w.on(host), w.on(host), "", "", "rdma", "not shared memory"},
			{w.on(host), nil, "", "tcp://", "tcp", "asks for TCP"},
			{w.on(host), with(unreachable, func(c *weft.Config) { c.PeerTimeout = 2 * time.Second }), "", "", "tcp", "a probe from"},
			{w.on("192.0.2.99"), w.on(host), "", "", "tcp", "this machine lacks"},
			{w.on("192.0.2.99"), w.on(host), "", "rdma://", "", "this machine lacks"},
			{with(host, func(c *weft.Config) { c.Transports = []string{"tcp"} }), w.on(host), "", "", "tcp", "rules it out"},
			{w.on(host), nil, "rdma://", "tcp://", "", "asks for"},
			{with(host, secure), with(host, secure), "", "", "tcp", "would leave TLS"},
			{with(host, secure), with(host, secure), "rdma://", "", "", "TLS"},
			{with(host, secure), with(host, secure), "", "rdma://", "", "TLS"},
			{with(host, secure), with(host, secure), "rdma://", "rdma://", "rdma", "asks for RDMA"},
		} {
			s, client := w.open(c.server, nil), w.open(c.client, nil)
			_, port, _ := net.SplitHostPort(strings.TrimPrefix(Must(s.Listen(c.listen+host+":0")).Addr().String(), c.listen))
			p, err := client.Dial(w.ctx, c.dial+net.JoinHostPort(host, port))
			if c.want == "" {
				ErrorIs(w, err, errors.ErrUnsupported)
				ErrorSays(w, err, c.says)
				continue
			}
			NoError(w, err)
			ErrorSays(w, errors.New(p.Info().Transport+": "+p.Info().Route), c.want+": ", c.says)
			client.peer = p
			client.send(1, small)
			Equal(w, "the server's transport", s.expect(tag(1), 1, small).From.Info().Transport, c.want)
		}
	})
}

func TestAPortThatIsDownNamesTheCure(t *testing.T) {
	inGuest(t, func(w *world) {
		ip, _ := SpareDevice(w.T)
		for _, port := range Must(rdma.Ports()) {
			for _, gid := range port.GIDs {
				if gid.Addr.String() != ip {
					continue
				}
				NoError(w, exec.Command("ip", "link", "set", gid.Interface, "down").Run())
				e := w.open(&weft.Config{RDMA: Must(rdma.New(&rdma.Config{Device: port.Device}))}, nil)
				ErrorSays(w, errorOf(e.Listen(w.address())), port.Device, "ip link set")
				return
			}
		}
		w.Fatal("no port has the address", ip)
	})
}

// cramped connects as an ordinary user that may lock so little that only the link's own buffers fit.
func cramped(args []string) {
	d := Must(weft.Open(secured(&weft.Config{Logger: slog.New(slog.NewTextHandler(sayer{}, &slog.HandlerOptions{Level: slog.LevelWarn}))})))
	must(unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 1200 << 10}))
	e := Must(d.NewEndpoint(nil))
	Say(errorOf(e.Dial(forever, args[0])).Error())
	must(unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 1200 << 10, Max: 1200 << 10}))
	p := Must(e.Dial(forever, args[0]))
	must(p.Send(forever, 1, Pattern(1, large)))
	must(p.Send(forever, 0, Must(d.Register(Pattern(2, large), readWrite)).Key()))
	Hear()
}

type sayer struct{}

func (sayer) Write(line []byte) (int, error) {
	Say(strings.TrimSpace(string(line)))
	return len(line), nil
}

func TestWithLittleLockedMemory(t *testing.T) {
	inGuest(t, func(w *world) {
		s := w.server(nil, nil)
		cmd := Command(w, "cramped", s.addr)
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		NoError(w, exec.Command("chmod", "666", "/dev/infiniband/uverbs0").Run())
		p := Run(w, cmd)
		ErrorSays(w, errors.New(p.Line()), "ulimit -l")
		s.peer = s.expect(tag(1), 1, large).From
		got := make([]byte, large)
		NoError(w, receiveKey(s.Endpoint, s.peer).Get(w.ctx, 0, got))
		w.same("the Get", got, Pattern(2, large))
		ErrorSays(w, errors.New(p.Line()), "a message is copied", "ulimit -l")
		ErrorSays(w, errors.New(p.Line()), "a region is copied", "ulimit -l")
	})
}

const streamed = 50_000

// drainSmall receives so many, and says how many calls that has taken.
func drainSmall(_ *weft.Domain, e *weft.Endpoint, p *weft.Peer, _ []string) {
	before, buf := ibv.Calls(), make([]byte, 8)
	for range streamed {
		Must(e.Recv(forever, weft.AnyFrom(p), buf))
	}
	must(p.Send(forever, ibv.Calls()-before, nil))
	_, _ = e.Recv(forever, weft.AnyFrom(p), buf) // until the end
}

// Polls that find nothing count too, and whatever else keeps the machine busy adds some. So there are a few tries.
func TestCallsIntoTheLibraryForEachSmallMessage(t *testing.T) {
	onRDMA(t, func(w *world) {
		for range 8 {
			sender, receiver := w.callsForEachMessage()
			w.Logf("calls into libibverbs for each message: %.3f by the sender, %.3f by the receiver", sender, receiver)
			if sender+receiver <= 0.25 {
				return
			}
		}
		w.Fatal("the two together never made 0.25 or fewer")
	})
}

func (w *world) callsForEachMessage() (sender, receiver float64) {
	s := w.server(nil, nil)
	defer s.spawn("drain").Kill()
	before, buf := ibv.Calls(), make([]byte, 8)
	cq, out := Must(s.domain.NewCQ(32)), make([]weft.Completion, 32)
	for sent := 0; sent < streamed; {
		if err := s.peer.PostSend(0, buf, weft.Notify{CQ: cq}); errors.Is(err, weft.ErrFull) {
			Must(cq.Wait(w.ctx, out))
		} else {
			NoError(w, err)
			sent++
		}
	}
	receiver = float64(Must(s.Recv(w.ctx, weft.Any(), nil)).Tag) / streamed
	return float64(ibv.Calls()-before) / streamed, receiver
}
