package wait

import "time"

// A contentionTracker decides how often a goroutine that is kept busy yields, to let the rest of the program and the
// machine run. Each yield costs some microseconds, so they are rare until there are signs that other work is waiting.
// It is safe for concurrent use.
type contentionTracker struct {
	until     Hint[time.Duration] // each sign moves it on; there is contention while it is far enough ahead
	shortest  Hint[time.Duration] // about what a run of Go's poller takes when nothing else is runnable
	nextYield Hint[time.Duration]
}

const (
	yieldPeriod          = 130 * time.Microsecond
	contendedYieldPeriod = 12 * time.Microsecond

	// slowYield is longer than the runtime's own threads take when they only look at their timers.
	slowYield = 15 * time.Microsecond

	// A slow yield only suggests that other work is runnable. The runtime's monitor causes a hundred a second, so it
	// takes twice as many.
	weakSign  = 5 * time.Millisecond
	sureSign  = 100 * time.Millisecond
	threshold = 4 * weakSign
)

func (c *contentionTracker) contended(now time.Duration) bool { return c.until.Load()-now > threshold }

func (c *contentionTracker) addSign(now, weight time.Duration) {
	c.until.Store(min(max(c.until.Load(), now)+weight, now+sureSign))
}

// yieldDue reports whether it is time for a yield, which the caller then makes.
func (c *contentionTracker) yieldDue(now time.Duration) bool {
	if now < c.nextYield.Load() {
		return false
	}
	if c.contended(now) {
		c.nextYield.Store(now + contendedYieldPeriod)
	} else {
		c.nextYield.Store(now + yieldPeriod)
	}
	return true
}

// yielded notes for how long the goroutine was parked on Go's poller, and for how long its thread was away. Either may be 0.
func (c *contentionTracker) yielded(now, parked, away time.Duration) {
	shortest := c.shortest.Load()
	if shortest == 0 || parked < shortest {
		shortest = parked
	}
	if parked > 4*shortest || away > slowYield {
		c.addSign(now, weakSign)
	}
	c.shortest.Store(shortest + shortest/256)
}
