package host

import (
	"math"
	"sync/atomic"
	"time"
)

var epoch = time.Now()

func clock() time.Duration { return time.Since(epoch) }

// A coarseClock saves each get from reading the system's clock, which is slow beside the rest of a get. It is guarded by the host's lock.
type coarseClock struct {
	last  time.Duration
	fresh atomic.Bool
	timer *time.Timer // clears fresh
}

const coarseTick = 20 * time.Millisecond

// now is behind by up to a tick, or more while the process cannot run.
func (c *coarseClock) now() time.Duration {
	if !c.fresh.Load() {
		c.refresh()
	}
	return c.last
}

func (c *coarseClock) refresh() {
	c.last = clock()
	c.fresh.Store(true)
	if c.timer == nil {
		c.timer = time.AfterFunc(coarseTick, func() { c.fresh.Store(false) })
	} else {
		c.timer.Reset(coarseTick)
	}
}

// later adds two durations that are not negative, without overflow.
func later(t, by time.Duration) time.Duration { return t + min(by, math.MaxInt64-t) }

// setAlarm has onAlarm called at the given time, unless it will be earlier.
func (q *store) setAlarm(at, now time.Duration) {
	if q.alarmAt != 0 && q.alarmAt <= at {
		return
	}
	q.alarmAt = at
	if q.alarm == nil {
		q.alarm = time.AfterFunc(at-now, q.onAlarm)
	} else {
		q.alarm.Reset(at - now)
	}
}

// onAlarm enforces MaxHold and MaxAge, and each sets the alarm again.
func (q *store) onAlarm() {
	h := q.host
	h.mu.Lock()
	defer h.mu.Unlock()
	if q.ended != nil {
		return
	}
	q.alarmAt = 0
	q.revokeExpired()
	h.touch(q)
	h.settle()
}

// expire drops the items that are too old, and sets the alarm for the next, since a put may wait for its room.
func (q *store) expire() {
	if q.MaxAge != 0 && q.backlog.len > 0 {
		q.dropOld()
	}
}

func (q *store) dropOld() {
	now := clock()
	for q.backlog.len > 0 && q.backlog.oldest().deadline <= now {
		q.retire(q.backlog.pop(), &q.counts.Expired)
	}
	if next := q.backlog.oldest(); next != nil {
		q.setAlarm(next.deadline, now)
	}
}
