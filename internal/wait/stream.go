package wait

import (
	"cmp"
	"time"

	"github.com/weft/weft/internal/sys"
)

// A StreamPolicy is the Policy of one direction of a stream. A stream's answers come through several goroutines at each end,
// so it stays awake for longer, lets those run all the while, and keeps its processor: each thread that has to be woken or
// moved costs more than the work does. Its owner serialises the calls, except those of Yield.
type StreamPolicy struct {
	Yielder
	maxSpin time.Duration

	watching Backoff // of a moment's pure spinning, before a wait begins
	awake    Backoff // of staying awake at all
	// sharing is for how many more waits the peer is taken to need this processor.
	sharing     int
	emptyYields int // in a row, in which no other thread ran
}

const (
	// defaultStreamSpin outlasts a call to a peer that was asleep, or two ends that have both slept never return to spinning.
	defaultStreamSpin = 200 * time.Microsecond
	maxAwakeSkips     = 255
	firstWaits        = 2
	sharingWaits      = 1024
	maxEmptyYields    = 4
)

// Init is for a new connection. Its handshake has just woken each end on the other's processor, where they still are.
func (p *StreamPolicy) Init(maxSpin time.Duration) {
	p.maxSpin, p.sharing = cmp.Or(maxSpin, defaultStreamSpin), firstWaits
}

// SpinsFirst reports whether to spin for a moment before waiting. If so, Spun follows.
func (p *StreamPolicy) SpinsFirst() bool { return p.sharing == 0 && p.maxSpin > 0 && p.watching.Due() }

// Spun notes whether that spinning has brought something.
func (p *StreamPolicy) Spun(found bool) {
	if found {
		p.watching.Succeeded()
		p.awake.Succeeded()
	} else {
		p.watching.Failed(maxSpinSkips)
	}
}

// Next returns what to do after a poll that found nothing. Both Spin and Yield let other goroutines run too.
func (p *StreamPolicy) Next(s *State) Step {
	now := sys.Now()
	if s.start == 0 {
		s.start, s.admitted = now, p.maxSpin > 0 && p.awake.Due() && admitSpinner()
	}
	s.spins++
	switch {
	case !s.admitted:
		return Park
	case now-s.start > p.maxSpin:
		p.spunInVain()
		s.stopSpinning()
		return Park
	case p.sharing > 0:
		return Yield
	}
	return Spin
}

func (p *StreamPolicy) spunInVain() {
	if p.sharing == 0 {
		p.sharing, p.emptyYields = sharingWaits, 0
	}
	p.awake.Failed(maxAwakeSkips)
}

// Yielded notes what Yield has returned.
func (p *StreamPolicy) Yielded(took time.Duration) {
	p.emptyYields++
	if took == 0 || took >= sharedYield {
		p.emptyYields = 0
	} else if p.emptyYields == maxEmptyYields {
		p.sharing = 0
	}
}

// Found ends a wait in which something came.
func (p *StreamPolicy) Found(s *State) {
	if s.admitted {
		p.awake.Succeeded()
	}
	if s.start != 0 {
		p.sharing = max(p.sharing-1, 0)
	}
	s.End()
}
