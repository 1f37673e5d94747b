package wait

import "time"

// Company decides how often a waiter that is kept busy interrupts itself, to hear other peers and to let the
// rest of the program and the machine run. Each interruption costs some microseconds, so they are rare until
// there are signs that someone gains by them. The zero Company is alone.
type Company struct {
	signs      int           // rises with each sign, and falls with each breath
	shortest   time.Duration // about what Set.Breathe takes when nothing else runs
	nextBreath time.Duration
}

const (
	breathAlone     = 300 * time.Microsecond
	breathInCompany = 25 * time.Microsecond

	// workingYield is longer than the runtime's own threads take when they only look at their timers.
	workingYield = 15 * time.Microsecond

	// One sign is not enough, since an interrupt looks the same; two within so many breaths are.
	signWeight = 200
	maxSigns   = 32 * signWeight
)

// Present reports whether there is company.
func (c *Company) Present() bool { return c.signs > signWeight }

// Sign notes that someone else needed attention.
func (c *Company) Sign() { c.signs = min(c.signs+signWeight, maxSigns) }

// BreathDue reports whether it is time for a breath, which the caller then takes.
func (c *Company) BreathDue() bool {
	t := now()
	if t < c.nextBreath {
		return false
	}
	c.signs = max(c.signs-1, 0)
	if c.nextBreath = t + breathAlone; c.Present() {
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
	if parked > 3*c.shortest || away > workingYield {
		c.Sign()
	}
	c.shortest += c.shortest / 256
}
