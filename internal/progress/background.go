package progress

import (
	"sync"
	"time"

	"github.com/weft/weft/internal/wait"
)

const (
	// takeOverAfter is how long links may go neither polled nor armed.
	takeOverAfter = 2 * time.Millisecond
	// handOversPerRescue is how many waits arm the links as they end, after a sleeper was left waiting.
	handOversPerRescue = 32
)

// background is the state of the goroutine that drives when no caller does.
type background struct {
	running sync.WaitGroup

	exposed   bool // some hot link may need service without ringing
	alarmSet  bool
	alarmAt   time.Time
	called    bool // a caller has driven since the background last looked
	handOvers int

	served bool // a peer has asked for something since the background last looked
	waiter Waiter
}

// Called says that a caller is consuming what has arrived, and will drive when that runs out.
func (e *Engine) Called() { e.called = true }

// Served says that a peer has asked for something that no caller will come for. Its next request is likely to follow,
// so the background waits for that as a caller would.
func (e *Engine) Served() { e.served = true }

// Hurry has the background take over in a moment, unless this is called again. It is for frames that are held back
// in the hope of more, whose caller may be about to do something else. now is from sys.Now.
func (e *Engine) Hurry(now time.Duration) { e.set.Hurry(now) }

// cover makes sure that the background will look after exposed links. While there is traffic the alarm is
// already set, so this costs nothing; when there is none, no timer runs.
func (e *Engine) cover() {
	if e.exposed && !e.alarmSet {
		e.setAlarm()
	}
}

func (e *Engine) setAlarm() {
	e.alarmSet, e.alarmAt = true, time.Now().Add(takeOverAfter)
	e.set.SetAlarm(e.alarmAt)
}

// snooze puts off an alarm that is near, since its going off would only disturb a caller that is driving.
func (e *Engine) snooze() {
	if e.alarmSet && time.Until(e.alarmAt) < takeOverAfter/4 {
		e.setAlarm()
	}
}

// takeOver runs on the background goroutine, at the alarm and when a doorbell rings.
func (e *Engine) takeOver(alarm bool) {
	e.Lock()
	defer e.Unlock()
	if e.closed {
		return
	}
	e.set.Poll(e.notice)
	if alarm {
		e.alarmSet = false
		if e.called {
			// The callers are still there. One pass keeps one that never waits from starving the links.
			e.called = false
			e.rescue(false)
			e.cover()
			return
		}
		e.rescue(true)
	}
	e.called = false
	e.serve()
	e.cover()
}

// rescue makes one pass, and notes whether something lay unseen because the last driver left without arming: the
// event of a sleeper, once the callers are gone, or a frame on a socket, whose peer cannot ring for it.
func (e *Engine) rescue(callersGone bool) {
	if e.driver != nil {
		return
	}
	sockets := e.hotSockets > 0
	e.roused = e.roused && !callersGone
	if worked := e.pass(nil); e.roused && callersGone || worked && sockets {
		e.handOvers = handOversPerRescue
	}
}

// serve works until the links are idle and armed, or a caller is back.
func (e *Engine) serve() {
	for e.unattended() {
		if e.untilChores <= 0 {
			e.chores()
		}
		e.served = false
		if e.pass(nil); e.served {
			e.linger()
		}
		if e.driver != nil || e.closed || e.armAll() {
			return
		}
		// The program may be waiting for this processor, to receive what would pile up here.
		if e.roused || e.Wanted() {
			e.GiveWay()
		} else {
			e.Unlock()
			e.policy.Yield()
			e.Lock()
		}
	}
}

func (e *Engine) unattended() bool { return e.driver == nil && !e.called && !e.closed }

// linger drives for as long as a caller would before it parks, counted from the latest work.
func (e *Engine) linger() {
	var spell wait.Spell
	defer spell.End()
	for w := &e.waiter; e.unattended(); {
		if e.drive(w, spell.Patient()) {
			e.policy.Found(&spell)
			e.giveWay(w)
		} else if !e.stayAwake(w, &spell) {
			return
		}
	}
}
