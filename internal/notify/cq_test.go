//go:build linux && !portable

package notify_test

import (
	"context"
	"net"
	"slices"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestPostReservesAnEntryUntilItsCompletionIsTaken(t *testing.T) {
	f := newFixture(t)
	n := enginetest.Notify{CQ: f.domain.NewCQ(3)}
	f.post(n, 1, 2, 3)
	ErrorIs(t, f.tryPost(n), errs.ErrFull)
	f.succeed(1, 2)
	ErrorIs(t, f.tryPost(n), errs.ErrFull)
	wantCompletions(t, n.CQ.Poll(1), nil, 1)
	f.post(n, 4)
	ErrorIs(t, f.tryPost(n), errs.ErrFull)
	f.succeed(0, 3, 4) // the receives that were refused had tag 0
	wantCompletions(t, n.CQ.Poll(9), nil, 2, 3, 4)
}

func TestSendThatCompletesAtOnceTakesAnEntryToo(t *testing.T) {
	f := newFixture(t)
	n := enginetest.Notify{CQ: f.domain.NewCQ(1), ID: 7}
	NoError(t, f.in.PostSend(5, []byte{1, 2}, n))
	ErrorIs(t, f.in.PostSend(5, nil, n), errs.ErrFull)
	f.Exchange()
	Equal(t, "completion", n.CQ.Poll(1)[0], enginetest.Completion{ID: 7, Message: enginetest.Message{From: f.in, Tag: 5, Len: 2}})
	Equal(t, "messages received", f.out.Stats().MessagesReceived, 1)
}

func TestCompletionsComeInTheOrderOfTheirEnds(t *testing.T) {
	f := newFixture(t)
	n := enginetest.Notify{CQ: f.domain.NewCQ(3)}
	for range 5 { // from every position in the ring
		f.post(n, 1, 2, 3)
		f.succeed(3, 1, 2)
		wantCompletions(t, n.CQ.Poll(9), nil, 3, 1, 2)
	}
}

func TestADeepQueueKeepsItsOrderAsItGrowsToItsDepth(t *testing.T) {
	const depth = 10000
	f := newFixture(t)
	n := enginetest.Notify{CQ: f.domain.NewCQ(depth)}
	var want []uint64
	for id := uint64(0); len(want) < depth; id++ {
		f.post(n, id)
		f.succeed(id)
		want = append(want, id)
		if id%7 == 0 { // so that the ring grows while its entries wrap around
			wantCompletions(t, n.CQ.Poll(1), nil, want[0])
			want = want[1:]
		}
	}
	ErrorIs(t, f.tryPost(n), errs.ErrFull)
	wantCompletions(t, n.CQ.Poll(len(want)+1), nil, want...)
}

// startWait starts a wait for one completion, whose ID goes to ids.
func (f *fixture) startWait(cq *enginetest.CQ, ids chan<- uint64) *enginetest.Op {
	return f.Go(func(ctx context.Context) error {
		completions, err := cq.Wait(ctx, 1)
		for _, c := range completions {
			ids <- c.ID
		}
		return err
	})
}

func TestEachWaiterOfACQGetsOneCompletion(t *testing.T) {
	f := newFixture(t)
	n, ids := enginetest.Notify{CQ: f.domain.NewCQ(4)}, make(chan uint64, 4)
	f.post(n, 1, 2, 3, 4)
	cancelled := f.startWait(n.CQ, ids)
	for range 4 {
		f.startWait(n.CQ, ids)
	}
	cancelled.Cancel().Ends(context.Canceled)
	f.succeed(1)
	Equal(t, "the first", Await(t, ids), 1)
	f.succeed(2, 3, 4)
	wantIDs(t, slices.Sorted(slices.Values([]uint64{Await(t, ids), Await(t, ids), Await(t, ids)})), 2, 3, 4)
}

func TestSendThatCompletesAtOnceWakesWaiters(t *testing.T) {
	f := newFixture(t)
	cq, counter, ids := f.domain.NewCQ(2), f.domain.NewCounter(), make(chan uint64, 1)
	onCQ, onCounter := f.startWait(cq, ids), f.startThreshold(counter, 1)
	NoError(t, f.in.PostSend(0, nil, enginetest.Notify{CQ: cq}))
	onCQ.Ends(nil)
	NoError(t, f.in.PostSend(0, nil, enginetest.Notify{CQ: cq, Counter: counter}))
	onCounter.Ends(nil)
}

func TestCancelEndsOnlyWhatWasPostedWithThatNotify(t *testing.T) {
	f := newFixture(t)
	cq, other := f.domain.NewCQ(8), f.domain.NewCQ(8)
	f.post(enginetest.Notify{CQ: cq}, 1, 2, 1)
	f.post(enginetest.Notify{CQ: other}, 1)
	f.post(enginetest.Notify{CQ: cq, Counter: f.domain.NewCounter()}, 1)
	Equal(t, "cancelled", f.endpoint.Cancel(enginetest.Notify{CQ: cq, ID: 1}), 2)
	wantCompletions(t, cq.Poll(9), context.Canceled, 1, 1)
	Equal(t, "cancelled again", f.endpoint.Cancel(enginetest.Notify{CQ: cq, ID: 1}), 0)
	f.succeed(1, 1, 2)
	wantCompletions(t, cq.Poll(9), nil, 1, 2)
	wantCompletions(t, other.Poll(9), nil, 1)
}

func TestReceivesThatAreCancelledTogetherLeaveTheirMessage(t *testing.T) {
	f := newFixture(t)
	n, data := enginetest.Notify{CQ: f.domain.NewCQ(2)}, Pattern(1, wire.EagerSize+1)
	NoError(t, f.endpoint.PostRecv(enginetest.Match{}, make([]byte, len(data)), n))
	f.post(n, 0) // too short for the message that the first gives back
	f.out.StartSend(enginetest.Posted, 0, data)
	f.Deliver(f.out, 1) // the Offer
	Equal(t, "cancelled", f.endpoint.Cancel(n), 2)
	wantCompletions(t, n.CQ.Poll(9), context.Canceled, 0, 0)
	Equal(t, "messages waiting", f.endpoint.Stats().Unmatched, 1)
}

func TestClosingACQEndsItsOperationsAndKeepsItsCompletions(t *testing.T) {
	f := newFixture(t)
	n := enginetest.Notify{CQ: f.domain.NewCQ(4), Counter: f.domain.NewCounter()}
	f.post(n, 1, 2, 3)
	f.succeed(2)
	n.CQ.Close()
	ErrorIs(t, f.tryPost(n), net.ErrClosed)
	ErrorIs(t, n.Counter.Err(), net.ErrClosed)
	wantCompletions(t, n.CQ.Poll(1), nil, 2)
	wantCompletions(t, Must(n.CQ.Wait(Context(t), 9)), net.ErrClosed, 1, 3)
	f.startWait(n.CQ, nil).Ends(net.ErrClosed)
}

func TestClosingACQWakesAllItsWaiters(t *testing.T) {
	f := newFixture(t)
	cq := f.domain.NewCQ(1)
	first, second := f.startWait(cq, nil), f.startWait(cq, nil)
	cq.Close()
	first.Ends(net.ErrClosed)
	second.Ends(net.ErrClosed)
}

func TestPostNeedsATargetInItsDomain(t *testing.T) {
	f := newFixture(t)
	other := f.out.Endpoint.Domain
	ErrorSays(t, f.tryPost(enginetest.Notify{}), "needs a CQ or a Counter")
	ErrorSays(t, f.tryPost(enginetest.Notify{CQ: other.NewCQ(1)}), "another Domain")
	ErrorSays(t, f.tryPost(enginetest.Notify{CQ: f.domain.NewCQ(1), Counter: other.NewCounter()}), "another Domain")
}
