package wait

import (
	"time"

	"github.com/weft/weft/internal/sys"
)

// A Vigil is the Policy of a stream. Its answers come through several goroutines at each end, so it stays awake for
// longer, lets those run all the while, and keeps its processor: each thread that has to be woken or moved costs more
// than the work does. The zero Vigil is ready; its owner serialises the calls, except those of Yield.
type Vigil struct {
	yields Policy

	glance backoff // of a moment's pure spinning, before a wait begins
	awake  backoff // of staying awake at all
	// sharing is for how many more waits the peer is taken to need this processor.
	sharing     int
	emptyYields int // in a row, in which no other thread ran
}

const (
	// vigilPatience outlasts a call to a peer that was asleep, or two ends that have both slept never wake up for good.
	vigilPatience  = 200 * time.Microsecond
	maxVigilSkips  = 255
	firstWaits     = 2
	sharingWaits   = 1024
	maxEmptyYields = 4
)

// Begin is for a new connection. Its handshake has just woken each end on the other's processor, where they still are.
func (v *Vigil) Begin() { v.sharing = firstWaits }

// Glances reports whether to spin for a moment before waiting. If so, Glanced follows.
func (v *Vigil) Glances() bool { return v.sharing == 0 && v.glance.due() }

// Glanced notes whether that has brought something.
func (v *Vigil) Glanced(paid bool) {
	if paid {
		v.glance.paid()
		v.awake = backoff{}
	} else {
		v.glance.failed(maxSkips)
	}
}

// Next returns what to do after a look that found nothing. Both Spin and Yield let other goroutines run too.
func (v *Vigil) Next(s *Spell) Step {
	t := sys.Now()
	if s.start == 0 {
		s.start, s.seated = t, v.awake.due() && takeSeat()
	}
	switch s.spins++; {
	case !s.seated:
		return Park
	case t-s.start > vigilPatience:
		v.inVain()
		s.leaveSeat()
		return Park
	case v.sharing > 0:
		return Yield
	}
	return Spin
}

func (v *Vigil) inVain() {
	if v.sharing == 0 {
		v.sharing, v.emptyYields = sharingWaits, 0
	}
	v.awake.failed(maxVigilSkips)
}

// Yield is Policy.Yield.
func (v *Vigil) Yield() (took time.Duration) { return v.yields.Yield() }

// Yielded notes what Yield has returned.
func (v *Vigil) Yielded(took time.Duration) {
	if v.emptyYields++; took == 0 || took >= sharedYield {
		v.emptyYields = 0
	} else if v.emptyYields == maxEmptyYields {
		v.sharing = 0
	}
}

// Found ends a spell in which something came.
func (v *Vigil) Found(s *Spell) {
	if s.seated {
		v.awake.paid()
	}
	if s.start != 0 {
		v.sharing = max(v.sharing-1, 0)
	}
	s.End()
}
