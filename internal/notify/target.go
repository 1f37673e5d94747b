// Package notify tells callers that their operations have ended: through a completion queue, a counter,
// or by waking them. P is the handle of a peer.
//
// A queue, a counter and a poll set each have a lock, taken in that order and after the lock of any operation.
package notify

import (
	"errors"
	"fmt"
	"net"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/progress"
)

// A Message describes what an operation moved.
type Message[P any] struct {
	From P
	Tag  uint64
	Len  int
	Data uint64
}

// A Target is where a posted operation reports its end. Locking it locks both its queue and its counter, so that whoever sees
// an end in one place also finds it in the other.
type Target[P any] struct {
	CQ      *CQ[P]
	Counter *Counter[P]
	ID      uint64
}

var (
	errNoTarget    = errors.New("weft: a Notify needs a CQ or a Counter")
	errOtherDomain = errors.New("weft: the CQ or Counter belongs to another Domain")
	errTargetGone  = fmt.Errorf("weft: the CQ or Counter is closed: %w", net.ErrClosed)
)

// Reserve locks t and makes room for the completion of one operation of an engine's, or returns why it cannot. Release,
// Complete or Op.Post follows, and unlocks t. Before anything slow, the caller unlocks it meanwhile.
func (t *Target[P]) Reserve(e *progress.Engine) (err error) {
	q, c := t.CQ, t.Counter
	t.Relock()
	switch {
	case q == nil && c == nil:
		err = errNoTarget
	case q != nil && q.engine != e || c != nil && c.engine != e:
		err = errOtherDomain
	case t.Closed():
		err = errTargetGone
	case q == nil:
		return nil
	case !q.hasFree():
		err = errs.ErrFull
	default:
		q.free--
		return nil
	}
	t.Unlock()
	return err
}

// Closed reports whether the queue or the counter of t, which is locked, is closed.
func (t *Target[P]) Closed() bool {
	return t.CQ != nil && t.CQ.closed || t.Counter != nil && t.Counter.closed
}

// TryLockQueue locks t if that is only a queue, and is not locked. If the queue admits the operation, Report can follow.
func (t *Target[P]) TryLockQueue() bool { return t.Counter == nil && t.CQ != nil && t.CQ.mu.TryLock() }

// Report is Reserve and Complete in one, for an operation that has succeeded at once.
func (t *Target[P]) Report(outer *progress.Mutex, m Message[P]) {
	q := t.CQ
	q.free--
	entry := q.push()
	entry.ID, entry.Message = t.ID, m
	if q.arrival.SignalAwake() && q.set == nil {
		q.mu.Mutex.Unlock() // nobody is to be woken
		return
	}
	t.Announce(outer)
}

// Relock locks t, and keeps any reservation.
func (t *Target[P]) Relock() {
	if t.CQ != nil {
		t.CQ.mu.Lock()
	}
	if t.Counter != nil {
		t.Counter.mu.Lock()
	}
}

// Unlock unlocks t.
func (t *Target[P]) Unlock() {
	if t.Counter != nil {
		t.Counter.mu.Unlock()
	}
	if t.CQ != nil {
		t.CQ.mu.Unlock()
	}
}

// Release undoes Reserve.
func (t *Target[P]) Release() { t.ReleaseMany(1) }

// ReserveMore follows Reserve. It makes room for up to n more completions, and returns for how many.
func (t *Target[P]) ReserveMore(n int) int {
	if q := t.CQ; q != nil {
		n = min(n, q.free)
		q.free -= n
	}
	return n
}

// ReleaseMany is Release for the room of n completions.
func (t *Target[P]) ReleaseMany(n int) {
	if q := t.CQ; q != nil {
		q.free += n
		if q.closed {
			q.arrival.Broadcast(&q.mu)
		}
	}
	t.Unlock()
}

// Complete reports the end of an operation. The caller holds outer, whose Unlock wakes the goroutines that wait for it.
func (t *Target[P]) Complete(outer *progress.Mutex, m Message[P], err error) {
	q := t.CQ
	if q != nil {
		entry := q.push()
		entry.ID, entry.Message, entry.Err = t.ID, m, err
		if q.arrival.SignalAwake() && q.set == nil && t.Counter == nil {
			q.mu.Mutex.Unlock() // nobody is to be woken
			return
		}
	}
	if t.Counter != nil {
		t.Counter.count(err)
	}
	t.Announce(outer)
}

// Append is Complete for n operations that have succeeded. The caller fills in their entries, if t has a queue, and then calls Announce.
func (t *Target[P]) Append(n int) (first, rest []Completion[P]) {
	if q := t.CQ; q != nil {
		first, rest = q.span(q.ready.Add(n)-n, n)
	}
	if t.Counter != nil {
		t.Counter.succeed(uint64(n))
	}
	return first, rest
}

// Announce unlocks t, and wakes those that wait for what has been reported.
func (t *Target[P]) Announce(outer *progress.Mutex) {
	if c := t.Counter; c != nil {
		c.mu.UnlockWithin(outer)
	}
	if q := t.CQ; q != nil {
		q.arrival.Signal(&q.mu)
		q.mark()
		q.mu.UnlockWithin(outer)
	}
}
