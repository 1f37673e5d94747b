package perf

import (
	"errors"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/sys"
)

// Floor measures the time that one cache line takes to another core, which no transport can beat. Given two
// CPUs it uses those; otherwise the scheduler chooses.
func Floor(cpus ...int) (nanos float64, err error) {
	if runtime.NumCPU() < 2 || runtime.GOMAXPROCS(0) < 2 {
		return 0, errors.New("it takes two cores")
	}
	var b bounce
	results := make(chan error)
	for side, play := range []func(){b.serve, b.answer} {
		go func() {
			runtime.LockOSThread() // the thread, and so its affinity, ends with the goroutine
			var err error
			if len(cpus) == 2 {
				err = PinThread(cpus[side])
			}
			play()
			results <- err
		}()
	}
	if err := errors.Join(<-results, <-results); err != nil {
		return 0, err
	}
	if len(b.batches) < minBatches {
		return 0, errors.New("two cores were not free")
	}
	slices.Sort(b.batches)
	return float64(b.batches[len(b.batches)/2]) / (2 * batchTrips), nil
}

const (
	batchTrips = 1000
	minBatches = 5
	maxBatches = 41
	maxBounce  = 300 * time.Millisecond
	stopBall   = math.MaxUint64
)

// A bounce is a ping-pong on two cache lines, one for each direction.
type bounce struct {
	_       [128]byte
	ping    atomic.Uint64
	_       [128]byte
	pong    atomic.Uint64
	_       [128]byte
	batches []time.Duration
}

func (b *bounce) serve() {
	defer b.ping.Store(stopBall)
	deadline := time.Now().Add(maxBounce)
	for ball := uint64(0); len(b.batches) < maxBatches; {
		start := time.Now()
		for range batchTrips {
			ball++
			sys.StoreRelease(&b.ping, ball)
			for looks := 1; b.pong.Load() != ball; looks++ {
				if looks%(1<<12) == 0 && time.Now().After(deadline) {
					return
				}
			}
		}
		b.batches = append(b.batches, time.Since(start))
	}
}

func (b *bounce) answer() {
	for last := uint64(0); last != stopBall; {
		if ball := b.ping.Load(); ball != last {
			sys.StoreRelease(&b.pong, ball)
			last = ball
		}
	}
}
