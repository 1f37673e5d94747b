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
}

// A Target is where a posted operation reports its end.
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

// Reserve makes room for the completion of one operation of an engine's, or returns why it cannot. Release, Complete
// or Op.Post follows.
func (t *Target[P]) Reserve(e *progress.Engine) error {
	q, c := t.CQ, t.Counter
	switch {
	case q == nil && c == nil:
		return errNoTarget
	case q != nil && q.engine != e || c != nil && c.engine != e:
		return errOtherDomain
	case c != nil && c.closed.Load():
		return errTargetGone
	case q == nil:
		return nil
	}
	for {
		switch free := q.free.Load(); {
		case free&closedBit != 0:
			return errTargetGone
		case free == 0:
			return errs.ErrFull
		case q.free.CompareAndSwap(free, free-1):
			return nil
		}
	}
}

// Release undoes Reserve. The caller holds outer, as for the methods below.
func (t *Target[P]) Release(outer *progress.Mutex) {
	if q := t.CQ; q != nil && q.free.Add(1)&closedBit != 0 {
		q.mu.Lock()
		q.arrival.Broadcast(&q.mu)
		q.mu.UnlockWithin(outer)
	}
}

// Complete reports the end of an operation that took no longer than its post.
func (t *Target[P]) Complete(outer *progress.Mutex, from P, tag uint64, length int) {
	q := t.CQ
	if q == nil || t.Counter != nil {
		t.finish(outer, nil, Message[P]{from, tag, length}, nil)
		return
	}
	q.mu.Lock()
	q.push(t.ID, from, tag, length, nil)
	q.mu.UnlockWithin(outer)
}

// finish holds both locks at once, so that whoever sees the end in one place also finds it in the other. o may be nil.
func (t *Target[P]) finish(outer *progress.Mutex, o *Op[P], m Message[P], err error) {
	q, c := t.CQ, t.Counter
	if q != nil {
		q.mu.Lock()
	}
	if c != nil {
		if c.mu.Lock(); o != nil {
			c.posted.Remove(&o.inCounter)
		}
		c.count(err)
		c.mu.UnlockWithin(outer)
	}
	if q != nil {
		if o != nil {
			q.posted.Remove(&o.inCQ)
		}
		q.push(t.ID, m.From, m.Tag, m.Len, err)
		q.mu.UnlockWithin(outer)
	}
}

// register lists o where Cancel and Close find it, unless a Close has come first.
func (t *Target[P]) register(o *Op[P]) (open bool) {
	q, c := t.CQ, t.Counter
	if q != nil {
		q.mu.Lock()
	}
	open = q == nil || q.free.Load()&closedBit == 0
	if c != nil {
		c.mu.Lock()
		if open = open && !c.closed.Load(); open {
			c.posted.Push(t.ID, &o.inCounter)
		}
		c.mu.Unlock()
	}
	if q != nil {
		if open {
			q.posted.Push(t.ID, &o.inCQ)
		}
		q.mu.Unlock()
	}
	return open
}
