package manager

import (
	"slices"
	"time"
)

// fallsToHold is how often a link goes down within the window to be held down.
const fallsToHold = 5

// A holdDown counts one kind of event for each port. A port that has had so many within the window is held, until it has
// had none for a whole window.
type holdDown struct {
	limit  int
	window time.Duration
	events map[portName][]time.Time
	held   map[portName]time.Time // until when
}

func newHoldDown(limit int, window time.Duration) *holdDown {
	return &holdDown{limit, window, map[portName][]time.Time{}, map[portName]time.Time{}}
}

// count reports whether the port is held from now on.
func (h *holdDown) count(port portName, now time.Time) bool {
	was := h.holds(port)
	if !was {
		h.events[port] = append(slices.DeleteFunc(h.events[port], func(t time.Time) bool { return now.Sub(t) >= h.window }), now)
	}
	if was || len(h.events[port]) >= h.limit {
		h.held[port] = now.Add(h.window)
		delete(h.events, port)
	}
	return !was && h.holds(port)
}

func (h *holdDown) forget() {
	clear(h.events)
	clear(h.held)
}

func (h *holdDown) holds(port portName) bool {
	_, ok := h.held[port]
	return ok
}

// nextRelease returns the zero time if no port is held.
func (h *holdDown) nextRelease() (next time.Time) {
	for _, t := range h.held {
		if next.IsZero() || t.Before(next) {
			next = t
		}
	}
	return next
}

// release lets go of the ports that have been quiet, and reports whether there were any.
func (h *holdDown) release(now time.Time) (released bool) {
	for port, until := range h.held {
		if !now.Before(until) {
			released = true
			delete(h.held, port)
		}
	}
	return released
}
