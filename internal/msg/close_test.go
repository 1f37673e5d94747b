//go:build linux && !portable

package msg_test

import (
	"context"
	"io"
	"math"
	"net"
	"testing"
	"time"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestCloseLetsPostedSendsFinish(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		large := f.out.StartSend(posted, 1, largeData)
		f.out.StartSend(mode, 2, two).Ends(nil)
		closing := f.out.StartClose()
		f.out.StartSend(mode, 3, three).Ends(net.ErrClosed)
		f.Exchange()
		closing.Pending()

		recv := f.recv(mode, anything)
		f.Exchange()
		recv.Receives(f.in, 1, largeData)
		large.Ends(nil)
		closing.Ends(nil)
		ErrorIs(t, f.out.Err(), net.ErrClosed)
		ErrorIs(t, f.in.Err(), io.EOF)
		f.recv(mode, enginetest.AnyFrom(f.in)).Receives(f.in, 2, two)
		f.recv(mode, enginetest.AnyFrom(f.in)).Ends(io.EOF)
		f.in.StartSend(mode, 0, one).Ends(errs.ErrPeerLost)
	})
}

func TestCloseWaitsForTheAnswer(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	closing := f.out.StartClose()
	f.Deliver(f.out, all)
	NoError(t, f.out.Err())
	f.Deliver(f.in, all)
	closing.Ends(nil)
}

func TestCloseInterruptsABlockingSend(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	send := f.out.StartSend(blocking, 1, largeData)
	closing := f.out.StartClose()
	send.Ends(net.ErrClosed)
	f.Exchange()
	closing.Ends(net.ErrClosed)
	Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, 0)
}

func TestGoodbyesThatCrossLoseNothing(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	f.out.StartSend(posted, 1, one)
	f.in.StartSend(posted, 2, two)
	here, there := f.out.StartClose(), f.in.StartClose()
	f.Deliver(f.out, all)
	f.Exchange()
	here.Ends(nil)
	there.Ends(nil)
	f.recv(posted, anything).Receives(f.in, 1, one)
	f.out.Endpoint.StartRecv(posted, anything, 8).Receives(f.out, 2, two)
}

func TestCloseGivesUpAfterLinger(t *testing.T) {
	f := newFixture(t, enginetest.Config{Linger: time.Millisecond}, roomy)
	send := f.in.StartSend(posted, 1, largeData)
	f.in.StartClose().Ends(context.DeadlineExceeded)
	send.Ends(net.ErrClosed)
}

func TestCloseReportsMessagesThatACrashHasLost(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	f.out.StartSend(posted, 1, one).Ends(nil)
	f.out.Link.Crash()
	Await(t, f.out.Done())
	f.Go(f.out.Flush).Ends(errs.ErrPeerLost)
	f.out.StartClose().Ends(errs.ErrPeerLost)
	f.out.StartClose().Ends(nil)
}

func TestCrashFailsOnlyWhatNamesThePeer(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		out2, in2 := f.addSender(roomy)
		wildcard, directed := f.recv(mode, enginetest.Match{Tag: 1}), f.recv(mode, enginetest.Match{From: f.in, Tag: 9})
		f.out.StartSend(mode, 3, three)
		send := f.sendPartWay(mode)
		f.out.Link.Crash()
		send.Ends(errs.ErrPeerLost)
		directed.Ends(errs.ErrPeerLost)

		out2.StartSend(mode, 1, one)
		f.Exchange()
		wildcard.Receives(in2, 1, one)
		Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, wire.Cost(len(three))+enginetest.Footprint)
		f.recv(mode, enginetest.AnyFrom(f.in)).Receives(f.in, 3, three)
		Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, 0)
	})
}

func TestEndpointCloseEndsReceivesAndDropsMessages(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		pulling, waiting := f.recv(mode, enginetest.Match{Tag: 1}), f.recv(mode, enginetest.Match{Tag: 1})
		f.out.StartSend(mode, 2, two)
		send := f.sendPartWay(mode)
		closing := f.receiver.StartClose()
		pulling.Ends(net.ErrClosed)
		waiting.Ends(net.ErrClosed)
		f.Exchange()
		closing.Ends(nil)
		send.Ends(errs.ErrPeerLost)
		ErrorIs(t, f.out.Err(), io.EOF)
		Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, 0)
	})
}

func TestBadFrameEndsTheConnection(t *testing.T) {
	for name, h := range map[string]wire.Header{
		"unknown kind":           {Kind: 200},
		"piece of no message":    {Kind: wire.Data},
		"pull of no message":     {Kind: wire.Pull},
		"withdrawal of nothing":  {Kind: wire.Withdraw},
		"offer of a short one":   {Kind: wire.Offer, B: 1},
		"credit beyond a budget": {Kind: wire.Credit, A: math.MaxUint64},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, enginetest.Config{}, roomy)
			recv := f.recv(posted, enginetest.AnyFrom(f.in))
			f.out.Link.Inject(enginetest.Frame{Header: h})
			f.Exchange()
			recv.Ends(errs.ErrProtocol)
			recv.Ends(errs.ErrPeerLost)
			ErrorIs(t, f.in.Err(), errs.ErrProtocol)
			ErrorIs(t, f.out.Err(), errs.ErrPeerLost)
		})
	}
}
