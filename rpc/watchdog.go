package rpc

import (
	"slices"
	"sync"
	"time"
)

// A watchdog starts a new loop for each connection whose inline handler is running at two checks in a row, or has replied and is
// still running after stallTime. Its timer runs only while there are calls.
//
// A timer that is much shorter would take a good part of a core: setting one costs up to 15 µs in a virtual machine. So a method that
// keeps needing the watchdog stops running inline instead; see speed.go.
type watchdog struct {
	mu    sync.Mutex
	conns []*conn // that have run a handler inline since the last check, or were running one then
	timer *time.Timer
}

const (
	checkEvery    = time.Millisecond
	maxInlineTime = 2 * checkEvery
)

// watch follows the start of an inline handler.
func (w *watchdog) watch(c *conn) {
	if c.loop.watched.Load() {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if c.loop.watched.Swap(true) {
		return
	}
	w.conns = append(w.conns, c)
	if w.timer == nil {
		w.timer = time.AfterFunc(checkEvery, w.check)
	} else if len(w.conns) == 1 {
		w.timer.Reset(checkEvery)
	}
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conns = slices.DeleteFunc(w.conns, (*conn).checkLoop); len(w.conns) > 0 {
		w.timer.Reset(checkEvery)
	}
}

// checkLoop reports whether the connection need not be watched any more.
func (c *conn) checkLoop() (done bool) {
	l := &c.loop
	l.watched.Store(false) // a loop that starts a handler after the load below sees this
	start := time.Duration(l.started.Load())
	switch took := now() - start; {
	case start == 0:
	case start == l.seen:
		c.takeOver(start, maxInlineTime)
	case took > stallTime && l.inline.Load().clock.phase.Load() == int64(start): // its clock has stopped, so nothing else counts this
		c.takeOver(start, took)
	default:
		l.seen = start
		l.watched.Store(true)
		return false
	}
	return true
}
