package rpc

import (
	"testing"
	"time"

	"github.com/weft/weft/internal/testenv"
)

func (s *speed) noteMany(took time.Duration) {
	for range 100 {
		s.note(took, false)
	}
}

func TestAMethodRunsInlineByItsUsualTime(t *testing.T) {
	var s speed
	s.init()
	testenv.Equal(t, "a new method runs inline", s.allowsInline(now(), true), false)
	for _, step := range []struct {
		took       time.Duration
		busy, lone bool
	}{{time.Microsecond, true, true}, {2 * quickTime, false, true}, {time.Hour, false, false}, {time.Microsecond, true, true}} {
		s.noteMany(step.took)
		testenv.Equal(t, "inline beside other calls, after "+step.took.String(), s.allowsInline(now(), false), step.busy)
		testenv.Equal(t, "inline for a lone call, after "+step.took.String(), s.allowsInline(now(), true), step.lone)
	}
}

func TestAQuickMethodThatKeepsStallingIsDistrustedForAWhile(t *testing.T) {
	var s speed
	start := now()
	s.note(maxInlineTime, true)
	s.noteMany(time.Microsecond)
	testenv.Equal(t, "inline after one stall", s.allowsInline(now(), false), true)
	for range 100 {
		s.note(maxInlineTime, true)
	}
	s.noteMany(time.Microsecond)
	testenv.Equal(t, "inline after many", s.allowsInline(start, false), false)
	testenv.Equal(t, "inline some time later", s.allowsInline(now()+maxDistrust, false), true)
}
