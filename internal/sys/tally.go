package sys

import (
	"runtime"
	"sync/atomic"
	_ "unsafe" // for go:linkname
)

// A Tally is two sums that any goroutine adds to, with no locked instruction on amd64 and no cache line in common. Each P of
// the scheduler has sums of its own, and a goroutine stays on its P while it adds, as it does in a sync.Pool.
type Tally []tallyLine

type tallyLine struct {
	sums [2]atomic.Uint64
	_    [128 - 16]byte // processors fetch cache lines in pairs
}

// NewTally has a line for each P, and a last one that any Ps beyond those share.
func NewTally() Tally { return make(Tally, max(runtime.GOMAXPROCS(0), runtime.NumCPU())+1) }

// Add adds n to sum 0 or 1.
func (t Tally) Add(which int, n uint64) {
	if p := procPin(); p < len(t)-1 {
		AddAlone(&t[p].sums[which&1], n)
	} else {
		t[len(t)-1].sums[which&1].Add(n)
	}
	procUnpin()
}

// Sum returns sum 0 or 1, which is 0 for a nil Tally.
func (t Tally) Sum(which int) (sum uint64) {
	for i := range t {
		sum += t[i].sums[which].Load()
	}
	return sum
}

// AddAlone adds n to a word that others may be reading, but not writing.
func AddAlone(w *atomic.Uint64, n uint64) { StoreRelease(w, w.Load()+n) }

// The runtime keeps these two for use outside the standard library.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()
