package wait

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// A Mutex is a sync.Mutex whose holder can give way. Unlocking and locking again does not: a sync.Mutex
// lets the running goroutine win that race for a whole millisecond.
type Mutex struct {
	mu      sync.Mutex
	waiting atomic.Int32
}

// Lock locks m.
func (m *Mutex) Lock() {
	if !m.mu.TryLock() {
		m.queue()
	}
}

// Unlock unlocks m.
func (m *Mutex) Unlock() { m.mu.Unlock() }

// Wanted reports whether some goroutine waits for m.
func (m *Mutex) Wanted() bool { return m.waiting.Load() != 0 }

// GiveWay lets the goroutines that wait for m, or for this P, go first.
func (m *Mutex) GiveWay() {
	m.Unlock()
	runtime.Gosched()
	m.Lock()
}

func (m *Mutex) queue() {
	m.waiting.Add(1)
	m.mu.Lock()
	m.waiting.Add(-1)
}
