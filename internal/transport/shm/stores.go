package shm

import (
	"time"

	"github.com/weft/weft/internal/sys"
)

// A storeChooser picks how long payloads are written to the bulk area. Plain stores win when the two
// processors share a cache, and stores that go around it win when they do not. That can change at any
// moment, so it keeps timing the way in use and now and then tries the other.
//
// It times laps of the bulk area, not single copies: what a store saves the writer it may cost the reader.
type storeChooser struct {
	uncached bool // the way in use
	odd      bool // the last round's cost was far from previous
	trial    bool // it is only being tried

	copied   int       // bytes in this round
	start    time.Time // of the timed part of this round
	previous float64   // nanoseconds a byte, in the last usual round
	wait     int       // rounds until the next trial
	patience int       // what wait starts from: it grows with every trial lost
}

const (
	roundWarmUp = bulkSize + bulkSize/2 // until the cache has forgotten the round before
	roundBytes  = roundWarmUp + 2*bulkSize
	minPatience = 8
	maxPatience = 128
)

func (s *storeChooser) copy(dst, src []byte) {
	var n int
	if s.uncached {
		n = sys.CopyUncached(dst, src)
	} else {
		n = copy(dst, src)
	}
	if sys.HasUncachedCopy {
		s.count(n)
	}
}

func (s *storeChooser) count(n int) {
	s.copied += n
	switch {
	case s.copied >= roundBytes:
		s.endRound(float64(time.Since(s.start)) / float64(s.copied-roundWarmUp))
		s.copied, s.start = 0, time.Time{}
	case s.copied >= roundWarmUp && s.start.IsZero():
		s.copied, s.start = roundWarmUp, time.Now()
	}
}

// endRound chooses the way for the next round, given what a byte cost in this one.
func (s *storeChooser) endRound(cost float64) {
	if s.trial {
		s.endTrial(cost)
		return
	}
	// One odd round is an interruption. Two in a row may mean that the processors have moved.
	odd := cost > 1.5*s.previous || cost < s.previous/1.5
	if odd && !s.odd {
		s.odd = true
		return
	}
	if odd {
		s.wait, s.patience = 0, minPatience
	}
	s.previous, s.odd = cost, false
	s.wait--
	if s.wait < 0 {
		s.trial, s.uncached = true, !s.uncached
	}
}

func (s *storeChooser) endTrial(cost float64) {
	plain, uncached := cost, s.previous
	if s.uncached {
		plain, uncached = uncached, plain
	}
	// In doubt, as when the program sets the pace, plain stores spare the memory bus.
	best := uncached < 0.9*plain
	if best == s.uncached {
		s.previous, s.patience = cost, minPatience
	} else {
		s.patience = min(4*s.patience, maxPatience)
	}
	s.trial, s.uncached, s.wait = false, best, s.patience
}

// Fill implements transport.Ring.
func (l *Link) Fill(place, payload []byte) { l.out.fill(place, payload) }
