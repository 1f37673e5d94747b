//go:build !linux || portable

package wait

import (
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
)

// A set can hold only sockets here, whose own goroutines ring it.
type set struct {
	alarm  *time.Timer
	timer  *time.Timer
	bell   chan struct{}
	closed chan struct{}

	mu         sync.Mutex
	rung, seen map[int]struct{}
}

// timerDescriptor stands for the timer. Those of the sockets are negative.
const timerDescriptor = 0

func newSet() (*set, error) {
	s := &set{
		alarm: time.NewTimer(time.Hour), bell: make(chan struct{}, 1), closed: make(chan struct{}),
		rung: map[int]struct{}{}, seen: map[int]struct{}{},
	}
	s.timer = time.AfterFunc(time.Hour, func() { s.ring(timerDescriptor) })
	s.timer.Stop()
	s.alarm.Stop()
	return s, nil
}

func (s *set) add(fd int, isSocket bool, o *transport.Options) error {
	if !isSocket {
		return errors.ErrUnsupported
	}
	o.OnReady = func() { s.ring(fd) }
	return nil
}

func (s *set) ring(fd int) {
	s.mu.Lock()
	s.rung[fd] = struct{}{}
	s.mu.Unlock()
	select {
	case s.bell <- struct{}{}:
	default:
	}
}

func (s *set) setTimer(after time.Duration) { s.timer.Reset(after) }

// A socket rings until it is closed, and its descriptor is never used again.
func (s *set) remove(int)                  {}
func (s *set) await(int, transport.Events) {}

func (s *set) poll(report func(fd int, events transport.Events)) (timer bool) {
	s.mu.Lock()
	s.rung, s.seen = s.seen, s.rung
	s.mu.Unlock()
	_, timer = s.seen[timerDescriptor]
	for fd := range s.seen {
		report(fd, transport.Readable|transport.Writable)
	}
	clear(s.seen)
	return timer
}

// PollSockets finds no events by itself, and passes on those of the sockets that have rung.
func (r *Reactor) PollSockets(sockets []Query) {
	clear(sockets)
	r.TryPoll()
}

func (s *set) watch(wake func(alarm bool)) {
	for {
		select {
		case <-s.alarm.C:
			wake(true)
		case <-s.bell:
			wake(false)
		case <-s.closed:
			return
		}
	}
}

func (s *set) setAlarm(t time.Time) { s.alarm.Reset(time.Until(t)) }

func (s *set) runPoller() (took time.Duration) {
	start := sys.Now()
	runtime.Gosched()
	return sys.Now() - start
}

func (s *set) close() error {
	close(s.closed)
	return nil
}
