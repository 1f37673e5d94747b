package progress

import "runtime"

// A receive whose message is next on a hot link can take it from there itself, with none of the bookkeeping of
// a wait and a turn. For that it gets a lease: leave to do so a number of times, which Lock revokes. So for as
// long as a lease lasts, only holders of TryLock have run, and whatever was checked when it began still holds.

const (
	// directLooks is how often Watch looks at a link: for about a microsecond, since it keeps the lock.
	directLooks = 40
	// lookEffort is what one of them counts as, and directEffort one direct receive.
	lookEffort   = 8
	directEffort = 16
	// shyness is how many calls of Watch do nothing after one has kept another goroutine from the lock.
	shyness = 16
)

// Lock takes the lock. TryLock, in its place, is for callers that change nothing that a lease depends on.
func (e *Engine) Lock() {
	e.Mutex.Lock()
	e.leased = nil
}

// GiveWay lets the goroutines that wait for the lock, or for this P, go first.
func (e *Engine) GiveWay() {
	e.roused = false
	e.Unlock()
	runtime.Gosched()
	e.Lock()
}

// Lease grants a lease on the link of h if that is being polled, and nobody else is doing it. It first looks
// after the other links, if that is due. If the caller may block, that may let go of the lock.
func (e *Engine) Lease(h *Handle, mayBlock bool) bool {
	if e.untilChores <= 0 && e.driver == nil && !e.closed {
		e.tend(h, mayBlock)
	}
	if e.driver != nil || !h.hot || h.armed || h.due {
		return false
	}
	e.leased, e.called, h.lastUsed = h, true, e.age
	e.watchful = e.Alone() && e.policy.Spins()
	return true
}

// Leased reports whether the lease on h lasts, and uses it once.
func (e *Engine) Leased(h *Handle) bool {
	e.untilChores -= directEffort
	return e.leased == h && e.untilChores > 0
}

// Revoke ends the lease.
func (e *Engine) Revoke() { e.leased = nil }

// Alone reports whether only one link is hot.
func (e *Engine) Alone() bool { return len(e.hot) == 1 }

// Watch polls the leased link for a moment, unless that would keep anything else waiting.
func (e *Engine) Watch(h *Handle) {
	if e.shy > 0 {
		e.shy--
	} else if e.watchful {
		looked := h.link.Watch(directLooks, e.Waiting())
		if e.untilChores -= looked * lookEffort; looked < directLooks {
			e.policy.Spun()
		}
		if e.Wanted() {
			e.shy = shyness
		}
	}
}

func (e *Engine) tend(h *Handle, mayBlock bool) {
	if mayBlock {
		e.breathe()
	} else {
		e.chores()
	}
	if e.driver == nil && !e.Alone() {
		e.passOver(h, nil)
	}
	e.cover()
	if mayBlock && e.roused {
		e.GiveWay()
	}
}
