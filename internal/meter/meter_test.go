package meter

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/weft/weft/internal/testenv"
)

// sampler is for the tests that have one goroutine.
var sampler Sampler

// call takes so long by the clock of a synctest bubble.
func call(m *Method, took time.Duration, code uint32) {
	c := m.Begin(&sampler)
	time.Sleep(took)
	c.End(code)
}

func TestBucketsEndAtPowersOfTwo(t *testing.T) {
	const µs = time.Microsecond
	for took, want := range map[time.Duration]int{0: 0, µs: 0, µs + 1: 1, 2 * µs: 1, 2*µs + 1: 2, 1024 * µs: 10, time.Minute: 26, time.Hour: 27} {
		Equal(t, fmt.Sprint("the bucket of ", took), bucketOf(took), want)
	}
}

func TestRareCallsAreAllTimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Method
		for range 3 * burstCalls {
			call(&m, time.Millisecond, 0)
		}
		s := read[uint32](&m)
		Equal(t, "the calls, their bucket and their milliseconds", fmt.Sprint(s.Calls, s.Latency[10], math.Round(s.LatencySeconds*1e3)), "3000 3000 3000")
	})
}

// The slow calls come with the period of the sample, which would defeat one that took every 64th call. The margins are at least seven
// standard deviations.
func TestFrequentCallsAreCountedExactlyAndTimedWithoutBias(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls, slowCalls = 10_000 * sampleEvery, 10_000
		var m Method
		for range slowCalls {
			call(&m, 200*time.Microsecond, 5)
			for range sampleEvery - 1 {
				m.Begin(&sampler).End(0)
			}
		}
		s := read[uint32](&m)
		Equal(t, "calls, errors and calls in progress", fmt.Sprint(s.Calls, s.Errors, s.InProgress), fmt.Sprint(calls, " map[5:10000] 0"))
		Equal(t, "most calls were not timed", m.counts[ended] < calls/100, true)
		near := func(what string, got, want, margin float64) {
			if math.Abs(got/want-1) > margin {
				t.Errorf("%s: got %v, want about %v", what, got, want)
			}
		}
		near("quick calls", float64(s.Latency[0]), calls-slowCalls, 0.1)
		near("slow calls", float64(s.Latency[8]), slowCalls, 0.6)
		near("their seconds", s.LatencySeconds, float64(s.Latency[8])*200e-6, 1e-6)

		time.Sleep(2 * samplingTime)
		call(&m, time.Minute, 0)
		Equal(t, "a call after the burst is timed", read[uint32](&m).Latency[26], 1)
	})
}

func TestCountsAreConsistentWhileCallsRun(t *testing.T) {
	const callers, each = 4, 5000
	var m Method
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for i := range uint32(each) {
				m.Begin(new(Sampler)).End(1000 + i)
			}
		})
	}
	for last := uint64(0); last < callers*each; {
		s := read[uint32](&m)
		if s.Calls < last || s.InProgress < 0 || s.Errors[unknownCode] > s.Calls || len(s.Errors) > 1 {
			t.Fatalf("after %d calls: %+v", last, s)
		}
		last = s.Calls
	}
	running.Wait()
	Equal(t, "codes without a name count as unknown", read[uint32](&m).Errors[unknownCode], callers*each)
}

func TestATableTakesOnlySoManyNamesFromCallers(t *testing.T) {
	var table Table
	table.Find(strings.Repeat("x", maxName+1)).Begin(&sampler).End(0)
	for i := range 1000 {
		table.Find(fmt.Sprint(i)).Begin(&sampler).End(0)
	}
	table.Register("served")
	all := Read[Stats[uint32]](&table)
	Equal(t, "the names, and the calls of the first and the rest", fmt.Sprint(len(all), all["0"].Calls, all[""].Calls), fmt.Sprint(maxFound+1, 1, 1002-maxFound))
}

// BenchmarkCall is all that a client adds to a frequent call. A server adds the same, without Find.
func BenchmarkCall(b *testing.B) {
	var table Table
	b.RunParallel(func(pb *testing.PB) {
		for own := new(Sampler); pb.Next(); {
			table.Find("/package.Service/Method").Begin(own).End(0)
		}
	})
}
