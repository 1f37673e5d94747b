package progress

import (
	"context"
	"runtime"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wait"
)

const (
	// alarmPeriod is how long links may go neither polled nor armed.
	alarmPeriod = 2 * time.Millisecond
	// callerGap is how long a caller counts as active after it was seen to be.
	callerGap = 50 * time.Microsecond
	// armOnExitWaits is how many waits arm the links as they end, after something was left unseen for lack of that.
	armOnExitWaits = 32
)

// setAlarmIfExposed makes sure that the background goroutine will look after exposed links. While there is traffic the alarm
// is already set, so this costs nothing. When there is none, no timer runs.
func (e *Engine) setAlarmIfExposed() {
	if !e.alarmSet.Load() && e.exposed.Load() {
		e.setAlarm()
	}
}

func (e *Engine) setAlarm() {
	e.alarmSet.Store(true)
	e.alarmAt.Store(sys.Now() + alarmPeriod)
	e.reactor.SetAlarm(alarmPeriod)
}

// postponeAlarm puts off an alarm that is near, since its going off would only disturb a caller that is polling.
func (e *Engine) postponeAlarm(now time.Duration) {
	if e.alarmSet.Load() && e.alarmAt.Load()-now < alarmPeriod/4 {
		e.setAlarm()
	}
}

// runBackground runs on the background goroutine, at the alarm or the timer, and when a doorbell rings.
func (e *Engine) runBackground(alarm bool) {
	timer := e.reactor.Poll()
	if alarm {
		e.alarmSet.Store(false)
	}
	now := sys.Now()
	if e.callerActive.Swap(0) != 0 {
		e.callerSeen = now
	}
	if e.spinners.Load() == 0 {
		e.serve(now, alarm, timer)
	}
	e.setAlarmIfExposed()
}

// serve makes one pass, which keeps callers that never wait from starving the other links. It goes on if no caller will poll.
func (e *Engine) serve(now time.Duration, alarm, timer bool) {
	sleepers, sockets := e.sleepers.Load() > 0, e.hot.sockets.Load() > 0
	callerWillPoll := now-e.callerSeen < callerGap && (alarm || !sleepers) || e.OthersRunnable()
	status := e.background.pass(&e.background.cursor, 0, Maintenance, never)
	if !callerWillPoll {
		e.noteUnseen(status, (alarm || timer) && (sleepers || sockets))
		e.serveUntilIdle(status)
		return
	}
	e.noteUnseen(status, alarm && sockets)
	if status&Served != 0 {
		e.serveUntilIdle(Served)
	} else if !alarm && !timer {
		e.WakeSoon(now)
	}
}

// noteUnseen follows a pass whose work lay unseen because the last caller left without arming. That matters for the event of a
// sleeper, and for a frame on a socket, whose peer cannot ring for it.
func (e *Engine) noteUnseen(status Status, matters bool) {
	if matters && status&Worked != 0 {
		e.armOnExit.Store(armOnExitWaits)
	}
}

// serveUntilIdle follows a pass. It works until the links are idle and armed, or a caller is back.
func (e *Engine) serveUntilIdle(status Status) {
	p, callerBack := &e.background, event{word: &e.callerActive}
	for ; e.spinners.Load() == 0 && !e.Closed(); status = p.pass(&p.cursor, 0, 0, callerBack) {
		if p.budget.Load() <= 0 {
			p.maintain(false)
		}
		if status&Served != 0 && !callerBack.happened() {
			_ = p.poll(context.Background(), callerBack) // it waits for the next request as a caller would
		}
		if !callerBack.happened() && e.armAll(nil) {
			return
		}
		if callerBack.happened() || e.OthersRunnable() { // they will read what is left, with one copy less
			if e.sleepers.Load() > 0 {
				e.WakeSoon(sys.Now())
			}
			return
		}
		// The program may be waiting for this processor, to receive what would pile up here.
		if wait.OneP() {
			runtime.Gosched()
		}
		e.yielder.Yield()
	}
}
