package progress

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/sys"
)

// A hotList is the links that are polled. It is read without a lock.
type hotList struct {
	slots   atomic.Pointer[[]atomic.Pointer[Handle]]
	length  atomic.Int32
	sockets atomic.Int32
	mu      sync.Mutex // guards changes
}

func (l *hotList) init() { l.slots.Store(new(make([]atomic.Pointer[Handle], 8))) }

func (l *hotList) len() int { return int(l.length.Load()) }

// all returns the list, in which an entry may turn nil. A removal moves only the last entry, so a reader that goes
// backward misses none.
func (l *hotList) all() []atomic.Pointer[Handle] {
	n := l.length.Load() // first, since the slots only grow
	return (*l.slots.Load())[:n]
}

// at returns nil if i is beyond the list.
func (l *hotList) at(i int) *Handle {
	if links := l.all(); i < len(links) {
		return links[i].Load()
	}
	return nil
}

func (l *hotList) add(h *Handle) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h.hot.Load() || h.removed {
		return
	}
	slots, n := *l.slots.Load(), l.len()
	if n == len(slots) {
		grown := make([]atomic.Pointer[Handle], 2*n)
		for i := range slots {
			grown[i].Store(slots[i].Load())
		}
		l.slots.Store(&grown)
		slots = grown
	}
	h.index = n
	slots[n].Store(h)
	l.count(h, 1)
}

// remove takes h out if it is in the list, and for ever if that is final.
func (l *hotList) remove(h *Handle, final bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h.removed = h.removed || final
	if !h.hot.Load() {
		return
	}
	slots := l.all()
	last := slots[len(slots)-1].Load()
	last.index = h.index
	slots[h.index].Store(last)
	slots[len(slots)-1].Store(nil)
	l.count(h, -1)
}

func (l *hotList) count(h *Handle, change int32) {
	h.hot.Store(change > 0)
	l.length.Add(change)
	if h.Socket != nil {
		l.sockets.Add(change)
	}
}

// coolingPeriod is how long a link stays hot without being used, at least.
const coolingPeriod = time.Millisecond

// cool arms the links that were not used since the last time, and stops polling them.
func (e *Engine) cool(now time.Duration) {
	if now-e.cooledAt.Load() < coolingPeriod {
		return
	}
	e.cooledAt.Store(now)
	e.sleepIsFresh.Store(max(e.sleepIsFresh.Load()-1, 0))
	links := e.hot.all()
	for i := len(links) - 1; i >= 0; i-- {
		if h := links[i].Load(); h != nil && !h.used.Swap(false) && h.TryLock() {
			h.cool()
			h.Unlock()
		}
	}
}

func (h *Handle) cool() {
	if h.used.Load() || !h.arm() {
		return
	}
	// Schedule stores and then checks whether h is hot, so one of the two sees what the other did.
	h.engine.hot.remove(h, false)
	if h.due.Load() != 0 {
		h.engine.hot.add(h)
	}
}

// armAll prepares for a time when nobody polls. It reports false if there is work to do first. It waits for the lock of
// own, which may be nil, and leaves other links that are locked to the background goroutine.
func (e *Engine) armAll(own *Handle) (idle bool) {
	e.exposed.Store(false) // before the list is read: a link that joins it later sets the flag again
	now, links := sys.Now(), e.hot.all()
	idle = true
	for i := len(links) - 1; i >= 0; i-- {
		h := links[i].Load()
		switch {
		case h == nil || h.armed.Load() && h.due.Load() == 0:
			continue
		case h == own:
			h.Lock()
		case !h.TryLock():
			setFlag(&e.exposed)
			e.WakeSoon(now)
			continue
		}
		idle = h.arm() && idle
		h.Unlock()
	}
	e.cool(now)
	return idle
}

// disarmAll spares the peers of the hot links their ringing, since the caller is about to poll.
func (e *Engine) disarmAll() {
	if !e.hotArmed.Load() {
		return
	}
	e.hotArmed.Store(false)
	links := e.hot.all()
	for i := len(links) - 1; i >= 0; i-- {
		switch h := links[i].Load(); {
		case h == nil || !h.armed.Load():
		case h.TryLock():
			h.disarm()
			h.Unlock()
		default:
			setFlag(&e.hotArmed)
		}
	}
}
