package provider

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
)

func TestDeathOfAPeer(t *testing.T) {
	n := newNode(t, Config{})
	p := Start(t, "mortal", n.e.Name().String())
	peer := n.av.Insert(netip.MustParseAddrPort(p.Line()))
	n.post(peer, 2, 1)
	p.Kill()
	n.expectEnd(1, fi.ECONNRESET)
	n.expect(peer, 1, "last")
	n.post(peer, 1, 2)
	n.expectEnd(2, fi.Errno(unix.ECONNREFUSED))
	NoError(t, n.e.Send(&Request{Kind: fi.Tagged | fi.Send, Addr: peer, Context: 3}))
	n.expectEnd(3, fi.Errno(unix.ECONNREFUSED))
}

func TestDirectedReceiveOutlastsACleanClose(t *testing.T) {
	eachTransport(t, func(t *testing.T, cfg Config) {
		a, b := connectedPair(t, cfg)
		a.post(0, 1, 1)
		a.post(0, 1, 2)
		b.close()
		a.awaitDisconnect(0)
		a.e.Cancel(1)
		a.expectEnd(1, fi.ECANCELED)
		again := newNodeAt(t, cfg, Must(a.av.Lookup(0)))
		again.inject(again.insert(a), 1, "back")
		a.expectMessage(2, "back")
	})
}

func TestPeersThatHaveLeftAreForgotten(t *testing.T) {
	n := newNode(t, Config{})
	d := openWeft(t)
	for port := range 3 * minSweep {
		e := Must(d.NewEndpoint(&weft.EndpointConfig{Name: fmt.Sprint("127.0.0.1:", port+1)}))
		p := Must(e.Dial(Context(t), n.e.Name().String()))
		if port == 0 {
			NoError(t, p.Send(Context(t), 1, []byte("kept")))
		}
		NoError(t, e.Close())
	}
	n.eventually("few links are left", func() bool { return len(n.e.links) <= minSweep })
	n.expect(n.av.Insert(netip.MustParseAddrPort("127.0.0.1:1")), 1, "kept")
}

func TestMultiReceiveGoesOnAfterARestart(t *testing.T) {
	a, b := connectedPair(t, Config{})
	buf := make([]byte, 6)
	a.e.SetMinMultiRecv(3)
	NoError(t, a.e.Receive(&Request{Kind: fi.Tagged | fi.Recv, Flags: fi.MultiRecv, Tag: 1, Buf: buf, Context: 1}))
	b.inject(0, 1, "one")
	b.close()
	a.expectMessage(1, "one")
	again := newNodeAt(t, Config{}, Must(a.av.Lookup(0)))
	again.inject(again.insert(a), 1, "two")
	Equal(t, "the flag of the last entry", a.next().Flags&fi.MultiRecv, fi.MultiRecv)
	Equal(t, "buffer", string(buf), "onetwo")
}

func TestABrokenHandshakeIsNoCleanClose(t *testing.T) {
	listener := Must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { NoError(t, listener.Close()) })
	n := newNode(t, Config{})
	from := n.av.Insert(netip.MustParseAddrPort(listener.Addr().String()))
	NoError(t, listener.SetDeadline(time.Now().Add(Patience)))
	for range 2 {
		n.post(from, 1, 1)
		conn := Must(listener.AcceptTCP())
		NoError(t, conn.CloseWrite())
		Equal(t, "whether the receive has failed", n.next().Err != nil, true)
		NoError(t, conn.Close())
	}
}

func TestDirectedReceivesKeepTheirOrderAcrossARestart(t *testing.T) {
	a, b := connectedPair(t, Config{})
	a.post(0, 1, 1)
	b.close()
	a.awaitDisconnect(0)
	a.post(0, 1, 2)
	again := newNodeAt(t, Config{}, Must(a.av.Lookup(0)))
	again.inject(again.insert(a), 1, "first")
	a.expectMessage(1, "first")
}

func TestALateDialDoesNotReplaceTheLiveConnection(t *testing.T) {
	a, b := connectedPair(t, Config{})
	old := a.e.weft.Peers()[0]
	b.close()
	a.awaitDisconnect(0)
	again := newNodeAt(t, Config{}, Must(a.av.Lookup(0)))
	again.inject(again.insert(a), 1, "first")
	a.expect(0, 1, "first")

	a.d.lock()
	Must(a.e.linkAt(0)).connected(old)
	a.d.unlock()
	a.post(0, 1, 1)
	again.inject(0, 1, "second")
	a.expectMessage(1, "second")
}

func TestLateMessageOfAReplacedConnection(t *testing.T) {
	n, d := newNode(t, Config{}), openWeft(t)
	const addr = "127.0.0.1:1"
	dial := func() *weft.Peer {
		return Must(Must(d.NewEndpoint(&weft.EndpointConfig{Name: addr})).Dial(Context(t), n.e.Name().String()))
	}
	from, old, successor := n.av.Insert(netip.MustParseAddrPort(addr)), dial(), dial()
	NoError(t, successor.Send(Context(t), 2, []byte("new")))
	n.expect(from, 2, "new")
	NoError(t, old.Send(Context(t), 1, []byte("late")))
	NoError(t, old.Close())
	n.expect(from, 1, "late")
}

// abandoner closes one connection to the address given, and has a second when it is killed.
func abandoner(args []string) {
	e := Must(Must(weft.Open(nil)).NewEndpoint(&weft.EndpointConfig{Name: "127.0.0.1:1"}))
	Must(0, Must(e.Dial(context.Background(), args[0])).Close())
	Must(e.Dial(context.Background(), args[0]))
	Say("connected")
	Hear()
}

func TestAnAbandonedConnectionIsNoDeath(t *testing.T) {
	n := newNode(t, Config{})
	from := n.av.Insert(netip.MustParseAddrPort("127.0.0.1:1"))
	p := Start(t, "abandoner", n.e.Name().String())
	p.Expect("connected")
	n.post(from, 1, 1)
	p.Kill()
	n.awaitDisconnect(from)
	n.eventually("the receive is given back", func() bool { return n.d.progress() > 0 })
	n.e.Cancel(1)
	n.expectEnd(1, fi.ECANCELED)
}

func TestSetNameFromSeveralGoroutines(t *testing.T) {
	n := openNode(Config{}, netip.AddrPort{})
	n.t = t
	t.Cleanup(n.close)
	rename := func() error { return n.e.SetName(netip.MustParseAddrPort("127.0.0.1:0")) }
	first, second := Go(rename), Go(rename)
	NoError(t, Await(t, first))
	NoError(t, Await(t, second))
	n.enable()
	ErrorIs(t, n.e.listen(netip.AddrPort{}), fi.EOPBADSTATE) // as after a check that came before Enable

	n.register(8)
	other := newNode(t, Config{})
	other.insert(n)
	other.write("data", 1)
	other.expectEnd(1, 0)
}
