//go:build linux && !portable

package notify_test

import (
	"context"
	"net"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	. "github.com/weft/weft/internal/testenv"
)

// newSet returns a set of n CQs with the IDs 0 to n-1. Each has a receive posted with its ID.
func (f *fixture) newSet(n uint64) (set *enginetest.PollSet, cqs []*enginetest.CQ) {
	set = f.domain.NewPollSet()
	for id := range n {
		cqs = append(cqs, f.domain.NewCQ(2))
		NoError(f.t, set.Add(cqs[id], id))
		f.post(enginetest.Notify{CQ: cqs[id]}, id)
	}
	return set, cqs
}

func (f *fixture) startSetWait(set *enginetest.PollSet, ids *[]uint64) *enginetest.Op {
	return f.Go(func(ctx context.Context) (err error) {
		*ids, err = set.Wait(ctx, 1)
		return err
	})
}

func TestMembersComeInTheOrderInWhichTheyBecameReady(t *testing.T) {
	f := newFixture(t)
	set, cqs := f.newSet(4)
	wantIDs(t, set.Poll(9))
	f.succeed(2, 0, 3)
	wantIDs(t, set.Poll(9), 2, 0, 3)
	cqs[0].Poll(1)
	wantIDs(t, set.Poll(9), 2, 3)
}

func TestMemberThatStaysReadyGoesToTheBack(t *testing.T) {
	f := newFixture(t)
	set, _ := f.newSet(3)
	f.succeed(0, 1, 2)
	wantIDs(t, set.Poll(2), 0, 1)
	wantIDs(t, set.Poll(2), 2, 0)
	wantIDs(t, set.Poll(2), 1, 2)
}

func TestCounterIsReportedOnceForWhatItHasCounted(t *testing.T) {
	f := newFixture(t)
	set, c := f.domain.NewPollSet(), f.domain.NewCounter()
	NoError(t, set.Add(c, 7))
	f.post(enginetest.Notify{Counter: c}, 1, 2, 3)
	f.succeed(1, 2)
	wantIDs(t, set.Poll(9), 7)
	wantIDs(t, set.Poll(9))
	f.fail(3)
	wantIDs(t, set.Poll(9), 7)
}

func TestSendThatCompletesAtOnceMakesItsCQReady(t *testing.T) {
	f := newFixture(t)
	set, cqs := f.newSet(2)
	wantIDs(t, set.Poll(9))
	NoError(t, f.in.PostSend(0, nil, enginetest.Notify{CQ: cqs[1]}))
	f.Settle()
	wantIDs(t, set.Poll(9), 1)
}

func TestCQThatStaysReadyWakesEveryWaiterOfASet(t *testing.T) {
	f := newFixture(t)
	set, _ := f.newSet(2)
	var ids [3][]uint64
	waits := []*enginetest.Op{f.startSetWait(set, &ids[0]), f.startSetWait(set, &ids[1]), f.startSetWait(set, &ids[2])}
	f.succeed(1)
	for i, wait := range waits {
		wait.Ends(nil)
		wantIDs(t, ids[i], 1)
	}
}

func TestMemberIsInOneSetAtATime(t *testing.T) {
	f := newFixture(t)
	set, cqs := f.newSet(2)
	other := f.domain.NewPollSet()
	f.succeed(0, 1)
	ErrorSays(t, other.Add(cqs[0], 10), "in a PollSet already")
	ErrorSays(t, other.Add(f.out.Endpoint.Domain.NewCounter(), 0), "another Domain")
	set.Remove(cqs[0])
	wantIDs(t, set.Poll(9), 1)
	NoError(t, other.Add(cqs[0], 10))
	set.Close()
	NoError(t, other.Add(cqs[1], 11))
	wantIDs(t, other.Poll(9), 10, 11)
}

func TestClosingASetWakesAllItsWaiters(t *testing.T) {
	f := newFixture(t)
	set, _ := f.newSet(1)
	first, second := f.startSetWait(set, new([]uint64)), f.startSetWait(set, new([]uint64))
	set.Close()
	first.Ends(net.ErrClosed)
	second.Ends(net.ErrClosed)
	ErrorIs(t, set.Add(f.domain.NewCounter(), 1), net.ErrClosed)
}
