//go:build linux && !portable

package progress_test

import (
	"context"
	"net"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

var (
	anything = enginetest.AnyFrom(nil)
	hello    = []byte("hello")
)

// connect returns the two ends of a connection between new domains.
func connect(t *testing.T, capacity int) (rig *enginetest.Rig, out, in *enginetest.Peer) {
	rig = enginetest.New(t)
	out, in = rig.Connect(rig.NewEndpoint(enginetest.Config{}), rig.NewEndpoint(enginetest.Config{}), capacity)
	return rig, out, in
}

// relay delivers frames until done reports true, and calls no engine.
func relay(t *testing.T, a, b *enginetest.Peer, what string, done func() bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		a.Link.Deliver(enginetest.All)
		b.Link.Deliver(enginetest.All)
		return done()
	})
}

func TestFrameOnAnArmedLinkWakesASleeper(t *testing.T) {
	_, out, in := connect(t, 8)
	for tag := range uint64(20) {
		recv := in.Endpoint.StartRecv(enginetest.Blocking, anything, 8)
		Eventually(t, "the link is armed", in.Link.Armed)
		out.StartSend(enginetest.Posted, tag, hello)
		out.Link.Deliver(1)
		recv.Receives(in, tag, hello)
	}
}

func TestRoomInALinkWakesASleepingSender(t *testing.T) {
	_, out, in := connect(t, 1)
	out.StartSend(enginetest.Blocking, 0, hello).Ends(nil)
	for range 20 {
		send := out.StartSend(enginetest.Blocking, 0, hello)
		Eventually(t, "the link is armed", out.Link.Armed)
		Equal(t, "sent on a full link", send.Ended(), false)
		out.Link.Deliver(1)
		send.Ends(nil)
	}
	Equal(t, "messages received", in.Stats().MessagesReceived, 20)
}

func TestEachSleeperIsWokenByItsOwnMessage(t *testing.T) {
	_, out, in := connect(t, 8)
	var receives []*enginetest.Op
	for tag := range uint64(8) {
		receives = append(receives, in.Endpoint.StartRecv(enginetest.Blocking, enginetest.Match{Tag: tag}, 8))
	}
	for _, tag := range []uint64{3, 0, 7, 1, 6, 2, 5, 4} {
		out.StartSend(enginetest.Posted, tag, hello)
		out.Link.Deliver(1)
		receives[tag].Receives(in, tag, hello)
	}
}

func TestSleeperIsWokenAfterAnotherCallerHasPolledAndLeft(t *testing.T) {
	_, out, in := connect(t, 8)
	cq := in.Endpoint.Domain.NewCQ(1)
	for tag := range uint64(10) {
		recv := in.Endpoint.StartRecv(enginetest.Blocking, anything, 8)
		for range 100 {
			cq.Poll(1)
		}
		out.StartSend(enginetest.Posted, tag, hello)
		out.Link.Deliver(1)
		recv.Receives(in, tag, hello)
	}
}

func TestLinksAreServedWithNoCaller(t *testing.T) {
	_, out, in := connect(t, 2)
	data := Pattern(1, 10*enginetest.PieceSize)
	recv, send := in.Endpoint.StartRecv(enginetest.Posted, anything, len(data)), out.StartSend(enginetest.Posted, 1, data)
	relay(t, out, in, "the sender has read the last answer", func() bool {
		frames := in.Link.Sent()
		return frames[len(frames)-1].Kind == wire.Done && out.Stats().MessagesSent == 1
	})
	recv.Receives(in, 1, data)
	send.Ends(nil)
}

func TestCrashIsNoticedWithNoCaller(t *testing.T) {
	_, out, in := connect(t, 8)
	Eventually(t, "the idle link is armed", in.Link.Armed)
	out.Link.Crash()
	Await(t, in.Done())
	ErrorIs(t, in.Err(), errs.ErrPeerLost)
}

func TestBusyLinkDoesNotStarveAnother(t *testing.T) {
	rig, busy, in := connect(t, 8)
	quiet, fromQuiet := rig.Connect(busy.Endpoint, in.Endpoint, 8)
	recv := in.Endpoint.StartRecv(enginetest.Blocking, anything, 8)
	busy.Link.Repeat(true)
	busy.Link.Inject(enginetest.Frame{Header: wire.Header{Kind: wire.Credit}})
	busy.Link.Deliver(1)

	quiet.StartSend(enginetest.Posted, 1, hello)
	quiet.Link.Deliver(1)
	recv.Receives(fromQuiet, 1, hello)

	quiet.StartSend(enginetest.Posted, 2, hello)
	quiet.Link.Deliver(1)
	Eventually(t, "the quiet link is read with no caller", func() bool { return fromQuiet.Link.Unread() == 0 })
	NoError(t, in.Err())
}

func TestCancelWakesASleeperAndLeavesTheOthersServed(t *testing.T) {
	_, out, in := connect(t, 8)
	first, second := in.Endpoint.StartRecv(enginetest.Blocking, anything, 8), in.Endpoint.StartRecv(enginetest.Blocking, anything, 8)
	first.Cancel().Ends(context.Canceled)
	out.StartSend(enginetest.Posted, 1, hello)
	out.Link.Deliver(1)
	second.Receives(in, 1, hello)
}

func TestDomainCloseWakesEveryWaiter(t *testing.T) {
	rig := enginetest.New(t)
	d := rig.NewDomain()
	e, cq, counter, set := d.NewEndpoint(enginetest.Config{}), d.NewCQ(1), d.NewCounter(), d.NewPollSet()
	startWaits := func() []*enginetest.Op {
		return []*enginetest.Op{
			e.StartRecv(enginetest.Blocking, anything, 8),
			e.StartRecvNotice(enginetest.Blocking),
			rig.Go(func(ctx context.Context) error { return counter.Wait(ctx, 1) }),
			rig.Go(func(ctx context.Context) error { _, err := cq.Wait(ctx, 1); return err }),
			rig.Go(func(ctx context.Context) error { _, err := set.Wait(ctx, 1); return err }),
		}
	}
	before := startWaits()
	NoError(t, d.Close())
	for _, wait := range append(before, startWaits()...) {
		wait.Ends(net.ErrClosed)
	}
}
