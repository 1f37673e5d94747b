// Package wait is how a goroutine waits: a Policy says whether to spin, yield or park, and a Set puts
// descriptors on Go's network poller.
package wait

import (
	"math/rand/v2"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/sys"
)

// A Step is what a waiter does next.
type Step uint8

// The steps, from the fastest to the cheapest.
const (
	Spin  Step = iota // poll for about half a microsecond
	Yield             // call Policy.Yield, then look once
	Park              // arm the doorbells and sleep
)

const (
	// firstSpins is how many steps a wait spins before it yields. It covers a round trip between two cores.
	firstSpins = 4
	// socketSpins is the same for a round trip through the kernel. All but the first need a seat.
	socketSpins = 48
	// patience is how long a wait stays awake. It must outlast the waking of a parked peer, or two ends that
	// have both parked once never find back to spinning.
	patience = 60 * time.Microsecond
	// lateYield is a yield so long that the processor must have gone to some third program.
	lateYield = 500 * time.Microsecond

	// sharedYield is a yield so long that another thread has run, and sharedStreak of them in a row are a habit.
	sharedYield  = 3 * time.Microsecond
	sharedStreak = 32

	// vainYields is how often a wait lets other threads run that are not the peer answering. With three processes on two
	// cores the answer is often a few turns away, and parking at the first halves their rate.
	vainYields = 3

	maxRest     = 5 * time.Millisecond
	maxYieldBan = 2 * time.Second
	maxSkips    = 64
)

// A Policy learns which way of waiting pays. The zero Policy is ready; its owner serialises the calls,
// except those of Yield.
type Policy struct {
	// Waits that stayed awake in vain are followed by a rest, in which every wait parks at once.
	rest, restUntil time.Duration
	// If the first yield brings the answer, the peer needs this processor, and spinning only delays it.
	spinning backoff
	// Beside a program that never sleeps, each yield costs a whole time slice.
	yieldBan, yieldBanUntil atomic.Int64
	shared                  atomic.Int32 // yields in a row in which another thread ran
}

// Spins reports whether a wait would begin by spinning.
func (p *Policy) Spins() bool { return p.restUntil == 0 && !p.spinning.skipping() }

// Spun says that spinning has paid, outside any spell.
func (p *Policy) Spun() {
	p.spinning.paid()
	p.rest = 0
}

// A Spell is one wait. The zero Spell is one that has just begun.
type Spell struct {
	Sockets bool // it waits for links on which every answer takes microseconds

	spins, yields int
	start         time.Duration // of the part after the first spins; 0 before it
	seated        bool          // it counts among the spinners
}

// Next returns what to do after a look that found nothing.
func (p *Policy) Next(s *Spell) Step {
	if p.restUntil != 0 {
		if sys.Now() < p.restUntil {
			return Park
		}
		p.restUntil = 0
	}
	if s.spins < firstSpins && !p.spinning.skipping() {
		s.spins++
		return Spin
	}
	t := sys.Now()
	if s.start == 0 {
		s.start, s.seated = t, takeSeat()
	}
	switch {
	case !s.seated:
		return Park
	case s.yields > vainYields && p.shared.Load() > 0:
		return Park
	case t-s.start > patience:
		p.restUntil = t + p.rest
		p.rest = min(max(2*p.rest, patience), maxRest)
		return Park
	case s.Sockets && s.spins < socketSpins && !p.spinning.skipping():
		s.spins++
		return Spin
	case int64(t) < p.yieldBanUntil.Load():
		return Spin
	}
	s.yields++
	return Yield
}

// Steps returns how many the spell has taken.
func (s *Spell) Steps() int { return s.spins }

// Yielded counts a yield that was no step of the spell.
func (s *Spell) Yielded() { s.yields++ }

// Patient reports whether the wait is past its first spins, so that a system call hardly delays it.
func (s *Spell) Patient() bool {
	return s.start != 0 && (!s.Sockets || s.spins == 0 || s.spins >= socketSpins)
}

// Found ends a spell in which something came without parking.
func (p *Policy) Found(s *Spell) {
	switch {
	case s.spins == 0 && s.start == 0:
		return // it was there at the first look
	case s.spins == 0:
		p.spinning.skip()
	case s.yields == 1:
		p.spinning.failed(maxSkips)
	default:
		p.spinning.paid()
	}
	p.rest = 0
	s.End()
}

// End ends a spell, which can then begin again.
func (s *Spell) End() {
	s.leaveSeat()
	*s = Spell{}
}

// Yield lets other threads run, unless that has lately cost too much. With one P it lets other
// goroutines run, too. It returns how long the thread was away.
func (p *Policy) Yield() (took time.Duration) {
	if OneP() {
		runtime.Gosched()
	}
	before := sys.Now()
	if int64(before) < p.yieldBanUntil.Load() {
		return 0
	}
	sys.YieldCPU()
	after := sys.Now()
	switch took = after - before; {
	case took > lateYield:
		p.banYields(after, took)
	case took < sharedYield:
		p.shared.Store(0)
	case p.shared.Add(1) >= sharedStreak && rand.IntN(sharedStreak) == 0:
		// The scheduler can take a fifth of a second to part two threads that hand one processor to and fro,
		// though another is idle. It does place a thread that wakes. Chance picks the moment, so that they do not
		// move together.
		p.shared.Store(-8 * sharedStreak)
		sys.Nap()
	}
	return took
}

// banYields bans yielding for a time that grows for as long as the first yields after a ban are late again.
func (p *Policy) banYields(t, late time.Duration) {
	ban := time.Duration(p.yieldBan.Load())
	if t-time.Duration(p.yieldBanUntil.Load()) > 10*late {
		ban = 0
	}
	ban = min(max(4*ban, 2*late), maxYieldBan)
	p.yieldBan.Store(int64(ban))
	p.yieldBanUntil.Store(int64(t + ban))
}
