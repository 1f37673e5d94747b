package wait

import (
	"runtime"
	"testing"
	"time"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

func TestAWaitInVainParksAndThenRests(t *testing.T) {
	var p Policy
	for range 20 {
		var s Spell
		for p.Next(&s) != Park {
			runtime.Gosched()
		}
		s.End()
		p.restUntil = 0
	}
	Equal(t, "the rest", p.rest, maxRest)
	Equal(t, "spinners left", spinners.Load(), 0)

	p.restUntil = sys.Now() + time.Hour
	Equal(t, "the first step while resting", p.Next(new(Spell)), Park)
	p.restUntil = sys.Now()
	var s Spell
	Equal(t, "the first step after resting", p.Next(&s), Spin)
	p.Found(&s)
	Equal(t, "the rest after a success", p.rest, 0)
}

func TestSpinningStopsWhileOnlyYieldingHelps(t *testing.T) {
	var p Policy
	spins := 0
	for range 1000 {
		var s Spell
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
	var p Policy
	const late = 3 * time.Millisecond
	for range 10 {
		p.banYields(time.Duration(p.yieldBanUntil.Load())+late, late)
	}
	Equal(t, "the ban beside a hog", time.Duration(p.yieldBan.Load()), maxYieldBan)
	p.banYields(time.Duration(p.yieldBanUntil.Load())+time.Hour, late)
	Equal(t, "the ban after a lone hiccup", time.Duration(p.yieldBan.Load()), 2*late)

	s := Spell{spins: firstSpins}
	defer s.End()
	Equal(t, "the step while banned", p.Next(&s), Spin)
}

func TestSpinnersLeaveAPFree(t *testing.T) {
	defer spinners.Store(0)
	seats := 0
	for takeSeat() {
		seats++
	}
	Equal(t, "seats", seats, max(1, runtime.GOMAXPROCS(0)-1))
}

func TestCompanyNeedsMoreThanAStraySign(t *testing.T) {
	present := func(c *Company) bool {
		c.nextBreath = 0
		return c.BreathDue() && c.Present()
	}
	var c Company
	c.Breathed(time.Microsecond, 0)
	c.Breathed(time.Millisecond, 0)
	Equal(t, "company after one long breath", present(&c), false)
	Eventually(t, "many long breaths mean company", func() bool {
		c.Breathed(time.Microsecond, time.Millisecond)
		return present(&c)
	})
	Eventually(t, "it is forgotten", func() bool { return !present(&c) })
}
