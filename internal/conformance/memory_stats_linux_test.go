package conformance

import (
	"errors"
	"os"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// counted checks the figures of both ends, before and after the connection has ended.
func (x *exposed) counted(read, written uint64, served bool) {
	w := x.w
	w.Helper()
	figures := func(s weft.Stats) [4]uint64 {
		return [...]uint64{s.BytesRead, s.BytesWritten, s.BytesReadByPeer, s.BytesWrittenByPeer}
	}
	for range 2 {
		for _, s := range []weft.Stats{x.client.peer.Stats(), x.client.Stats()} {
			Equal(w, "the initiator's figures", figures(s), [4]uint64{read, written})
		}
		for _, s := range []weft.Stats{x.owner.peer.Stats(), x.owner.Stats()} {
			if w.transport != "rdma" { // where it depends on what the device could do
				Equal(w, "the owner's figures", figures(s), when(served, [4]uint64{0, 0, read, written}, [4]uint64{}))
			}
		}
		NoError(w, x.client.peer.Close())
		Await(w, x.owner.peer.Done())
	}
}

func TestStatsCountGetsAndPuts(t *testing.T) {
	const goroutines, calls = 8, 200
	onEveryPath(t, func(w *world, expose func(int, weft.Access) *exposed) {
		x, buf := expose(large, readWrite), make([]byte, large)
		var results []<-chan error
		for range goroutines {
			results = append(results, Go(func() (err error) {
				own := make([]byte, 3)
				for range calls {
					err = errors.Join(err, x.Get(w.ctx, 0, own))
				}
				return err
			}))
		}
		for _, result := range results {
			NoError(w, Await(w, result))
		}
		for _, b := range [][]byte{buf[:small], buf} {
			for _, get := range x.client.gets(x.Remote) {
				NoError(w, get(0, b))
			}
			NoError(w, errors.Join(x.Put(w.ctx, 0, b), x.PutWithNotice(w.ctx, 0, b, 1)))
			NoError(w, x.client.posted(func(n weft.Notify) error { return x.PostPut(0, b, n) }))
		}
		Must(weft.FetchAdd[uint64](w.ctx, x.Remote, 0, 1))
		mapped := x.Bytes() != nil
		NoError(w, x.region.Close())
		ErrorIs(w, x.Put(w.ctx, 0, buf), weft.ErrNoRegion)
		x.counted(goroutines*calls*3+2*(small+large), 3*(small+large), !mapped)
	})
}

func TestStatsCountGetsFromAFile(t *testing.T) {
	onEveryFilePath(t, large, func(w *world, _ *os.File, x *exposed) {
		for _, get := range x.client.gets(x.Remote) {
			NoError(w, get(0, make([]byte, large)))
		}
		x.counted(2*large, 0, x.region.SetCounters(nil, nil) == nil)
	})
}
