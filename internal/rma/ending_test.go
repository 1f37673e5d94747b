//go:build linux && !portable

package rma_test

import (
	"bytes"
	"context"
	"net"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
)

func TestAnswersToACancelledGetAreDropped(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		dropped, got := make([]byte, size), make([]byte, 100)
		get := f.remote.Start(mode, enginetest.Get(0, dropped))
		f.Deliver(f.out, all)
		f.Deliver(f.in, 1)
		get.Cancel().Ends(context.Canceled)
		clear(dropped)
		f.finish(f.remote.Start(mode, enginetest.Get(5, got))).Ends(nil)
		wantBytes(t, "the next Get", got, initial[5:105])
		wantBytes(t, "the cancelled Get", dropped, make([]byte, size))
	})
}

func TestCancellingAGetReleasesTheMessageBehindIt(t *testing.T) {
	f := newFixture(t, 64)
	get := f.remote.Start(posted, enginetest.Get(0, make([]byte, size)))
	send := f.out.StartSend(posted, 1, nil)
	send.Pending()
	get.Cancel().Ends(context.Canceled)
	send.Ends(nil)
}

func TestFlushWaitsForACancelledPut(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		put := f.remote.Start(mode, enginetest.Put(0, update))
		f.Settle()
		put.Cancel().Ends(context.Canceled)
		f.Go(f.out.Flush).Cancel().Ends(context.Canceled)
		f.finish(f.Go(f.out.Flush)).Ends(nil)
	})
}

func TestClosedRegionRefusesOperations(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		window := f.attach(f.region.Window(0, 8, enginetest.Read), nil)
		notice := f.owner.StartRecvNotice(posted)
		put := f.remote.Start(mode, enginetest.PutWithNotice(0, update, 1))
		f.Deliver(f.out, 1)
		f.region.Close()
		atClose := bytes.Clone(f.memory)
		f.finish(put).Ends(errs.ErrNoRegion)
		wantBytes(t, "the closed region", f.memory, atClose)
		notice.Pending()
		f.finish(window.Start(mode, enginetest.Get(0, make([]byte, 8)))).Ends(errs.ErrNoRegion)
		f.attach(f.region, errs.ErrNoRegion)
	})
}

func TestGetThatWaitsForRoomDoesNotReadAClosedRegion(t *testing.T) {
	f := newFixture(t, 1)
	f.in.StartSend(posted, 0, nil) // fills the link
	get := f.remote.Start(posted, enginetest.Get(0, make([]byte, 8)))
	f.Deliver(f.out, all)
	f.region.Close()
	f.finish(get).Ends(errs.ErrNoRegion)
}

func TestFlushReportsAFailureOnce(t *testing.T) {
	f := newFixture(t, 64)
	f.region.Close()
	f.remote.Start(posted, enginetest.Put(0, update))
	send := f.out.StartSend(posted, 1, nil)
	f.finish(f.Go(f.out.Flush)).Ends(errs.ErrNoRegion)
	f.finish(f.Go(f.out.Flush)).Ends(nil)
	send.Ends(nil)
}

func TestClosingARemoteEndsItsOperations(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		other := f.attach(f.region, nil)
		get, otherGet := f.remote.Start(mode, enginetest.Get(0, make([]byte, size))), other.Start(mode, enginetest.Get(0, make([]byte, 8)))
		f.remote.Close()
		get.Ends(net.ErrClosed)
		f.remote.Start(mode, enginetest.Put(0, update)).Ends(net.ErrClosed)
		f.finish(otherGet).Ends(nil)
	})
}

func TestPeerCloseLetsPostedOperationsFinish(t *testing.T) {
	f := newFixture(t, 1)
	put := f.remote.Start(posted, enginetest.Put(0, update))
	closing := f.out.StartClose()
	f.remote.Start(posted, enginetest.Put(0, initial)).Ends(net.ErrClosed)
	f.finish(put).Ends(nil)
	wantBytes(t, "the region", f.memory, update)
	f.finish(closing).Ends(nil)
}

func TestPeerCloseInterruptsABlockingOperation(t *testing.T) {
	f := newFixture(t, 1)
	put := f.remote.Start(blocking, enginetest.Put(0, update))
	closing := f.out.StartClose()
	put.Ends(net.ErrClosed)
	f.finish(closing).Ends(net.ErrClosed)
}

func TestOwnersCloseFailsWhatItHasNotAnswered(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		get, notice := f.remote.Start(mode, enginetest.Get(0, make([]byte, size))), f.owner.StartRecvNotice(mode)
		closing := f.owner.StartClose()
		notice.Ends(net.ErrClosed)
		f.finish(get).Ends(errs.ErrPeerLost)
		closing.Ends(nil)
	})
}

func TestCrashFailsOperationsButNoReceiveOfANotice(t *testing.T) {
	inEachMode(t, func(_ *testing.T, f *fixture, mode enginetest.Mode) {
		put, notice := f.remote.Start(mode, enginetest.PutWithNotice(0, update, 1)), f.owner.StartRecvNotice(mode)
		f.Deliver(f.out, 2)
		f.out.Link.Crash()
		put.Ends(errs.ErrPeerLost)
		f.remote.Start(mode, enginetest.Get(0, make([]byte, 8))).Ends(errs.ErrPeerLost)
		notice.Pending()
	})
}
