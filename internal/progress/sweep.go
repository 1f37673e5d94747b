package progress

import (
	"sync"
	"time"

	"github.com/weft/weft/internal/wait"
)

// A Sweeper calls a function periodically, for as long as there is something to look at. Its owner's lock guards it.
type Sweeper struct {
	Period time.Duration
	Lock   sync.Locker
	Sweep  func() (done bool) // it is called with the lock held

	timer   *time.Timer
	running bool
	stopped bool
}

// Start starts the sweeps, unless they are running.
func (s *Sweeper) Start() {
	if !s.running {
		s.start()
	}
}

func (s *Sweeper) start() {
	s.running = true
	switch {
	case s.stopped:
	case s.timer == nil:
		s.timer = time.AfterFunc(wait.Aligned(s.Period), s.run)
	default:
		s.timer.Reset(wait.Aligned(s.Period))
	}
}

func (s *Sweeper) run() {
	s.Lock.Lock()
	defer s.Lock.Unlock()
	s.running = false
	if !s.stopped && !s.Sweep() {
		s.Start()
	}
}

// Stop ends the sweeps for good.
func (s *Sweeper) Stop() {
	s.stopped = true
	if s.timer != nil {
		s.timer.Stop()
	}
}
