package wait

import (
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
)

// A Mutex is a sync.Mutex whose holder can tell that it should give way. Just unlocking and locking again
// does not: a sync.Mutex lets the running goroutine win that race for a whole millisecond.
type Mutex struct {
	mu      sync.Mutex
	waiting atomic.Int32
}

// Lock locks m.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		m.lockContended()
	}
}

// TryLock locks m if it is free, and no other goroutine waits for it.
func (m *Mutex) TryLock() bool { return m.waiting.Load() == 0 && m.mu.TryLock() }

// TryLockSoon is TryLock that waits for some microseconds, which covers a system call by the holder.
func (m *Mutex) TryLockSoon() bool {
	m.waiting.Add(1)
	defer m.waiting.Add(-1)
	return m.spin(8 * lockSpins)
}

// Unlock unlocks m.
func (m *Mutex) Unlock() { m.mu.Unlock() }

// Waiting is the number of goroutines that wait for m.
func (m *Mutex) Waiting() *atomic.Int32 { return &m.waiting }

// Wanted reports whether some goroutine waits for m.
func (m *Mutex) Wanted() bool { return m.waiting.Load() != 0 }

// lockSpins lasts about a microsecond, which is longer than most holders need.
const lockSpins = 32

// lockContended spins first. A sync.Mutex does not if other goroutines are runnable, and parking costs far more.
func (m *Mutex) lockContended() {
	m.waiting.Add(1)
	defer m.waiting.Add(-1)
	if !m.spin(lockSpins) {
		m.mu.Lock()
	}
}

func (m *Mutex) spin(times int) (locked bool) {
	for i := 0; i < times && cachedProcs.Load() > 1; i++ {
		if sys.Pause(); m.mu.TryLock() {
			return true
		}
	}
	return false
}
