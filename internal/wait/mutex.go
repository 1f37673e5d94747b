package wait

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/sys"
)

// A Mutex is a lock for short holds. Unlike a sync.Mutex, it spins before it parks even if other goroutines are runnable, and
// its holder can tell that it should give way. Unlocking is a plain store, since an atomic instruction takes about 7 ns on
// many processors, and a message passes several locks.
type Mutex struct {
	held    atomic.Uint64
	waiters atomic.Int32
	// starving keeps the lock for a waiter that was woken in vain.
	starving atomic.Bool
	parked   atomic.Pointer[parker]
	queue    sync.Mutex // held by the one waiter that may park
}

// Lock locks m.
func (m *Mutex) Lock() {
	if !m.TryLock() {
		m.lockContended()
	}
}

// TryLock locks m if it is free, and no other goroutine waits for it.
func (m *Mutex) TryLock() bool { return m.waiters.Load() == 0 && m.held.CompareAndSwap(0, 1) }

// TryLockSoon is TryLock that waits for some microseconds, which covers a system call by the holder.
func (m *Mutex) TryLockSoon() bool {
	m.waiters.Add(1)
	defer m.waiters.Add(-1)
	return m.spin(8 * lockSpins)
}

// Unlock unlocks m.
func (m *Mutex) Unlock() {
	sys.StoreRelease(&m.held, 0)
	if m.parked.Load() != nil {
		m.wake()
	}
}

// Wanted reports whether some goroutine waits for m.
func (m *Mutex) Wanted() bool { return m.waiters.Load() > 0 }

// Waiters returns their count, for a holder that spins.
func (m *Mutex) Waiters() *atomic.Int32 { return &m.waiters }

// lockSpins lasts about a microsecond, which is longer than most holders need.
const lockSpins = 32

func (m *Mutex) lockContended() {
	m.waiters.Add(1)
	defer m.waiters.Add(-1)
	if m.spin(lockSpins) {
		return
	}
	m.queue.Lock()
	defer m.queue.Unlock()
	for parks := 0; !m.acquire(); parks++ {
		m.starving.Store(parks > 0)
		m.park()
	}
	m.starving.Store(false)
}

func (m *Mutex) acquire() bool { return m.held.Load() == 0 && m.held.CompareAndSwap(0, 1) }

// spin polls the lock so many times, or once if its holder cannot be running.
func (m *Mutex) spin(times int) (acquired bool) {
	for ; !m.starving.Load(); times-- {
		if acquired = m.acquire(); acquired || times == 0 || cachedProcs.Load() <= 1 {
			break
		}
		sys.Pause()
	}
	return acquired
}

// A parker is what a waiter sleeps on. A wake-up that is left over from an earlier use does no harm.
type parker struct {
	wake  chan struct{}
	timer *time.Timer
}

var parkers = sync.Pool{New: func() any { return &parker{make(chan struct{}, 1), time.NewTimer(maxPark)} }}

// maxPark bounds the sleep of a waiter that Unlock has missed.
const maxPark = 5 * time.Millisecond

// park sleeps until the next Unlock. That has no fence between its store and its load, so it can miss a waiter that still sees
// the lock held. The store then becomes visible within the waiter's last spin, and if it does not, the timer ends the sleep.
func (m *Mutex) park() {
	p := parkers.Get().(*parker)
	defer parkers.Put(p)
	m.parked.Store(p)
	defer m.parked.Store(nil)
	for i := 0; i < lockSpins/2 && cachedProcs.Load() > 1 && m.held.Load() != 0; i++ {
		sys.Pause()
	}
	if m.held.Load() == 0 {
		return
	}
	p.timer.Reset(maxPark)
	defer p.timer.Stop()
	select {
	case <-p.wake:
	case <-p.timer.C:
	}
}

func (m *Mutex) wake() {
	if p := m.parked.Swap(nil); p != nil {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}
