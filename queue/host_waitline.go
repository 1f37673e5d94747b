package queue

import "errors"

var errParked = errors.New("parked")

// A waitLine is parked requests, oldest first.
type waitLine struct {
	first, last *request
	len         int
	passing     int // see letPass
}

// park keeps the place of a request that is parked already.
func (l *waitLine) park(r *request) error {
	if r.line == nil {
		if r.line, r.prev = l, l.last; l.last == nil {
			l.first = r
		} else {
			l.last.next = r
		}
		l.last = r
		l.len++
	}
	return errParked
}

func (l *waitLine) remove(r *request) {
	if r.prev == nil {
		l.first = r.next
	} else {
		r.prev.next = r.next
	}
	if r.next == nil {
		l.last = r.prev
	} else {
		r.next.prev = r.prev
	}
	if r.passes {
		l.passing--
	}
	r.line, r.prev, r.next, r.passes = nil, nil, nil, false
	l.len--
}

// letPass has r tried before those that are ahead of it. It keeps its place, and so holds up none of them.
func (l *waitLine) letPass(r *request) {
	if !r.passes {
		r.passes = true
		l.passing++
	}
}

// turnOf reports whether nobody is ahead of r.
func (l *waitLine) turnOf(r *request) bool { return l.first == nil || l.first == r }

// resume tries those that may pass, and then the requests in their order, up to the first that stays.
func (l *waitLine) resume() {
	for r, left := l.first, l.passing; left > 0; {
		next := r.next
		if r.passes {
			left--
			r.try()
		}
		r = next
	}
	for l.first != nil && l.first.try() {
		continue
	}
}

// resumeEach tries them all.
func (l *waitLine) resumeEach() {
	for r := l.first; r != nil; {
		next := r.next
		r.try()
		r = next
	}
}

// fail answers those of the requests that are chosen with err.
func (l *waitLine) fail(err error, chosen func(*request) bool) {
	for r := l.first; r != nil; {
		next := r.next
		if chosen(r) {
			r.answer(err)
		}
		r = next
	}
}
