//go:build linux && !portable

package msg_test

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestMessagesOfEveryLengthArriveWhole(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		for _, n := range []int{0, 1, wire.EagerSize, wire.EagerSize + 1, longest} {
			data := Pattern(uint64(n), n)
			send, recv := f.out.StartSend(mode, 7, data), f.recv(mode, anything)
			f.Exchange()
			recv.Receives(f.in, 7, data)
			send.Ends(nil)
		}
		Equal(t, "messages sent", f.out.Stats().MessagesSent, 5)
		Equal(t, "messages received", f.in.Stats().MessagesReceived, 5)
		Equal(t, "bytes received", f.in.Stats().BytesReceived, f.out.Stats().BytesSent)
	})
}

func TestBuffersAreSentAsOneMessage(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, 2)
	for _, data := range [][]byte{largest, largeData} {
		bufs := [][]byte{data[:3], nil, data[3:9000], data[9000:]}
		send := f.out.Endpoint.Post(func(n enginetest.Notify) error { return f.out.PostSendBuffers(1, bufs, n) })
		recv := f.recv(posted, anything)
		f.Exchange()
		recv.Receives(f.in, 1, data)
		Equal(t, "completion", send.Ends(nil), enginetest.Message{From: f.out, Tag: 1, Len: len(data)})
	}
}

func TestMessageGoesToTheOldestReceiveThatWantsIt(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		_, otherPeer := f.addSender(roomy)
		wrongPeer, wrongTag := f.recv(mode, enginetest.AnyFrom(otherPeer)), f.recv(mode, enginetest.Match{Tag: 4, Ignore: 2})
		var receives []*enginetest.Op
		for _, m := range []enginetest.Match{{Tag: 4, Ignore: 1}, {From: f.in, Tag: 5}, anything, {Tag: 5}} {
			receives = append(receives, f.recv(mode, m))
		}
		for i, recv := range receives {
			f.out.StartSend(posted, 5, []byte{byte(i)})
			f.Exchange()
			recv.Receives(f.in, 5, []byte{byte(i)})
		}
		wrongPeer.Pending()
		wrongTag.Pending()
	})
}

func TestReceiveTakesTheOldestMessageOfAnyPeer(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		out2, in2 := f.addSender(roomy)
		f.out.StartSend(mode, 1, one)
		f.out.StartSend(mode, 3, three)
		out2.StartSend(mode, 2, two)
		f.Deliver(f.out, 1)
		f.Deliver(out2, 1)
		f.Deliver(f.out, 1)
		f.recv(mode, anything).Receives(f.in, 1, one)
		f.recv(mode, anything).Receives(in2, 2, two)
		f.recv(mode, anything).Receives(f.in, 3, three)
	})
}

func TestLargeMessageDoesNotHoldUpLaterOnes(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		large := f.out.StartSend(mode, 1, largeData)
		f.out.StartSend(mode, 2, two).Ends(nil)
		f.Exchange()
		f.recv(mode, enginetest.Match{Tag: 2}).Receives(f.in, 2, two)
		large.Pending()
	})
}

func TestOnlyTheOldestShortReceiveFails(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		first, second := f.receiver.StartRecv(mode, anything, 3), f.receiver.StartRecv(mode, anything, 3)
		f.out.StartSend(posted, 3, three)
		f.out.StartSend(posted, 1, one)
		f.Exchange()
		Equal(t, "the message", first.Ends(io.ErrShortBuffer), enginetest.Message{From: f.in, Tag: 3, Len: len(three)})
		second.Receives(f.in, 1, one)
		f.receiver.StartRecv(mode, anything, 4).Ends(io.ErrShortBuffer)
		f.recv(mode, anything).Receives(f.in, 3, three)
	})
}

func TestMessageOverTheLimitIsRefusedByTheSender(t *testing.T) {
	f := newFixture(t, enginetest.Config{MaxMessage: len(one)}, roomy)
	for _, mode := range enginetest.Modes {
		f.out.StartSend(mode, 0, one).Ends(nil)
		f.out.StartSend(mode, 0, three).Ends(errs.ErrOutOfRange)
	}
}

func (f *fixture) claim(t *testing.T) enginetest.Claim {
	t.Helper()
	claim, err := f.receiver.Claim(Context(t), anything)
	NoError(t, err)
	return claim
}

func (f *fixture) recvClaim(claim enginetest.Claim, buf []byte) *enginetest.Op {
	return f.Go(func(ctx context.Context) error { return claim.Recv(ctx, buf) })
}

func TestProbeLeavesAMessageAndClaimTakesIt(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	f.out.StartSend(posted, 1, one)
	f.Exchange()
	probed, _ := f.receiver.Probe(anything)
	Equal(t, "probed", probed, enginetest.Message{From: f.in, Tag: 1, Len: len(one)})
	claim := f.claim(t)
	Equal(t, "claimed", claim.Message, probed)
	_, found := f.receiver.Probe(anything)
	Equal(t, "found after the claim", found, false)

	buf := make([]byte, len(one))
	f.recvClaim(claim, buf[:1]).Ends(io.ErrShortBuffer)
	f.recvClaim(claim, buf).Ends(nil)
	Equal(t, "bytes", string(buf), "one")
	f.recvClaim(claim, buf).Ends(net.ErrClosed)
}

func TestDiscardCompletesALargeSend(t *testing.T) {
	f := newFixture(t, enginetest.Config{}, roomy)
	send := f.out.StartSend(posted, 1, largeData)
	f.Exchange()
	f.claim(t).Discard()
	f.Exchange()
	send.Ends(nil)
	Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, 0)
}

func TestStalledSenderDoesNotKeepAWildcardReceive(t *testing.T) {
	f := newFixture(t, enginetest.Config{PeerTimeout: 4 * time.Millisecond}, roomy)
	out2, in2 := f.addSender(roomy)
	recv := f.recv(blocking, anything)
	send := f.out.StartSend(posted, 1, largeData)
	f.Deliver(f.out, 1) // the Offer
	out2.StartSend(posted, 2, two)
	f.Deliver(out2, all)
	recv.Receives(in2, 2, two)

	recv = f.recv(posted, enginetest.AnyFrom(f.in))
	f.Exchange()
	recv.Receives(f.in, 1, largeData)
	send.Ends(nil)
}
