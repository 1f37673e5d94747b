package wait

import "time"

// hurryAfter is how long after the last call of Set.Hurry its Watch wakes, at most.
const hurryAfter = 100 * time.Microsecond

// A hurry is when that timer goes off. Setting it is a system call, so it is put off only once it is near.
type hurry struct{ at time.Duration }

// renew reports whether to set the timer now.
func (h *hurry) renew(now time.Duration) bool {
	if h.at-now > hurryAfter/3 {
		return false
	}
	h.at = now + hurryAfter
	return true
}
