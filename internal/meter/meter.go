// Package meter counts and times calls by method, for packages rpc and weftgrpc.
//
// Reading the clock twice costs a tenth of a call over shared memory, and a counter that several cores write costs more. So a method has
// two modes. While its calls are rare, each is timed and counted under the method's lock. While they are frequent, each is counted on
// its own P, and one in sampleEvery, chosen at random, is timed and stands for so many.
//
// A call's weight is the inverse of its chance of being timed, and is fixed before it runs. So the histogram is an unbiased estimate,
// however the modes alternate.
package meter

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/sys"
)

const (
	// Calls are frequent for samplingTime after burstCalls of them have ended within burstTime.
	burstCalls   = 1000
	burstTime    = 100 * time.Millisecond
	samplingTime = time.Second
	sampleEvery  = 64

	// In a histogram, bucket i ends at 2^i microseconds, and the last has no end.
	buckets = 28

	// The codes are gRPC's. One that has no name counts as unknown, since a peer can make up any number of them.
	unknownCode, lastCode = 2, 16
)

// The indexes of a method's counts.
const (
	begun = iota
	ended
)

// A Method has the figures of one method. The zero Method is ready.
type Method struct {
	name     string
	frequent atomic.Pointer[sys.Tally] // perP while calls are frequent, and otherwise nil
	errors   [lastCode + 1]atomic.Uint64

	mu         sync.Mutex
	counts     [2]uint64 // of the calls that began while they were rare
	perP       sys.Tally // of the others; nil until there are some
	burstStart time.Duration
	burstCalls int
	latency    [buckets]uint64
	seconds    float64
}

// A Call is one that has begun.
type Call struct {
	method *Method
	perP   *sys.Tally    // where it is counted; nil if it began while calls were rare
	start  time.Duration // 0 if it is not timed
}

// A Sampler chooses the calls that are timed, for one goroutine at a time. One that is reused costs less than package rand. The zero
// Sampler is ready.
type Sampler struct{ state uint64 }

// next is Knuth's linear congruential generator, whose high bits are the good ones.
func (s *Sampler) next() (chosen bool) {
	if s.state == 0 {
		s.state = rand.Uint64()
	}
	s.state = s.state*6364136223846793005 + 1442695040888963407
	return s.state <= math.MaxUint64/sampleEvery
}

// Begin counts the start of a call. End must follow, once.
func (m *Method) Begin(s *Sampler) Call {
	perP := m.frequent.Load()
	if perP == nil {
		return m.beginRare()
	}
	perP.Add(begun, 1)
	if !s.next() {
		return Call{method: m, perP: perP}
	}
	return Call{method: m, perP: perP, start: sys.Now()}
}

func (m *Method) beginRare() Call {
	m.mu.Lock()
	m.counts[begun]++
	m.mu.Unlock()
	return Call{method: m, start: sys.Now()}
}

// End counts the end of a call, whose code is 0 if it has succeeded.
func (c Call) End(code uint32) {
	if c.start != 0 {
		c.record(sys.Now())
	}
	if c.perP != nil {
		c.perP.Add(ended, 1)
	}
	if code > lastCode {
		code = unknownCode
	}
	if code != 0 {
		c.method.errors[code].Add(1)
	}
}

func (c Call) record(end time.Duration) {
	m, took, weight := c.method, end-c.start, uint64(sampleEvery)
	m.mu.Lock()
	defer m.mu.Unlock()
	if c.perP == nil {
		weight = 1
		m.counts[ended]++
		m.detectBurst(end)
	}
	m.latency[bucketOf(took)] += weight
	m.seconds += float64(weight) * took.Seconds()
}

func bucketOf(took time.Duration) int {
	return min(bits.Len64(uint64(max(took-1, 0)/time.Microsecond)), buckets-1)
}

// detectBurst follows a call that began while calls were rare. A timer returns to that mode, because the sample would take long to
// show that the calls have stopped.
func (m *Method) detectBurst(t time.Duration) {
	if m.burstCalls == 0 || t-m.burstStart > burstTime {
		m.burstStart, m.burstCalls = t, 0
	}
	m.burstCalls++
	if m.burstCalls < burstCalls || m.frequent.Load() != nil {
		return
	}
	if m.perP == nil {
		m.perP = sys.NewTally()
	}
	m.frequent.Store(new(m.perP)) // a copy, since the lock shares a cache line with the original
	time.AfterFunc(samplingTime, func() { m.frequent.Store(nil) })
}
