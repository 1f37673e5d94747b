package wait

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/sys"
)

// spinners counts the goroutines of this process that stay awake beyond their first spins.
var spinners atomic.Int32

// admitSpinner counts one more spinner, if that leaves a P for the rest of the program.
func admitSpinner() bool {
	if spinners.Add(1) > max(1, procs()-1) {
		spinners.Add(-1)
		return false
	}
	return true
}

// stopSpinning undoes admitSpinner, so that the wait only parks from now on.
func (s *State) stopSpinning() {
	if s.admitted {
		spinners.Add(-1)
		s.admitted = false
	}
}

// OneP reports whether only one goroutine could run at a time when a wait last took long.
func OneP() bool { return cachedProcs.Load() == 1 }

// GOMAXPROCS can change, but asking for it takes the scheduler's lock.
var (
	cachedProcs atomic.Int32
	procsExpire atomic.Int64
)

func procs() int32 {
	if t := sys.Now(); int64(t) > procsExpire.Load() {
		cachedProcs.Store(int32(runtime.GOMAXPROCS(0)))
		procsExpire.Store(int64(t + 10*time.Millisecond))
	}
	return cachedProcs.Load()
}

var runnable = struct {
	sync.Mutex
	sample [1]metrics.Sample
}{sample: [1]metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}}

// GoroutinesRunnable reports whether a goroutine of this process waits for a P. Asking costs less than a needless Gosched, which
// wakes a thread and often moves the caller to it. The peer then waits long enough to do the same, and so on.
func GoroutinesRunnable() bool {
	runnable.Lock()
	defer runnable.Unlock()
	metrics.Read(runnable.sample[:])
	return runnable.sample[0].Value.Uint64() > 0
}
