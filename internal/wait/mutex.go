package wait

import (
	"sync"
	"sync/atomic"
)

// A Mutex is a sync.Mutex whose holder can tell that it should give way. Just unlocking and locking again
// does not: a sync.Mutex lets the running goroutine win that race for a whole millisecond.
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

// TryLock locks m if it is free.
func (m *Mutex) TryLock() bool { return m.mu.TryLock() }

// Waiting is the number of goroutines that wait for m.
func (m *Mutex) Waiting() *atomic.Int32 { return &m.waiting }

// Unlock unlocks m.
func (m *Mutex) Unlock() { m.mu.Unlock() }

// Wanted reports whether some goroutine waits for m.
func (m *Mutex) Wanted() bool { return m.waiting.Load() != 0 }

func (m *Mutex) queue() {
	m.waiting.Add(1)
	m.mu.Lock()
	m.waiting.Add(-1)
}
