//go:build linux && !portable

package msg_test

import (
	"context"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// fitting is how many of the longest eager messages fit in the smallest budget of a peer.
const fitting = enginetest.MinPeerBudget / wire.MaxCost

var tight = enginetest.Config{PeerBudget: enginetest.MinPeerBudget}

// flood posts n of the longest eager messages, with tags from 0.
func flood(out *enginetest.Peer, n int) (sends []*enginetest.Op) {
	for i := range n {
		sends = append(sends, out.StartSend(posted, uint64(i), largest))
	}
	return sends
}

func TestFullBudgetHoldsBackLaterMessagesInOrder(t *testing.T) {
	for _, mode := range enginetest.Modes {
		f := newFixture(t, tight, roomy)
		sends := flood(f.out, fitting+1)
		small := f.out.StartSend(mode, 99, one) // there is credit for it
		f.Exchange()
		sends[fitting-1].Ends(nil)
		sends[fitting].Pending()
		small.Pending()
		Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, fitting*wire.MaxCost)
		Equal(t, "peers held back", f.receiver.Stats().HeldBack, 1)
		Equal(t, "stalls", f.out.Stats().BudgetStalls, 1)

		for i := range sends {
			f.recv(mode, anything).Receives(f.in, uint64(i), largest)
			f.Exchange()
		}
		f.recv(mode, anything).Receives(f.in, 99, one)
		small.Ends(nil)
		Equal(t, "budget in use", f.receiver.Stats().UnmatchedBytes, 0)
		Equal(t, "peers held back", f.receiver.Stats().HeldBack, 0)
	}
}

func TestCancellingAHeldBackSendReleasesTheNext(t *testing.T) {
	f := newFixture(t, tight, roomy)
	sends := flood(f.out, fitting+1)
	small := f.out.StartSend(posted, 99, one)
	f.Exchange()
	sends[fitting].Cancel().Ends(context.Canceled)
	f.Exchange()
	small.Ends(nil)
	Equal(t, "peers held back", f.receiver.Stats().HeldBack, 0)
}

func TestMatchedLargeMessagePassesAFullBudget(t *testing.T) {
	f := newFixture(t, tight, roomy)
	send := f.out.StartSend(posted, 99, largeData)
	flood(f.out, 2*fitting)
	f.Exchange()
	recv := f.recv(posted, enginetest.Match{Tag: 99})
	f.Exchange()
	recv.Receives(f.in, 99, largeData)
	send.Ends(nil)
	Equal(t, "peers held back", f.receiver.Stats().HeldBack, 1)
}

func TestGreedyPeerLeavesTheOthersTheirShares(t *testing.T) {
	f := newFixture(t, enginetest.Config{Budget: enginetest.MinBudget}, roomy)
	flood(f.out, 40)
	f.Exchange()
	newcomer, _ := f.addSender(roomy)
	sends := flood(newcomer, 40)
	f.Exchange()
	sends[fitting-1].Ends(nil)
	if stats := f.receiver.Stats(); stats.UnmatchedBytes > enginetest.MinBudget || stats.HeldBack != 2 {
		t.Fatalf("the budget of %d does not hold back both peers: %+v", enginetest.MinBudget, stats)
	}
}

func TestRoomFromOnePeerReleasesAnother(t *testing.T) {
	f := newFixture(t, enginetest.Config{Budget: 2 * enginetest.MinBudget}, roomy)
	out2, _ := f.addSender(roomy)
	sends := flood(f.out, 40)
	f.Exchange()
	waiting := flood(out2, 3*fitting)
	f.Exchange()
	waiting[len(waiting)-1].Pending()
	for i := range sends {
		f.recv(posted, enginetest.AnyFrom(f.in)).Receives(f.in, uint64(i), largest)
		f.Exchange()
	}
	waiting[len(waiting)-1].Ends(nil)
}

func TestStarvedPeerWithAFullLinkHoldsUpNoOther(t *testing.T) {
	const narrow = 8
	f := newFixture(t, enginetest.Config{Budget: 4 * enginetest.MinBudget}, roomy)
	blocked, toBlocked := f.addSender(narrow)
	next, toNext := f.addSender(roomy)
	flood(f.out, 80)
	f.Exchange()
	flood(blocked, 3*fitting)
	f.Exchange()
	waiting := flood(next, 3*fitting)
	f.Exchange()
	waiting[len(waiting)-1].Pending()

	offer := toBlocked.StartSend(posted, 0, largeData)
	for range narrow - 1 {
		toBlocked.StartSend(posted, 0, one)
	}
	offer.Cancel().Ends(context.Canceled) // its withdrawal waits for room in the link, ahead of any credit
	// Rig.Settle is avoided here: it gives every connection a turn, which would hide a missing top-up.
	for range f.in.Stats().UnmatchedBytes / wire.MaxCost {
		Must(f.receiver.Recv(Context(t), enginetest.AnyFrom(f.in), make([]byte, wire.EagerSize)))
	}
	Eventually(t, "the peer behind it gets credit", func() bool { return len(toNext.Link.Undelivered()) > 0 })
}

func TestPostBeyondMaxPendingIsRefused(t *testing.T) {
	rig := enginetest.New(t)
	out, _ := rig.Connect(rig.NewEndpoint(enginetest.Config{MaxPending: 2}), rig.NewEndpoint(enginetest.Config{}), roomy)
	first := out.StartSend(posted, 0, largeData)
	out.StartSend(posted, 0, largeData).Pending()
	out.StartSend(posted, 0, largeData).Ends(errs.ErrFull)
	first.Cancel()
	out.StartSend(posted, 0, largeData).Pending()
}

func TestMessageWithoutCreditBreaksTheProtocol(t *testing.T) {
	f := newFixture(t, tight, roomy)
	for range fitting + 1 {
		f.out.Link.Inject(enginetest.Frame{Header: wire.Header{Kind: wire.Eager}, Payload: largest})
	}
	f.Deliver(f.out, all)
	ErrorIs(t, f.in.Err(), errs.ErrProtocol)
	Equal(t, "messages kept", f.receiver.Stats().Unmatched, fitting)
}
