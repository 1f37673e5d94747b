package wait

import (
	"time"

	"github.com/weft/weft/internal/sys"
)

// Company decides how often a waiter that is kept busy interrupts itself, to hear other peers and to let the
// rest of the program and the machine run. Each interruption costs some microseconds, so they are rare until
// there are signs that someone gains by them. The zero Company is alone.
type Company struct {
	until      time.Duration // each sign moves it on; there is company while it is far enough ahead
	present    bool
	shortest   time.Duration // about what Set.Breathe takes when nothing else runs
	nextBreath time.Duration
}

const (
	breathAlone     = 130 * time.Microsecond
	breathInCompany = 12 * time.Microsecond

	// workingYield is longer than the runtime's own threads take when they only look at their timers.
	workingYield = 15 * time.Microsecond

	// A long breath is a weak sign. The runtime's monitor causes a hundred a second, so it takes twice that.
	weakSign  = 5 * time.Millisecond
	sureSign  = 100 * time.Millisecond
	threshold = 4 * weakSign
)

// Present reports whether there is company.
func (c *Company) Present() bool { return c.present }

// Knock notes that another peer needed attention.
func (c *Company) Knock() { c.sign(sureSign) }

func (c *Company) sign(weight time.Duration) {
	t := sys.Now()
	c.until = min(max(c.until, t)+weight, t+sureSign)
}

// BreathDue reports whether it is time for a breath, which the caller then takes.
func (c *Company) BreathDue() bool {
	t := sys.Now()
	if t < c.nextBreath {
		return false
	}
	c.present = c.until-t > threshold
	if c.nextBreath = t + breathAlone; c.present {
		c.nextBreath = t + breathInCompany
	}
	return true
}

// Breathed notes how long Set.Breathe took, or 0 if it was not needed, and how long Policy.Yield. A long time
// means that another goroutine or thread has done some work.
func (c *Company) Breathed(parked, away time.Duration) {
	if c.shortest == 0 || parked < c.shortest {
		c.shortest = parked
	}
	if parked > 4*c.shortest || away > workingYield {
		c.sign(weakSign)
	}
	c.shortest += c.shortest / 256
}
