//go:build linux && !portable

package msg_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
)

// sendPartWay sends largeData with tag 1, and delivers its first two pieces to a receive that is waiting.
func (f *fixture) sendPartWay(mode enginetest.Mode) *enginetest.Op {
	send := f.out.StartSend(mode, 1, largeData)
	f.Deliver(f.out, 1)
	f.Deliver(f.in, all)
	f.Deliver(f.out, 2)
	return send
}

func TestCancelledReceiveGetsNoMessage(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		cancelled, next := f.recv(mode, anything), f.recv(mode, anything)
		cancelled.Cancel().Ends(context.Canceled)
		f.out.StartSend(posted, 1, one)
		f.Exchange()
		next.Receives(f.in, 1, one)
		Equal(t, "errors", f.receiver.Stats().Errors, 1)
	})
}

func TestMessageReturnsToItsPlaceWhenItsReceiveIsCancelled(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		cancelled := f.recv(mode, anything)
		send := f.sendPartWay(mode)
		f.out.StartSend(mode, 2, two)
		cancelled.Cancel().Ends(context.Canceled)
		clear(cancelled.Buf)
		f.Exchange()
		first, second := f.recv(mode, anything), f.recv(mode, anything)
		f.Exchange()
		first.Receives(f.in, 1, largeData)
		second.Receives(f.in, 2, two)
		send.Ends(nil)
		Equal(t, "zeros in the cancelled buffer", bytes.Count(cancelled.Buf, []byte{0}), longest)
	})
}

func TestPiecesForACancelledReceiveDoNotCorruptTheNext(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		cancelled, next := f.recv(mode, anything), f.recv(mode, anything)
		f.sendPartWay(mode)
		cancelled.Cancel().Ends(context.Canceled)
		f.Exchange()
		next.Receives(f.in, 1, largeData)
	})
}

func TestReceiveReturnsToItsPlaceWhenItsSendIsCancelled(t *testing.T) {
	for _, mode := range enginetest.Modes {
		f := newFixture(t, enginetest.Config{}, 1) // so that the last piece has not left
		older, newer := f.recv(mode, anything), f.recv(mode, anything)
		f.sendPartWay(mode).Cancel().Ends(context.Canceled)
		f.out.StartSend(mode, 2, two)
		f.Exchange()
		older.Receives(f.in, 2, two)
		newer.Pending()
		Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, 0)
	}
}

func TestClaimLearnsThatItsSendWasCancelled(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	send := f.out.StartSend(posted, 1, largeData)
	f.Exchange()
	claim := f.claim(t)
	send.Cancel().Ends(context.Canceled)
	f.Exchange()
	f.recvClaim(claim, make([]byte, longest)).Ends(errs.ErrWithdrawn)
	Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, 0)
}

func TestSendsThatAreCancelledTogetherDoNotLeave(t *testing.T) {
	f := newFixture(t, tight, roomy)
	flood(f.out, fitting)
	n := enginetest.Notify{Counter: f.out.Endpoint.Domain.NewCounter()}
	NoError(t, f.out.PostSend(0, largest, n))
	NoError(t, f.out.PostSend(0, one, n)) // only the send before it holds it back
	Equal(t, "cancelled", f.out.Endpoint.Cancel(n), 2)
	f.Exchange()
	Equal(t, "messages received", f.in.Stats().MessagesReceived, fitting)
}
