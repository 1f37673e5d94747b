package rpc

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A watchdog starts a new loop for each connection of a server whose inline handler has run for checkEvery, within twice that time.
//
// A timer that went off so often would take a good part of a core. So while calls come, the loops do the checking themselves and
// postpone the timer. It goes off only when they are all idle or stuck.
type watchdog struct {
	// due is when a loop should check next. Until then the timer is set for checkEvery later.
	due atomic.Int64

	mu    sync.Mutex
	conns []*conn // that have run a handler inline since the last check
	timer *timer
}

const checkEvery = 50 * time.Microsecond

// newWatchdog returns one that lasts until ctx ends.
func newWatchdog(ctx context.Context) (w *watchdog, err error) {
	w = new(watchdog)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer, err = newTimer(w.onTimer); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, w.close)
	return w, nil
}

// close also ends the wait of the loops that are stuck now, so that they see the end of their connections.
func (w *watchdog) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.close()
	w.timer = nil
	w.due.Store(0)
	w.check(now())
}

// watch follows the start of an inline handler.
func (w *watchdog) watch(c *conn, start time.Duration) {
	if int64(start) < w.due.Load() && c.loop.watched.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !c.loop.watched.Swap(true) {
		w.conns = append(w.conns, c)
	}
	if int64(start) >= w.due.Load() {
		w.check(start)
	}
}

func (w *watchdog) onTimer() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due.Store(0)
	w.check(now())
}

func (w *watchdog) check(t time.Duration) {
	w.conns = slices.DeleteFunc(w.conns, func(c *conn) bool {
		c.loop.watched.Store(false) // a loop that starts a handler after the load below sees this
		start := time.Duration(c.loop.started.Load())
		if start != 0 && (t-start >= checkEvery || w.timer == nil) {
			c.takeOver(start)
		} else if start != 0 {
			c.loop.watched.Store(true)
			return false
		}
		return true
	})
	if len(w.conns) > 0 {
		w.due.Store(int64(t + checkEvery))
		w.timer.set(2 * checkEvery)
	}
}
