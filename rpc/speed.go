package rpc

import (
	"sync/atomic"
	"time"
)

const (
	// quickTime is the longest that a handler may take and still run inline. A longer one gains more from running beside others than it
	// loses by changing goroutines.
	quickTime = 10 * time.Microsecond
	// quickRuns is how many quick runs in a row make a method quick.
	quickRuns = 32
	// timeEvery is how rarely an inline handler is timed.
	timeEvery = 16
)

// A speed counts the quick runs of a method since its last slow one, up to quickRuns.
type speed struct{ runs atomic.Int32 }

func (s *speed) isQuick() bool { return s.runs.Load() >= quickRuns }

func (s *speed) note(quick bool) {
	if !quick {
		s.runs.Store(0)
	} else if !s.isQuick() {
		s.runs.Add(1)
	}
}

// A clock times a handler. It is stopped while the connection copies for it, since another goroutine could not do that meanwhile.
// The zero clock does nothing.
type clock struct {
	running bool
	spent   time.Duration
}

func (c *clock) start() { *c = clock{true, -now()} }

func (c *clock) stop() {
	if c.running {
		c.spent += now()
	}
}

func (c *clock) resume() {
	if c.running {
		c.spent -= now()
	}
}
