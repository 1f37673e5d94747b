//go:build linux && !portable

package msg_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func framesSent(p *enginetest.Peer, kind wire.Kind) (n int) {
	for _, f := range p.Link.Sent() {
		if f.Kind == kind {
			n++
		}
	}
	return n
}

func TestALoneMessageNeedsNoPullIfItsReceiveWaits(t *testing.T) {
	for size, pulls := range map[int]int{wire.EagerSize + 1: 0, 128 << 10: 0, 128<<10 + 1: 1} {
		inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
			data := Pattern(1, size)
			for round := 1; round <= 3; round++ {
				recv, send := f.receiver.StartRecv(mode, anything, size), f.out.StartSend(mode, 1, data)
				for range pulls {
					f.Deliver(f.out, all)
					f.Deliver(f.in, all)
				}
				f.Deliver(f.out, all)
				recv.Receives(f.in, 1, data)
				send.Pending() // until the Done has come
				f.Exchange()
				send.Ends(nil)
				Equal(t, "pulls", framesSent(f.in, wire.Pull), round*pulls)
			}
		})
	}
}

func TestALoneMessageIsPulledIfItsReceiveComesLate(t *testing.T) {
	for arrived := 1; arrived <= 1+longest/enginetest.PieceSize; arrived++ {
		inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
			send := f.out.StartSend(mode, 1, largeData)
			f.Deliver(f.out, arrived)
			f.Deliver(f.in, all)
			send.Pending()
			recv := f.recv(mode, anything)
			f.Exchange()
			recv.Receives(f.in, 1, largeData)
			send.Ends(nil)
			Equal(t, "pulls", framesSent(f.in, wire.Pull), min(arrived-1, 1))
		})
	}
}

func TestALoneMessageThatIsCancelledIsNotDelivered(t *testing.T) {
	for _, capacity := range []int{3, roomy} { // its last piece has not left, or has not arrived
		f := newFixture(t, enginetest.Config{}, capacity)
		recv := f.recv(posted, anything)
		f.out.StartSend(posted, 1, largeData).Cancel().Ends(context.Canceled)
		f.out.StartSend(posted, 2, two)
		f.Exchange()
		recv.Receives(f.in, 2, two)
		Equal(t, "unmatched", f.receiver.Stats().Unmatched, 0)
	}
}

func TestACancelledReceiveOfAClaimLeavesItClaimed(t *testing.T) {
	for pieces := range 3 {
		f := newFixture(t, enginetest.Config{}, roomy)
		send := f.out.StartSend(posted, 1, largeData)
		f.Exchange()
		claim, other, buf := Must(f.receiver.Claim(t.Context(), anything)), f.recv(posted, anything), make([]byte, longest)
		post := func() *enginetest.Op {
			op := f.receiver.Post(func(n enginetest.Notify) error { return claim.PostRecv(buf, n) })
			op.Buf = buf
			return op
		}
		first := post()
		f.Deliver(f.in, all)
		f.Deliver(f.out, pieces)
		ErrorSays(t, post().Wait().Err, "being received")
		first.Cancel().Ends(context.Canceled)
		clear(buf)
		f.Exchange()
		Equal(t, "the buffer was touched after the end", slices.Max(buf), 0)
		send.Pending()
		second := post()
		f.Exchange()
		second.Receives(f.in, 1, largeData)
		send.Ends(nil)
		other.Pending()
	}
}

// tryUntilFull sends messages with tags from 0, and returns how many.
func tryUntilFull(t *testing.T, out *enginetest.Peer, data []byte) (sent uint64) {
	for ; ; sent++ {
		if err := out.TrySend(enginetest.Outgoing{Tag: sent, Buf: data}); err != nil {
			ErrorIs(t, err, errs.ErrFull)
			return sent
		}
	}
}

func TestTrySendGetsBudgetThatAnotherPeerHasUsed(t *testing.T) {
	f := newFixture(t, enginetest.Config{Budget: enginetest.MinBudget}, roomy)
	hog, fromHog := f.addSender(roomy)
	sends := flood(hog, 20)
	f.Exchange()
	m := enginetest.Outgoing{Buf: largest}
	for f.Exchange(); f.in.Stats().HeldBack == 0; f.Exchange() {
		if tryUntilFull(t, f.out, largest) == 0 && f.out.Stats().BudgetStalls == 0 {
			t.Fatal("TrySend is refused, and does not ask for credit")
		}
	}
	ErrorIs(t, f.out.TrySend(m), errs.ErrFull)
	for i := range sends {
		recv := f.recv(posted, enginetest.AnyFrom(fromHog))
		f.Exchange()
		recv.Receives(fromHog, uint64(i), largest)
	}
	NoError(t, f.out.TrySend(m))
}

func TestTrySendLosesNothingInAFullLinkOrSocket(t *testing.T) {
	for _, f := range []*fixture{newFixture(t, enginetest.Config{}, 4), newSocketFixture(t)} {
		var room atomic.Bool
		room.Store(!f.Sockets)
		f.out.Link.OnFlush(room.Load)
		sent := tryUntilFull(t, f.out, one)
		Equal(t, "some were sent", sent > 0, true)
		room.Store(true)
		closing := f.out.StartClose()
		f.Exchange()
		closing.Ends(nil)
		for i := range sent {
			f.recv(posted, anything).Receives(f.in, i, one)
		}
		Equal(t, "unmatched", f.receiver.Stats().Unmatched, 0)
	}
}

func TestABatchOnAFullSocketCompletesInOrderWithinMaxPending(t *testing.T) {
	const maxPending = 4
	f := newSocketFixture(t)
	sender := f.NewEndpoint(enginetest.Config{MaxPending: maxPending})
	out, in := f.Connect(sender, f.receiver, roomy)
	var room atomic.Bool
	out.Link.OnFlush(room.Load)
	batch, n := make([]enginetest.Outgoing, 10), enginetest.Notify{CQ: sender.Domain.NewCQ(16), ID: 100}
	for i := range batch {
		batch[i] = enginetest.Outgoing{Tag: uint64(i), Buf: one}
	}
	count, err := out.PostBatch(batch, n)
	Equal(t, "completions before the socket has room", len(n.CQ.Poll(16)), 0)
	room.Store(true)
	f.Exchange()
	completions := n.CQ.Poll(16)
	Equal(t, "completions", len(completions), count)
	for i, c := range completions {
		Equal(t, "the completion", c, enginetest.Completion{ID: n.ID + uint64(i), Message: enginetest.Message{From: out, Tag: uint64(i), Len: len(one)}})
		f.recv(posted, anything).Receives(in, uint64(i), one)
	}
	if count != maxPending || !errors.Is(err, errs.ErrFull) {
		t.Errorf("posted %d with error %v, want %d and ErrFull", count, err, maxPending)
	}
}
