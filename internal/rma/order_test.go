//go:build linux && !portable

package rma_test

import (
	"context"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

// deliverUntil delivers one frame at a time, in both directions, until op has ended.
func (f *fixture) deliverUntil(t *testing.T, op *enginetest.Op) {
	t.Helper()
	for !op.Ended() {
		if len(f.Deliver(f.in, 1))+len(f.Deliver(f.out, 1)) == 0 {
			t.Fatal("no frame is on its way, and the operation has not ended")
		}
	}
}

func TestMessageArrivesAfterAnEarlierPut(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		recv := f.owner.StartRecv(posted, anything, 0)
		f.remote.Start(posted, enginetest.Put(0, update))
		f.out.StartSend(mode, 1, nil)
		f.deliverUntil(t, recv)
		recv.Receives(f.in, 1, nil)
		wantBytes(t, "the region", f.memory, update)
	})
}

func TestMessageArrivesAfterAnEarlierGetHasRead(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		got, recv := make([]byte, size), f.owner.StartRecv(posted, anything, 0)
		get := f.remote.Start(posted, enginetest.Get(0, got))
		f.out.StartSend(mode, 1, nil)
		for len(f.Deliver(f.out, all)) > 0 { // the owner has no room for all the answers on a short link
			recv.Pending()
		}
		f.deliverUntil(t, recv)
		clear(f.memory)
		f.finish(get).Ends(nil)
		wantBytes(t, "the Get", got, initial)
	})
}

func TestOperationsTakeEffectInTheOrderOfTheirPosts(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		before, after := make([]byte, size), make([]byte, size)
		f.remote.Start(posted, enginetest.Get(0, before))
		f.remote.Start(posted, enginetest.Put(0, update))
		last := f.remote.Start(mode, enginetest.Get(0, after))
		for moved := true; moved; { // the requests get as far ahead of their answers as they can
			moved = len(f.Deliver(f.out, all)) > 0
		}
		f.finish(last).Ends(nil)
		wantBytes(t, "the earlier Get", before, initial)
		wantBytes(t, "the later Get", after, update)
	})
}

func TestOperationPassesAFullBudget(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		for range 8 {
			f.out.StartSend(posted, 1, update[:wire.EagerSize])
		}
		f.finish(f.remote.Start(mode, enginetest.Put(0, update))).Ends(nil)
		Equal(t, "peers held back", f.owner.Stats().HeldBack, 1)
	})
}

func TestNoticeComesAfterItsDataAndBeforeALaterMessage(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		notice, recv := f.owner.StartRecvNotice(posted), f.owner.StartRecv(posted, anything, 0)
		f.remote.Start(posted, enginetest.PutWithNotice(0, update, 7))
		f.out.StartSend(mode, 1, nil)
		f.deliverUntil(t, notice)
		Equal(t, "notice", notice.Ends(nil), enginetest.Message{From: f.in, Tag: 7, Len: len(update)})
		wantBytes(t, "the region", f.memory, update)
		recv.Pending()
	})
}

func TestNoticesKeepTheirOrder(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		f.owner.StartRecvNotice(mode).Cancel().Ends(context.Canceled)
		waiting := f.owner.StartRecvNotice(mode)
		for value := range uint64(3) {
			f.finish(f.remote.Start(mode, enginetest.PutWithNotice(0, update[:value], value))).Ends(nil)
		}
		Equal(t, "first", waiting.Ends(nil).Tag, 0)
		Equal(t, "second", f.owner.StartRecvNotice(mode).Ends(nil).Tag, 1)
		Equal(t, "third", f.owner.StartRecvNotice(mode).Ends(nil).Tag, 2)
	})
}

func TestNoticeBeyondTheLimitWaitsForRoom(t *testing.T) {
	f := newFixture(t, 4*wire.MaxUnanswered)
	n := enginetest.Notify{Counter: f.out.Endpoint.Domain.NewCounter()}
	for value := range uint64(enginetest.MaxNotices) {
		NoError(t, f.remote.Post(enginetest.PutWithNotice(0, nil, value), n))
		if value%4096 == 0 {
			f.Exchange()
		}
	}
	extra := f.finish(f.remote.Start(posted, enginetest.PutWithNotice(0, nil, 0)))
	NoError(t, n.Counter.Wait(Context(t), enginetest.MaxNotices))
	extra.Pending()
	f.owner.StartRecvNotice(posted).Ends(nil)
	f.finish(extra).Ends(nil)
}
