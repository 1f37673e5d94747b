package host

import "errors"

var errParked = errors.New("parked")

// A waitLine is parked requests, oldest first. A change tries only those that it can have helped: the first, and those
// that have said how much room they need.
type waitLine struct {
	list[*request]
	byNeed   tree[uint64, *request] // keyed by arrival
	arrivals uint64
}

// parking is where a parked request can be found, by everything that may answer it.
type parking struct {
	line    *waitLine
	arrival uint64
	inLine  link[*request]
	byNeed  node[uint64, *request]
	// ofHandle is among the reads or the writes of its handle.
	ofHandle link[*request]
	// ofOrigin is with what a shared line does not tell: the handle of an item that is forwarded, the queue of an item
	// that is moved, or the queue for which a buffer is taken.
	ofOrigin link[*request]
	// stoppedTimer is the hold whose time limit does not run while this request is parked, or 0.
	stoppedTimer uint64
}

// park keeps the place of a request that is in this line already.
func (l *waitLine) park(r *request) error {
	if r.line != l {
		r.unpark()
		l.arrivals++
		r.line, r.arrival = l, l.arrivals
		l.put(&r.inLine, r)
		if r.handle != nil {
			r.handle.addParked(r)
		}
	}
	return errParked
}

// setNeed has a parked request tried out of turn, once there is so much room. It keeps its place in the line.
func (r *request) setNeed(bytes int) { r.line.byNeed.put(&r.byNeed, r.arrival, bytes, r) }

// unpark does nothing to a request that is not parked.
func (r *request) unpark() {
	line, q := r.line, r.queue
	if line == nil {
		return
	}
	r.line = nil
	line.byNeed.remove(&r.byNeed)
	r.inLine.remove()
	r.ofOrigin.remove()
	if r.stoppedTimer != 0 {
		_ = r.session.holds.restartTimer(r.stoppedTimer) // unless the item is gone
		r.stoppedTimer = 0
	}
	if r.handle != nil {
		r.ofHandle.remove()
		r.handle.updateStanding()
	}
	// It may have stood in the way.
	switch line {
	case &q.putters:
		q.host.touch(q)
	case &q.pool.takers:
		q.pool.changed()
	}
}

// turnOf reports whether nobody is ahead of r.
func (l *waitLine) turnOf(r *request) bool { return l.head == nil || l.head == &r.inLine }

// resume tries the requests in their order, up to the first that stays.
func (l *waitLine) resume() {
	if l.head != nil {
		resume(&l.list)
	}
}

func resume(parked *list[*request]) {
	for r := parked.first(); r != nil && r.retry(); {
		r = parked.first()
	}
}

// resumeSmallest is resume for a line in which a request can go on only if all those that need less can.
func (l *waitLine) resumeSmallest() {
	for r := l.byNeed.smallest(); r != nil && r.retry(); {
		r = l.byNeed.smallest()
	}
}

// retry tries a parked request, and reports whether it has left its line.
func (r *request) retry() bool {
	line := r.line
	r.queue.host.retries++
	return r.try() || r.line != line
}

// failAll answers every request of these lists with err.
func failAll(err error, lists ...*list[*request]) {
	for _, parked := range lists {
		for parked.len > 0 {
			parked.first().answer(err)
		}
	}
}
