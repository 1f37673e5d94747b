package wait

import (
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
)

// A Mutex is a lock for short holds. Unlike a sync.Mutex, it spins before it parks even if other goroutines are runnable, and
// its holder can tell that it should give way. Its fast paths are small enough to be inlined into those of a type that embeds it.
type Mutex struct {
	state atomic.Int32
	queue sync.Mutex // held by the one waiter that may park on sema
	sema  sync.Mutex // that waiter locks it twice, and Unlock lets it through
}

// The bits of the state. The number of waiters is above them.
const (
	locked   = 1 << iota
	marked   // see Mark
	parked   // a waiter is parked on sema
	starving // and has been woken in vain before, so that it gets the lock handed over
	waiter
)

// Lock locks m.
func (m *Mutex) Lock() {
	if !m.state.CompareAndSwap(0, locked) {
		m.lockContended()
	}
}

// TryLock locks m if it is free, and no other goroutine waits for it.
func (m *Mutex) TryLock() bool { return m.state.CompareAndSwap(0, locked) }

// TryLockSoon is TryLock that waits for some microseconds, which covers a system call by the holder.
func (m *Mutex) TryLockSoon() bool {
	m.state.Add(waiter)
	defer m.state.Add(-waiter)
	return m.spin(8 * lockSpins)
}

// Unlock unlocks m.
func (m *Mutex) Unlock() {
	if !m.state.CompareAndSwap(locked, 0) {
		m.unlockContended()
	}
}

// TryUnlock unlocks m, unless it is marked or another goroutine waits for it.
func (m *Mutex) TryUnlock() bool { return m.state.CompareAndSwap(locked, 0) }

// Mark is for the holder. It makes TryUnlock fail until the next Unlock.
func (m *Mutex) Mark() { m.state.Or(marked) }

// Wanted reports whether some goroutine waits for m.
func (m *Mutex) Wanted() bool { return m.state.Load() >= waiter }

// State returns a word that is above 1 if the holder should unlock soon.
func (m *Mutex) State() *atomic.Int32 { return &m.state }

// lockSpins lasts about a microsecond, which is longer than most holders need.
const lockSpins = 32

func (m *Mutex) lockContended() {
	m.state.Add(waiter)
	defer m.state.Add(-waiter)
	if m.spin(lockSpins) {
		return
	}
	m.queue.Lock()
	defer m.queue.Unlock()
	for request := int32(parked); !m.acquire(); request = parked | starving {
		if m.park(request) && request&starving != 0 {
			return
		}
	}
}

func (m *Mutex) acquire() bool {
	return m.state.Load()&locked == 0 && m.state.Or(locked)&locked == 0
}

func (m *Mutex) spin(times int) (acquired bool) {
	for i := 0; i < times && cachedProcs.Load() > 1; i++ {
		if sys.Pause(); m.acquire() {
			return true
		}
	}
	return m.acquire()
}

// park sleeps until the next Unlock. It reports false if the state has changed before it could.
func (m *Mutex) park(request int32) (slept bool) {
	m.sema.Lock()
	defer m.sema.Unlock()
	state := m.state.Load()
	if slept = state&locked != 0 && m.state.CompareAndSwap(state, state|request); slept {
		m.sema.Lock()
	}
	return slept
}

func (m *Mutex) unlockContended() {
	for {
		state := m.state.Load()
		next := state &^ (waiter - 1)
		if state&starving != 0 {
			next |= locked
		}
		if !m.state.CompareAndSwap(state, next) {
			continue
		}
		if state&parked != 0 {
			m.sema.Unlock()
		}
		return
	}
}
