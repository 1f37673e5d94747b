package progress

import (
	"time"

	"github.com/weft/weft/internal/sys"
)

// Poll services the links once, unless someone else is driving them.
//
// Its caller may not come back, and a goroutine that sleeps must not have to wait for the alarm. So with sleepers it
// leaves the links armed. Only a caller that polls in a loop spares the peers their ringing, and the background takes
// over a moment after its last call.
func (e *Engine) Poll() {
	e.called, e.leased = true, nil
	if e.driver != nil || e.closed {
		return
	}
	if e.untilChores -= serviceEffort; e.untilChores <= 0 {
		e.chores()
	}
	if e.sleepers.Empty() {
		e.disarm()
		e.pass(nil)
	} else {
		e.pollBesideSleepers(sys.Now())
	}
	e.cover()
}

func (e *Engine) pollBesideSleepers(now time.Duration) {
	inLoop := e.polls.inLoop(now)
	if inLoop {
		e.disarm()
	}
	if e.pass(nil); e.exposed && (inLoop || !e.armAll()) {
		e.Hurry(now)
	}
}

// A pollRate tells a loop from occasional calls.
type pollRate struct {
	latest time.Duration
	streak int
}

const (
	loopGap    = 20 * time.Microsecond
	loopStreak = 16
)

// inLoop counts a call, and reports whether many have followed each other closely.
func (r *pollRate) inLoop(now time.Duration) bool {
	if now-r.latest > loopGap {
		r.streak = 0
	}
	r.latest, r.streak = now, min(r.streak+1, loopStreak)
	return r.streak == loopStreak
}
