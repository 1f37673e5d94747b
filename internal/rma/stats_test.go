//go:build linux && !portable

package rma_test

import (
	"testing"

	"github.com/weft/weft/internal/enginetest"
	"github.com/weft/weft/internal/errs"
	. "github.com/weft/weft/internal/testenv"
)

func TestStatsCountOperationsAndRemotes(t *testing.T) {
	inEachMode(t, func(t *testing.T, f *fixture, mode enginetest.Mode) {
		expect := func(operations, remotes int) {
			t.Helper()
			s := f.out.Endpoint.Stats()
			Equal(t, "the operations and the remotes", [2]int{s.PendingMemoryOps, s.Attached}, [2]int{operations, remotes})
		}
		get, put := f.remote.Start(mode, enginetest.Get(0, make([]byte, size))), f.remote.Start(mode, enginetest.Put(0, update))
		expect(2, 1)
		f.finish(get).Ends(nil)
		put.Ends(nil)
		expect(0, 1)
		f.region.Close()
		f.attach(f.region, errs.ErrNoRegion)
		expect(0, 1)
		f.remote.Close()
		f.remote.Close()
		expect(0, 0)
	})
}
