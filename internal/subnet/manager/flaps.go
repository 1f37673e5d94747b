package manager

import (
	"slices"
	"time"
)

// fallsToHold is how often a link goes down within the window to be held down.
const fallsToHold = 5

// flaps knows the ports whose links have gone down lately. One that is held down is left out of the subnet, until it has not
// done so for a whole window.
type flaps struct {
	window time.Duration
	falls  map[portName][]time.Time
	held   map[portName]time.Time // until when
}

// fall reports whether the port is held down from now on.
func (f *flaps) fall(port portName, now time.Time) bool {
	if f.falls == nil {
		f.falls, f.held = map[portName][]time.Time{}, map[portName]time.Time{}
	}
	was := f.holds(port)
	if !was {
		f.falls[port] = append(slices.DeleteFunc(f.falls[port], func(t time.Time) bool { return now.Sub(t) >= f.window }), now)
	}
	if was || len(f.falls[port]) >= fallsToHold {
		f.held[port] = now.Add(f.window)
		delete(f.falls, port)
	}
	return !was && f.holds(port)
}

func (f *flaps) holds(port portName) bool {
	_, ok := f.held[port]
	return ok
}

// nextRelease returns the zero time if no port is held.
func (f *flaps) nextRelease() (next time.Time) {
	for _, t := range f.held {
		if next.IsZero() || t.Before(next) {
			next = t
		}
	}
	return next
}

// release lets go of the ports that have been quiet, and reports whether there were any.
func (f *flaps) release(now time.Time) (released bool) {
	for port, until := range f.held {
		if !now.Before(until) {
			released = true
			delete(f.held, port)
		}
	}
	return released
}
