package progress

import "github.com/weft/weft/internal/wait"

// A Mutex guards conditions. The goroutines that they wake meanwhile are made runnable together, once it is unlocked. So
// none of them finds it taken, and no system call to wake a thread is made under it.
type Mutex struct {
	wait.Mutex
	first, last *sleeper
}

// Unlock unlocks m, and wakes the goroutines that were signalled under it.
func (m *Mutex) Unlock() {
	if m.first != nil {
		m.unlockAndWake()
	} else {
		m.Mutex.Unlock()
	}
}

func (m *Mutex) unlockAndWake() {
	first, n := m.first, int32(0)
	m.first, m.last = nil, nil
	m.Mutex.Unlock()
	for s := first; s != nil; s = s.next {
		n++
	}
	first.engine.runnable.Add(n)
	first.engine.woken.Add(n)
	for s := first; s != nil; {
		wake := s.wake
		s, s.next = s.next, nil
		wake <- struct{}{}
	}
}

// UnlockWithin unlocks m, and leaves the waking to outer, which the caller also holds.
func (m *Mutex) UnlockWithin(outer *Mutex) {
	if m.first != nil {
		outer.wakeLater(m.first, m.last)
		m.first, m.last = nil, nil
	}
	m.Mutex.Unlock()
}

func (m *Mutex) wakeLater(first, last *sleeper) {
	if m.first == nil {
		m.first = first
	} else {
		m.last.next = first
	}
	m.last = last
}
