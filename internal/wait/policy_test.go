package wait

import (
	"runtime"
	"testing"
	"time"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// freshProcs renews the cached GOMAXPROCS, which go test -cpu may just have changed.
func freshProcs() int32 {
	procsExpire.Store(0)
	return procs()
}

func TestAWaitInVainParksAndSoDoTheNext(t *testing.T) {
	p := Policy{Yielder: new(Yielder)}
	for range 20 {
		var s State
		for p.Next(&s) != Park {
			runtime.Gosched()
		}
		s.End()
		p.parkUntil.Store(0)
	}
	Equal(t, "the parking time", p.parkingTime.Load(), maxParkingTime)
	Equal(t, "spinners left", spinners.Load(), 0)

	p.parkUntil.Store(sys.Now() + time.Hour)
	Equal(t, "the first step during that", p.Next(new(State)), Park)
	p.parkUntil.Store(sys.Now())
	var s State
	Equal(t, "the first step after that", p.Next(&s), Spin)
	p.Found(&s)
	Equal(t, "the parking time after a success", p.parkingTime.Load(), 0)
}

func TestSpinningStopsWhileOnlyYieldingHelps(t *testing.T) {
	p := Policy{Yielder: new(Yielder)}
	spins := 0
	for range 1000 {
		var s State
		for p.Next(&s) == Spin {
			spins++
		}
		p.Found(&s)
	}
	if spins == 0 || spins > 25*firstSpins {
		t.Fatalf("%d spins in 1000 waits that each ended with the first yield", spins)
	}
}

func TestLateYieldsAreBannedForLongerAndLonger(t *testing.T) {
	p := Policy{Yielder: new(Yielder)}
	const late = 3 * time.Millisecond
	for range 10 {
		p.Yielder.extendBan(p.Yielder.bannedUntil.Load()+late, late)
	}
	Equal(t, "the ban beside a hog", p.Yielder.ban.Load(), maxYieldBan)
	p.Yielder.extendBan(p.Yielder.bannedUntil.Load()+time.Hour, late)
	Equal(t, "the ban after a lone hiccup", p.Yielder.ban.Load(), 2*late)

	s := State{spins: firstSpins}
	defer s.End()
	if freshProcs() > 1 { // with one P the step is needed to let other goroutines run
		Equal(t, "the step while banned", p.Next(&s), Spin)
	}
}

func TestSpinnersLeaveAPFree(t *testing.T) {
	defer spinners.Store(0)
	freshProcs()
	admitted := 0
	for admitSpinner() {
		admitted++
	}
	Equal(t, "spinners", admitted, max(1, runtime.GOMAXPROCS(0)-1))
}

func TestMaxSpinOutlastsYieldsThatLookShared(t *testing.T) {
	for spin, want := range map[time.Duration]Step{0: Park, time.Hour: Yield} {
		p := Policy{MaxSpin: spin, Yielder: new(Yielder)}
		p.Yielder.shared.Store(1)
		s := State{spins: firstSpins, yields: fruitlessYields + 1}
		Equal(t, "the step", p.Next(&s), want)
		s.End()
	}
}

func TestNoSpinParksAtOnce(t *testing.T) {
	p := Policy{MaxSpin: -1, Yielder: new(Yielder)}
	Equal(t, "spins first", p.SpinsFirst(), false)
	Equal(t, "the first step", p.Next(new(State)), Park)

	var s StreamPolicy
	s.Init(-1)
	s.sharing = 0
	Equal(t, "a stream spins first", s.SpinsFirst(), false)
	Equal(t, "its first step", s.Next(new(State)), Park)
}

func TestOtherGoroutinesRunFirstIfTheLastEventDependedOnOne(t *testing.T) {
	p := Policy{Yielder: new(Yielder)}
	p.SetRescheduleFirst(true)
	var s State
	Equal(t, "spins first", p.SpinsFirst(), false)
	Equal(t, "the first step", p.Next(&s), Reschedule)
	Equal(t, "the second", p.Next(&s), Spin)
	p.SetRescheduleFirst(false)
	Equal(t, "the first step of a lone goroutine", p.Next(new(State)), Spin)
}

func TestContentionNeedsMoreThanOneSlowYield(t *testing.T) {
	var c contentionTracker
	const now = time.Second
	c.yielded(now, time.Microsecond, 0)
	c.yielded(now, time.Millisecond, 0)
	Equal(t, "contended after one slow yield", c.contended(now), false)
	for range 5 {
		c.yielded(now, time.Microsecond, time.Millisecond)
	}
	Equal(t, "contended after many", c.contended(now), true)
	Equal(t, "contended much later", c.contended(now+sureSign), false)
}
