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
	// While callers are active, one pass keeps those that never wait from starving the other links.
	onlyOnePass := e.callerActive.Swap(0) != 0 && alarm
	if onlyOnePass {
		e.rescue(Maintenance, false)
	} else if alarm || timer {
		e.rescue(0, true)
	}
	if !onlyOnePass {
		e.serveUntilIdle()
	}
	e.setAlarmIfExposed()
}

// rescue makes one pass, and notes whether something lay unseen because the last caller left without arming: the event of a
// sleeper, once the callers are gone, or a frame on a socket, whose peer cannot ring for it.
func (e *Engine) rescue(turn Turn, callersGone bool) {
	if e.spinners.Load() > 0 {
		return
	}
	p, sleepers := &e.background, e.sleepers.Load() > 0
	if p.pass(&p.cursor, 0, turn, never)&Worked != 0 && (callersGone && sleepers || e.hot.sockets.Load() > 0) {
		e.armOnExit.Store(armOnExitWaits)
	}
}

// serveUntilIdle works until the links are idle and armed, or a caller is back.
func (e *Engine) serveUntilIdle() {
	p, callerBack := &e.background, event{word: &e.callerActive}
	for e.spinners.Load() == 0 && !e.Closed() {
		if p.budget.Load() <= 0 {
			p.maintain(false)
		}
		if p.pass(&p.cursor, 0, 0, never)&Served != 0 && !callerBack.happened() {
			_ = p.poll(context.Background(), callerBack) // it waits for the next request as a caller would
		}
		if callerBack.happened() && e.exposed.Load() && e.sleepers.Load() > 0 {
			e.WakeSoon(sys.Now())
		}
		if callerBack.happened() || e.armAll(nil) {
			return
		}
		// The program may be waiting for this processor, to receive what would pile up here.
		if e.OthersRunnable() || wait.OneP() {
			runtime.Gosched()
		}
		e.yielder.Yield()
	}
}
