// Package wait is how a goroutine waits. A policy says whether to spin, yield or park, and a Reactor hears the doorbells
// of links for the goroutines that have parked.
package wait

import (
	"cmp"
	"time"

	"github.com/weft/weft/internal/sys"
)

// A Step is what a waiter does next.
type Step uint8

// The steps, from the fastest to the one that takes the least processor time.
const (
	Spin       Step = iota // poll for about half a microsecond
	Reschedule             // call runtime.Gosched, then poll once
	Yield                  // call Yielder.Yield, then poll once
	Park                   // arm the doorbells and sleep
)

const (
	// firstSpins is how many steps a wait spins before it yields. It covers a round trip between two cores.
	firstSpins = 4
	// socketSpins is the same for a round trip through the kernel. Only an admitted spinner takes them all.
	socketSpins = 48
	// rescheduleAfter is when a wait lets other goroutines run, unless it has learnt to do so first.
	rescheduleAfter = 20 * time.Microsecond
	// defaultMaxSpin is how long a wait stays awake. It must outlast the waking of a parked peer, or two ends that
	// have both parked once never return to spinning.
	defaultMaxSpin = 60 * time.Microsecond

	// fruitlessYields is how often a wait lets other threads run that are not the peer answering. With three processes on two
	// cores the answer is often a few turns away, and parking at the first halves their rate. The limit does not apply if
	// MaxSpin is set, since system calls can be so slow that every yield seems to have let another thread run.
	fruitlessYields = 3

	maxParkingTime = 5 * time.Millisecond
	maxSpinSkips   = 64
)

// A Policy learns which way of waiting pays at one place where goroutines wait. It is safe for concurrent use.
type Policy struct {
	// MaxSpin is that of weft.Config.
	MaxSpin time.Duration
	Yielder *Yielder

	// After waits that stayed awake in vain, every wait parks at once for a time.
	parkingTime, parkUntil Hint[time.Duration]
	// If the first yield brings the answer, the peer needs this processor, and spinning only delays it.
	spinning Backoff
	// rescheduleFirst is not 0 if the last event depended on another goroutine of this program.
	rescheduleFirst Hint[int]
}

// State is the progress of one wait. The zero State is that of a wait that has just begun.
type State struct {
	Sockets bool // it waits for links on which every answer takes microseconds

	spins, yields int
	start         time.Duration // of the part after the first spins; 0 before it
	admitted      bool          // it counts among the spinners
	rescheduled   bool
}

// SpinsFirst reports whether a wait would begin by spinning.
func (p *Policy) SpinsFirst() bool {
	return p.parkUntil.Load() == 0 && !p.spinning.Skipping() && p.rescheduleFirst.Load() == 0 && p.MaxSpin >= 0
}

// Spun notes that spinning has paid outside any wait.
func (p *Policy) Spun() {
	p.spinning.Succeeded()
	p.parkingTime.Store(0)
}

// Next returns what to do after a poll that found nothing.
func (p *Policy) Next(s *State) Step {
	switch {
	case p.MaxSpin < 0 || p.parking():
		return Park
	case !s.rescheduled && p.rescheduleFirst.Load() != 0:
		s.rescheduled = true
		return Reschedule
	case s.spins < firstSpins && !p.spinning.Skipping():
		s.spins++
		return Spin
	}
	now := sys.Now()
	if s.start == 0 {
		s.start, s.admitted = now, admitSpinner()
	}
	switch {
	case !s.admitted, p.MaxSpin == 0 && s.yields > fruitlessYields && p.Yielder.shared.Load() > 0:
		return Park
	case now-s.start > cmp.Or(p.MaxSpin, defaultMaxSpin) && (p.MaxSpin != 0 || !p.Yielder.peerMayNap(now)):
		p.parkUntil.Store(now + p.parkingTime.Load())
		p.parkingTime.Store(min(max(2*p.parkingTime.Load(), defaultMaxSpin), maxParkingTime))
		return Park
	case s.rescheduleIsDue(now):
		return Reschedule
	case s.Sockets && s.spins < socketSpins && !p.spinning.Skipping():
		s.spins++
		return Spin
	case p.Yielder.banned(now) && !OneP():
		return Spin
	}
	s.yields++
	return Yield
}

// rescheduleIsDue asks the scheduler, once in a long wait, whether some goroutine waits for a P.
func (s *State) rescheduleIsDue(now time.Duration) bool {
	if s.rescheduled || now-s.start <= rescheduleAfter {
		return false
	}
	s.rescheduled = true
	return GoroutinesRunnable()
}

func (p *Policy) parking() bool {
	until := p.parkUntil.Load()
	if until != 0 && sys.Now() >= until {
		p.parkUntil.Store(0)
		return false
	}
	return until != 0
}

// Found ends a wait in which something came without parking.
func (p *Policy) Found(s *State) {
	switch {
	case s.spins == 0 && s.start == 0:
		return // it was there at the first poll
	case s.spins == 0:
		p.spinning.Due()
	case s.yields == 1:
		p.spinning.Failed(maxSpinSkips)
	default:
		p.spinning.Succeeded()
	}
	p.parkingTime.Store(0)
	s.End()
}

// SetRescheduleFirst notes whether another goroutine of the program has sent something during a wait. If so, the event
// probably depended on that, and the goroutine is often one that the waiter has just made runnable on its own P.
func (p *Policy) SetRescheduleFirst(othersSent bool) {
	if othersSent {
		p.rescheduleFirst.Store(1)
	} else {
		p.rescheduleFirst.Store(0)
	}
}

// Steps returns how often the wait has spun.
func (s *State) Steps() int { return s.spins }

// Admitted reports whether the wait counts among the goroutines that stay awake for long.
func (s *State) Admitted() bool { return s.admitted }

// Yielded counts a yield that was no step of the wait.
func (s *State) Yielded() { s.yields++ }

// Slow reports whether the wait is past its first spins, so that a system call hardly delays it.
func (s *State) Slow() bool {
	return s.start != 0 && (!s.Sockets || s.spins == 0 || s.spins >= socketSpins)
}

// End ends a wait, which can then begin again.
func (s *State) End() {
	s.stopSpinning()
	*s = State{}
}
