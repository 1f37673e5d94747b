package notify

import "github.com/weft/weft/internal/transport"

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
	case q.hasFree():
		q.free, o.spare = q.free-1, true
	case q.ready.Load() > 0:
		*q.paused.Push() = post[P]{o, o.serial}
		return false
	}
	return true
}

// ReportPart reports false, and nothing else, if there is no entry for the part.
func (o *Op[P]) ReportPart(m Message[P]) (reported bool) {
	if o.LockParts() == 0 {
		if !o.spare {
			o.target.Unlock()
			return false
		}
		o.target.CQ.free, o.spare = 1, false
	}
	o.ReportParts(m.From, []transport.Frame{{A: m.Tag, B: m.Data, Len: m.Len}})
	return true
}

// LockParts locks the target, and returns how many parts can be reported with the spare entry kept. ReportParts follows.
func (o *Op[P]) LockParts() int {
	o.target.Relock()
	if q := o.target.CQ; q.hasFree() {
		return q.free
	}
	return 0
}

// ReportParts reports a part for each of these Eager frames, and unlocks the target. It returns their bytes.
func (o *Op[P]) ReportParts(from P, frames []transport.Frame) (bytes int) {
	t, before := &o.target, o.offset
	if len(frames) == 0 {
		t.Unlock()
		return 0
	}
	t.CQ.free -= len(frames)
	first, rest := t.Append(len(frames))
	o.offset = describeParts(first, frames, from, t.ID, o.offset)
	o.offset = describeParts(rest, frames[len(first):], from, t.ID, o.offset)
	t.Announce(o.owner.Mutex)
	return o.offset - before
}

// describeParts fills in the completions of the first frames, and returns the offset behind them.
func describeParts[P any](entries []Completion[P], frames []transport.Frame, from P, id uint64, offset int) int {
	frames = frames[:len(entries)]
	for i := range entries {
		e, f := &entries[i], &frames[i]
		e.ID, e.Tag, e.Len, e.Data, e.Offset, e.More = id, f.A, f.Len, f.B, offset, true
		offset += f.Len
		e.From = from
	}
	return offset
}

// endParts precedes the completion that ends the operation, with the queue locked.
func (o *Op[P]) endParts() {
	q := o.target.CQ
	next, _ := q.span(q.ready.Load(), 1)
	next[0].Offset = o.offset
	if o.spare {
		q.free++
	}
	o.parts = parts{}
}

// resume lets the paused operations go on, until the queue is full of entries that somebody will take. It holds no lock.
func (q *CQ[P]) resume() {
	for {
		q.mu.Lock()
		if q.paused.Len() == 0 || !q.hasFree() && q.ready.Load() > 0 {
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
