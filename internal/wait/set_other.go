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

// A Set watches links. Here it can hold only sockets, whose own goroutines ring it.
type Set struct {
	alarm  *time.Timer
	timer  *time.Timer // for Hurry
	hurry  hurry
	bell   chan struct{}
	closed chan struct{}

	mu         sync.Mutex
	rung, seen map[int]struct{}
}

// NewSet returns an empty set.
func NewSet() (*Set, error) {
	s := &Set{
		alarm: time.NewTimer(time.Hour), bell: make(chan struct{}, 1), closed: make(chan struct{}),
		rung: map[int]struct{}{}, seen: map[int]struct{}{},
	}
	s.timer = time.AfterFunc(time.Hour, s.ring)
	s.timer.Stop()
	s.alarm.Stop()
	return s, nil
}

// Add starts watching a link.
func (s *Set) Add(link transport.Doorbell) error {
	socket, ok := link.(transport.Socket)
	if !ok {
		return errors.ErrUnsupported
	}
	fd := socket.Descriptor()
	socket.OnReady(func() {
		s.mu.Lock()
		s.rung[fd] = struct{}{}
		s.mu.Unlock()
		s.ring()
	})
	return nil
}

func (s *Set) ring() {
	select {
	case s.bell <- struct{}{}:
	default:
	}
}

// Hurry has Watch wake in a moment, unless it is called again.
func (s *Set) Hurry(now time.Duration) {
	if s.hurry.renew(now) {
		s.timer.Reset(hurryAfter)
	}
}

// Remove stops watching a link that no longer rings.
func (s *Set) Remove(fd int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.rung, fd)
}

// Await does nothing: a socket always rings here.
func (s *Set) Await(int, transport.Events) {}

// Mute does nothing either.
func (s *Set) Mute(int) {}

// Poll reports the links that have rung. Its calls must not overlap.
func (s *Set) Poll(report func(fd int, events transport.Events)) {
	s.mu.Lock()
	s.rung, s.seen = s.seen, s.rung
	s.mu.Unlock()
	for fd := range s.seen {
		report(fd, transport.Readable|transport.Writable)
	}
	clear(s.seen)
}

// Ask does nothing: Look reports every socket.
func (s *Set) Ask(int, transport.Events) {}

// Look is Poll.
func (s *Set) Look(report func(fd int, events transport.Events)) { s.Poll(report) }

// Watch calls wake whenever Poll may have something to report, and when the alarm goes off, until Close.
func (s *Set) Watch(wake func(alarm bool)) {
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

// SetAlarm sets the alarm to go off once.
func (s *Set) SetAlarm(t time.Time) { s.alarm.Reset(time.Until(t)) }

// Breathe lets other goroutines run.
func (s *Set) Breathe() (took time.Duration) {
	start := sys.Now()
	runtime.Gosched()
	return sys.Now() - start
}

// Close ends Watch.
func (s *Set) Close() error {
	close(s.closed)
	return nil
}
