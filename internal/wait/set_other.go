//go:build !linux

package wait

import (
	"errors"
	"runtime"
	"time"
)

// A Set watches descriptors. Here it can hold none, and only has its alarm.
type Set struct {
	alarm  *time.Timer
	closed chan struct{}
}

// NewSet returns an empty set.
func NewSet() (*Set, error) {
	s := &Set{alarm: time.NewTimer(time.Hour), closed: make(chan struct{})}
	s.alarm.Stop()
	return s, nil
}

// Add fails.
func (s *Set) Add(int) error { return errors.ErrUnsupported }

// Remove has nothing to remove.
func (s *Set) Remove(int) {}

// Poll has nothing to report.
func (s *Set) Poll(func(fd int, hangup bool)) {}

// Watch calls wake when the alarm goes off, until Close.
func (s *Set) Watch(wake func(alarm bool)) {
	for {
		select {
		case <-s.alarm.C:
			wake(true)
		case <-s.closed:
			return
		}
	}
}

// SetAlarm sets the alarm to go off once.
func (s *Set) SetAlarm(t time.Time) { s.alarm.Reset(time.Until(t)) }

// Breathe lets other goroutines run.
func (s *Set) Breathe() (took time.Duration) {
	start := now()
	runtime.Gosched()
	return now() - start
}

// Close ends Watch.
func (s *Set) Close() error {
	close(s.closed)
	return nil
}
