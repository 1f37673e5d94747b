//go:build linux && !portable

package rma_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/internal/wire"
)

func TestGetAndPutReachJustTheirRange(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		want := bytes.Clone(initial)
		for _, n := range []int{0, 1, enginetest.PieceSize, enginetest.PieceSize + 1, size - 3} {
			data, got := Pattern(uint64(n)+9, n), make([]byte, n+3)
			f.finish(f.remote.Start(mode, enginetest.Put(3, data))).Ends(nil)
			copy(want[3:], data)
			wantBytes(t, "the region", f.memory, want)
			f.finish(f.remote.Start(mode, enginetest.Get(0, got))).Ends(nil)
			wantBytes(t, "the Get", got, want[:n+3])
		}
	})
}

func TestPutCompletesOnlyWhenAllOfItIsInPlace(t *testing.T) {
	f := newFixture(t, 64)
	put := f.remote.Start(posted, enginetest.Put(0, update))
	for range size / enginetest.PieceSize {
		put.Pending()
		f.Deliver(f.out, 1)
		f.Deliver(f.in, all)
	}
	Equal(t, "completion", put.Ends(nil), enginetest.Message{From: f.out, Len: size})
	wantBytes(t, "the region", f.memory, update)
}

func TestWindowSpansSeveralBuffers(t *testing.T) {
	f := newFixture(t, 2)
	a, b := make([]byte, 4), make([]byte, 4)
	window := f.attach(f.owner.Domain.Register(0, a, b).Window(2, 4, enginetest.Write), nil)
	Equal(t, "size", window.Size(), 4)
	f.finish(window.Start(posted, enginetest.Put(0, []byte("abcd")))).Ends(nil)
	Equal(t, "the buffers", string(a)+string(b), "\x00\x00abcd\x00\x00")
}

func TestAtomicsReturnTheOldValue(t *testing.T) {
	f := newFixture(t, 1)
	clear(f.memory)
	wantOld := func(want uint64, atomic func(context.Context) (uint64, error)) {
		t.Helper()
		var old uint64
		f.finish(f.Go(func(ctx context.Context) (err error) {
			old, err = atomic(ctx)
			return err
		})).Ends(nil)
		Equal(t, "the old value", old, want)
	}
	wantOld(0, func(ctx context.Context) (uint64, error) { return f.remote.FetchAdd(ctx, 8, 5) })
	wantOld(5, func(ctx context.Context) (uint64, error) { return f.remote.CompareAndSwap(ctx, 8, 4, 7) })
	wantOld(5, func(ctx context.Context) (uint64, error) { return f.remote.CompareAndSwap(ctx, 8, 5, 9) })
	Equal(t, "the value", binary.NativeEndian.Uint64(f.memory[8:]), 9)
}

func TestLongAtomicIsAppliedOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		old, want := make([]byte, size), bytes.Clone(initial)
		for i := range want {
			want[i] += update[i]
		}
		f.finish(f.remote.Start(mode, enginetest.AddBytes(0, update, old))).Ends(nil)
		wantBytes(t, "the fetched array", old, initial)
		wantBytes(t, "the region", f.memory, want)
	})
}

func TestRefusedOperationChangesNothing(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		readOnly := f.attach(f.region.Window(0, size, enginetest.Read), nil)
		f.finish(readOnly.Start(mode, enginetest.Put(0, update))).Ends(errs.ErrDenied)
		f.finish(f.remote.Start(mode, enginetest.Put(1, update))).Ends(errs.ErrOutOfRange)
		wantBytes(t, "the region", f.memory, initial)
		NoError(t, f.out.Err())
	})
}

func TestRegionCountsEachOperationOnce(t *testing.T) {
	f := newFixture(t, 2)
	reads, writes := f.owner.Domain.NewCounter(), f.owner.Domain.NewCounter()
	NoError(t, f.region.SetCounters(reads, writes))
	f.remote.Start(posted, enginetest.Put(0, update))
	f.remote.Start(posted, enginetest.AddBytes(0, update, nil))
	f.remote.Start(posted, enginetest.AddBytes(0, update, make([]byte, size)))
	f.finish(f.remote.Start(posted, enginetest.Get(0, make([]byte, size)))).Ends(nil)
	read, _ := reads.Count()
	written, _ := writes.Count()
	Equal(t, "reads and writes", [2]uint64{read, written}, [2]uint64{2, 3})
}

func TestMoreOperationsThanMayBeUnansweredAllComplete(t *testing.T) {
	f := newFixture(t, 4*wire.MaxUnanswered)
	const n = 2 * wire.MaxUnanswered
	got, notify := make([]byte, n), enginetest.Notify{Counter: f.out.Endpoint.Domain.NewCounter()}
	for i := range n {
		NoError(t, f.remote.Post(enginetest.Get(int64(i), got[i:i+1]), notify))
	}
	Equal(t, "requests before any answer", len(f.Deliver(f.out, all)), wire.MaxUnanswered)
	f.Exchange()
	NoError(t, notify.Counter.Wait(Context(t), n))
	wantBytes(t, "the Gets", got, initial[:n])
}

func TestFullLinksInBothDirectionsDoNotDeadlock(t *testing.T) {
	f := newFixture(t, 1)
	var back *enginetest.Remote
	key := f.out.Endpoint.Domain.Register(enginetest.Read, update).Key()
	f.finish(f.Go(func(ctx context.Context) (err error) {
		back, err = f.in.Attach(ctx, key)
		return err
	})).Ends(nil)
	here, there := make([]byte, size), make([]byte, size)
	get, getBack := f.remote.Start(posted, enginetest.Get(0, here)), back.Start(posted, enginetest.Get(0, there))
	f.out.StartSend(posted, 1, update)
	recv := f.owner.StartRecv(posted, anything, size)
	f.finish(get).Ends(nil)
	getBack.Ends(nil)
	recv.Receives(f.in, 1, update)
	wantBytes(t, "the Get", here, initial)
	wantBytes(t, "the owner's Get", there, update)
}

func TestAnswerToNoRequestEndsTheConnection(t *testing.T) {
	for _, h := range []wire.Header{{Kind: wire.Ack, A: 1}, {Kind: wire.Result}, {Kind: wire.Fail, A: 1}} {
		f := newFixture(t, 1)
		f.in.Link.Inject(enginetest.Frame{Header: h})
		f.Exchange()
		ErrorIs(t, f.out.Err(), errs.ErrProtocol)
	}
}
