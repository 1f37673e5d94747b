//go:build linux && !portable

package msg_test

import (
	"context"
	"testing"
	"time"

	"github.com/weft/weft/internal/enginetest"
	. "github.com/weft/weft/internal/testenv"
)

func TestStatsCountPendingSendsAndReceives(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		expect := func(sends, ofPeer, ofEndpoint int) {
			t.Helper()
			got := [3]int{f.out.Stats().PendingSends, f.in.Stats().PendingReceives, f.receiver.Stats().PendingReceives}
			Equal(t, "the sends, the peer's receives and the endpoint's", got, [3]int{sends, ofPeer, ofEndpoint})
		}
		wildcard, directed := f.recv(mode, anything), f.recv(mode, enginetest.AnyFrom(f.in))
		expect(0, 1, 2)
		send := f.out.StartSend(mode, 1, largeData)
		f.Deliver(f.out, 1) // the Offer
		expect(1, 2, 2)
		f.Exchange()
		send.Ends(nil)
		wildcard.Receives(f.in, 1, largeData)
		expect(0, 1, 1)
		directed.Cancel().Ends(context.Canceled)
		f.out.StartSend(posted, 2, two)
		f.Exchange()
		expect(0, 0, 0)
	})
}

func TestStatsTellAFullLinkFromAFullBudget(t *testing.T) {
	f := newFixture(t, enginetest.Config{PeerBudget: enginetest.MinPeerBudget}, 1)
	expect := func(link, budget int) {
		t.Helper()
		for _, s := range []enginetest.Stats{f.out.Stats(), f.out.Endpoint.Stats()} {
			Equal(t, "waits for the link and for the budget", [2]int{s.AwaitingLink, s.AwaitingBudget}, [2]int{link, budget})
		}
	}
	const messages = 5 // more than the budget holds
	for range messages {
		f.out.StartSend(posted, 1, largest)
	}
	expect(1, 0)
	f.Exchange()
	expect(0, 1)
	for range messages {
		recv := f.recv(posted, anything)
		f.Exchange()
		recv.Receives(f.in, 1, largest)
	}
	expect(0, 0)
}

func TestStatsShowASenderThatHasStoppedInALargeMessage(t *testing.T) {
	for _, wildcard := range []bool{false, true} {
		f := newFixture(t, enginetest.Config{PeerTimeout: 4 * time.Millisecond}, roomy)
		match := enginetest.AnyFrom(f.in)
		if wildcard {
			match = anything
		}
		recv := f.recv(posted, match)
		f.out.StartSend(posted, 1, largeData)
		f.Deliver(f.out, 1) // the Offer
		Eventually(t, "the peer counts as stalled", func() bool { return f.in.Stats().Stalled == 1 && f.receiver.Stats().Stalled == 1 })
		Eventually(t, "the message arrives", func() bool {
			f.Exchange()
			return recv.Ended()
		})
		Equal(t, "stalled peers", f.receiver.Stats().Stalled, 0)
	}
}
