package progress

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wait"
)

// A Waiter is one goroutine's wait for one event. It can be used again after Reset.
type Waiter struct {
	done    bool
	away    bool        // its goroutine is spinning, without the lock
	poked   atomic.Bool // tells it to come back
	asleep  list.Link[Waiter]
	alarm   chan struct{}
	waiting list.Link[Waiter] // in a Cond

	// In a Threshold.
	goal  uint64
	index int
}

// Reset makes w wait for a new event.
func (w *Waiter) Reset() { w.done = false }

// Done reports whether the event has happened.
func (w *Waiter) Done() bool { return w.done }

func (w *Waiter) rouse() {
	select {
	case w.alarm <- struct{}{}:
	default:
	}
}

// Wake says that w's event has happened.
func (e *Engine) Wake(w *Waiter) {
	w.done = true
	if w.away {
		w.poked.Store(true)
	} else if w.asleep.Linked() {
		w.rouse()
		e.roused = true
	}
}

// Wait drives the links until Wake(w), the end of ctx or the engine's Close. It lets go of the lock
// meanwhile. After an error, w has not been woken.
func (e *Engine) Wait(ctx context.Context, w *Waiter) error {
	var spell wait.Spell
	e.leased = nil
	for !w.done {
		if err := e.interruption(ctx); err != nil {
			spell.End()
			e.leave()
			return err
		}
		e.called = true
		if e.driver == nil && e.drive(w, spell.Patient()) {
			e.policy.Found(&spell)
			e.giveWay(w)
		} else if !w.done && !e.stayAwake(w, &spell) {
			spell.End()
			e.park(ctx, w)
		}
	}
	e.policy.Found(&spell)
	e.leave()
	return nil
}

func (e *Engine) interruption(ctx context.Context) error {
	if e.closed {
		return net.ErrClosed
	}
	return ctx.Err()
}

// drive is one pass by a waiter.
func (e *Engine) drive(w *Waiter, patient bool) (worked bool) {
	if patient {
		e.set.Poll(e.notice)
	}
	return e.pass(w)
}

// giveWay lets others run between two passes of a waiter that is kept busy, and does its chores.
func (e *Engine) giveWay(w *Waiter) {
	if e.roused || !w.done && e.Wanted() {
		e.cover()
		e.GiveWay()
	}
	e.breathe()
}

// breathe does the chores when they are due, and now and then lets everything else on this processor run:
// a waiter whose events keep coming would otherwise never yield.
func (e *Engine) breathe() (yielded bool) {
	if e.untilChores > 0 || e.driver != nil || e.closed {
		return false
	}
	e.chores()
	if e.Wanted() { // Unlock has queued that goroutine on this P, where it waits for a thread
		e.cover()
		e.GiveWay()
		return false
	}
	if !e.company.BreathDue() {
		return false
	}
	e.cover()
	e.Unlock()
	var parked time.Duration
	if wait.OneP() {
		parked = e.set.Breathe()
	}
	away := e.policy.Yield()
	e.Lock()
	e.company.Breathed(parked, away)
	return true
}

// stayAwake passes some time after a look that found nothing, or reports false if it is time to sleep.
func (e *Engine) stayAwake(w *Waiter, spell *wait.Spell) bool {
	if e.untilChores <= 0 && e.driver == nil {
		if e.breathe() {
			spell.Yielded()
		}
		return true
	}
	spell.Sockets = e.hotSockets > 0 && e.driver == nil
	switch e.policy.Next(spell) {
	case wait.Spin:
		e.spin(w)
	case wait.Yield:
		e.yield()
	case wait.Park:
		return false
	}
	return true
}

// spinLooks makes one spin last about half a microsecond.
const spinLooks = 192

// spin watches the hot links without the lock, or only w if another goroutine is doing that.
func (e *Engine) spin(w *Waiter) {
	var links []*Handle
	limit := spinLooks
	if e.driver == nil {
		e.disarm()
		if e.driver, links = w, e.hot; e.hotSockets > 0 {
			limit = 1 // only a pass looks at those
		}
	}
	if w.poked.Load() {
		w.poked.Store(false)
	}
	w.away = true
	e.Unlock()
	looks := watch(w, links, limit)
	e.Lock()
	w.away = false
	e.untilChores -= looks
	if e.driver == w {
		e.driver = nil
	}
}

func watch(w *Waiter, links []*Handle, limit int) (looks int) {
	for ; looks < limit && !w.poked.Load(); looks += len(links) {
		for _, h := range links {
			if h.link.Ready(h.want) {
				return looks
			}
		}
		if len(links) == 0 {
			sys.Pause()
			looks += 8
		}
	}
	return looks
}

// yield keeps no claim on the links, since it may be long before this thread runs again.
func (e *Engine) yield() {
	if e.driver == nil {
		e.disarm()
		e.cover()
	}
	e.untilChores -= spinLooks
	e.Unlock()
	e.policy.Yield()
	e.Lock()
}

// park sleeps until w is roused or ctx ends, and leaves the links to the driver or the background.
func (e *Engine) park(ctx context.Context, w *Waiter) {
	if e.driver == nil && !e.armAll() {
		return
	}
	if w.alarm == nil {
		w.alarm, w.asleep.Value = make(chan struct{}, 1), w
	}
	e.sleepers.Push(&w.asleep)
	e.called = false
	e.Unlock()
	if cancel := ctx.Done(); cancel == nil {
		<-w.alarm
	} else {
		select {
		case <-w.alarm:
		case <-cancel:
		}
	}
	e.Lock()
	e.sleepers.Remove(&w.asleep)
	e.roused = false
}

// leave ends a wait. It wakes nobody, which would cost more than the wait did, unless sleepers or sockets
// have lately been left waiting for that very reason.
func (e *Engine) leave() {
	if e.handOvers > 0 && e.driver == nil && (e.hotSockets > 0 || !e.sleepers.Empty()) {
		e.handOvers--
		e.armAll()
	}
	e.cover()
}
