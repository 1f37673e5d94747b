package testenv_test

import (
	"bytes"
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rdma"
)

const messageSize = 600 << 10 // long enough to be registered

func TestMain(m *testing.M) { Main(m, map[string]Role{"send": dialAndSend}) }

func TestTheGuestsEquipment(t *testing.T) {
	if !GuestWithStandIn(t, 2*time.Minute) {
		return
	}
	t.Run("Counts", testCounts)
	t.Run("HoldRegistrations", func(t *testing.T) {
		testHold(t, VerbsSwitches{HoldRegistrationsFrom: messageSize}, func(c VerbsCounts) int { return c.HeldRegistrations })
	})
	t.Run("HoldReads", func(t *testing.T) {
		testHold(t, VerbsSwitches{HoldReads: true}, func(c VerbsCounts) int { return c.HeldRequests })
	})
	t.Run("Pod", testPod)
	t.Run("Cable", testCable)
}

// open returns an endpoint that uses the GID of an IP address.
func open(ip string) (e *weft.Endpoint, d *weft.Domain, closeAll func()) {
	driver := Must(rdma.New(&rdma.Config{GID: netip.MustParseAddr(ip)}))
	d = Must(weft.Open(&weft.Config{RDMA: driver, Secret: []byte("known to both ends of the test")}))
	return Must(d.NewEndpoint(nil)), d, func() {
		Must(0, d.Close())
		Must(0, driver.Close())
	}
}

func listen(t *testing.T, gid, ip string) (e *weft.Endpoint, addr string) {
	e, _, closeAll := open(gid)
	t.Cleanup(closeAll)
	return e, Must(e.Listen("rdma://" + ip + ":0")).Addr().String()
}

// connect returns a connection from one address to another, and the endpoint that receives from it.
func connect(t *testing.T, from, to string) (*weft.Domain, *weft.Peer, *weft.Endpoint) {
	receiver, addr := listen(t, to, to)
	sender, d, closeAll := open(from)
	t.Cleanup(closeAll)
	return d, Must(sender.Dial(Context(t), addr)), receiver
}

func receive(t *testing.T, e *weft.Endpoint) {
	buf := make([]byte, messageSize)
	_, err := e.Recv(Context(t), weft.Match{}, buf)
	NoError(t, err)
	Equal(t, "the message is intact", bytes.Equal(buf, Pattern(1, messageSize)), true)
}

func testCounts(t *testing.T) {
	const messages = 10
	d, peer, receiver := connect(t, RDMAHost(), RDMAHost())
	verbs, sent := StandIn(t), d.NewCounter()
	before := verbs.Counts()
	for range messages {
		NoError(t, peer.PostSend(0, Pattern(1, messageSize), weft.Notify{Counter: sent}))
	}
	for range messages {
		receive(t, receiver)
	}
	NoError(t, sent.Wait(Context(t), messages))
	after := verbs.Counts()
	Equal(t, "the bytes read", after.ReadBytes-before.ReadBytes, messages*messageSize)
	Equal(t, "memory was registered", after.Registrations >= before.Registrations+messages, true)
	Equal(t, "the path's MTU", after.PathMTU, 4096)
}

// testHold checks that switches hold something up, and that a message arrives once they are off.
func testHold(t *testing.T, switches VerbsSwitches, held func(VerbsCounts) int) {
	const size = 1 << 20
	_, peer, receiver := connect(t, RDMAHost(), RDMAHost())
	verbs, ctx := StandIn(t), Context(t)
	verbs.Set(switches)
	sent := Go(func() error { return peer.Send(ctx, 0, Pattern(1, size)) })
	received := Go(func() error {
		_, err := receiver.Recv(ctx, weft.Match{}, make([]byte, size))
		return err
	})
	Eventually(t, "something is held", func() bool { return held(verbs.Counts()) > 0 })
	Equal(t, "the finished receives", len(received), 0)
	verbs.Set(VerbsSwitches{})
	NoError(t, Await(t, sent))
	NoError(t, Await(t, received))
	Eventually(t, "nothing is held", func() bool { return held(verbs.Counts()) == 0 })
}

// dialAndSend takes the IP address of its GID, and the address to dial.
func dialAndSend(args []string) {
	ctx := context.Background()
	e, _, closeAll := open(args[0])
	Must(0, Must(e.Dial(ctx, args[1])).Send(ctx, 0, Pattern(1, messageSize)))
	Say("sent")
	Hear()
	closeAll()
}

func testPod(t *testing.T) {
	pod := NewPod(t)
	receiver, addr := listen(t, RDMAHost(), pod.GuestIP)
	sender := pod.Start("send", pod.RDMAIP, addr)
	receive(t, receiver)
	sender.Expect("sent")
	counts := sender.StandIn().Counts()
	Equal(t, "the sender's own reads", counts.Reads, 0)
	Equal(t, "the sender's GID comes after the guest's two", counts.GIDIndex > 1, true)
	sender.Tell("exit")
	sender.Wait()
}

func testCable(t *testing.T) {
	cable := NewCable(t)
	_, peer, receiver := connect(t, cable.IPs[0], cable.IPs[1])
	sent := Go(func() error { return peer.Send(Context(t), 0, Pattern(1, messageSize)) })
	receive(t, receiver)
	NoError(t, Await(t, sent))
}
