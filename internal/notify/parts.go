package notify

// A posted operation can report parts before it ends, each in an entry of its own. Besides the entry for its end it keeps a
// spare one, so that a part which has begun can be reported at once and in order. While the queue has none to spare, the
// operation pauses.
type parts struct {
	offset int // the sum of the lengths reported
	spare  bool
}

// A Resumer is an operation that reports parts.
type Resumer interface {
	// Resume follows a ReserveNext that has failed, once that is worth another try. It has the owner's lock.
	Resume()
}

// ReserveNext precedes each part, and reports false if the operation has to pause. If no entry is ready, then none may ever be
// taken: the operation goes on without a spare, and its next part may have to be its end.
func (o *Op[P]) ReserveNext() bool {
	if o.spare {
		return true
	}
	q := o.target.CQ
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.free > 0:
		q.free, o.spare = q.free-1, true
	case q.ready.Load() > 0:
		*q.paused.Push() = post[P]{o, o.serial}
		return false
	}
	return true
}

// ReportPart reports false, and nothing else, if there is no entry for the part.
func (o *Op[P]) ReportPart(m Message[P]) (reported bool) {
	reported = o.LockParts() > 0
	if !reported && o.spare {
		o.target.CQ.free, o.spare, reported = 1, false, true
	}
	if reported {
		o.AppendPart(m)
	}
	o.UnlockParts(reported)
	return reported
}

// LockParts locks the target, and returns how many calls of AppendPart can follow with the spare entry kept.
func (o *Op[P]) LockParts() int {
	o.target.Relock()
	return o.target.CQ.free
}

// AppendPart reports a part.
func (o *Op[P]) AppendPart(m Message[P]) {
	t := &o.target
	t.CQ.free--
	entry := t.CQ.push()
	entry.ID, entry.Message, entry.Offset, entry.More = t.ID, m, o.offset, true
	o.offset += m.Len
	if t.Counter != nil {
		t.Counter.count(nil)
	}
}

// UnlockParts follows LockParts.
func (o *Op[P]) UnlockParts(appended bool) {
	if appended {
		o.target.Announce(o.owner.Mutex)
	} else {
		o.target.Unlock()
	}
}

// endParts precedes the completion that ends the operation, with the queue locked.
func (o *Op[P]) endParts() {
	q := o.target.CQ
	q.next().Offset = o.offset
	if o.spare {
		q.free++
	}
	o.parts = parts{}
}

// resume lets the paused operations go on, until the queue is full of entries that somebody will take. It holds no lock.
func (q *CQ[P]) resume() {
	for {
		q.mu.Lock()
		if q.paused.Len() == 0 || q.free == 0 && q.ready.Load() > 0 {
			q.mu.Unlock()
			return
		}
		p := *q.paused.At(0)
		*q.paused.At(0) = post[P]{}
		q.paused.Pop()
		q.mu.Unlock()

		p.op.owner.Locker.Lock()
		if !p.ended() {
			p.op.self.(Resumer).Resume()
		}
		p.op.owner.Locker.Unlock()
	}
}
