// Package notify tells callers that their operations have ended: through a completion queue, a counter,
// or by waking them. Everything here is guarded by the engine's lock. P is the handle of a peer.
package notify

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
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

// posted is the operations in progress that report to one CQ or counter.
type posted[P any] struct {
	list.List[Op[P]]
	salt uint64 // random
}

func (p *posted[P]) all() []*Op[P] { return slices.Collect(p.All()) }

// key is the same for equal targets, and otherwise only by chance.
func (t *Target[P]) key() uint64 {
	key := t.ID
	if t.CQ != nil {
		key += t.CQ.posted.salt
	}
	if t.Counter != nil {
		key += t.Counter.posted.salt
	}
	return key
}

// An Aborter is an operation in progress.
type Aborter interface {
	// Abort ends the operation with err, by calling Finish, or Postpone and later Finish.
	Abort(err error)
}

// An Op is the part that all operations share. Each kind embeds it.
type Op[P any] struct {
	self      Aborter
	scope     *Scope[P]
	postponed bool
	ended     progress.Cond // after it was postponed

	// Of a posted operation.
	target          Target[P]
	byTarget        list.Node[Op[P]]
	inCQ, inCounter list.Link[Op[P]]

	// Of a blocking one.
	waiter  progress.Waiter
	message Message[P]
	err     error
}

// Init ties o to the operation that embeds it, and to the scope of all its uses.
func (o *Op[P]) Init(self Aborter, scope *Scope[P]) {
	o.self, o.scope = self, scope
	o.byTarget.Value, o.inCQ.Value, o.inCounter.Value = o, o, o
}

// Posted reports whether the operation is posted rather than blocking.
func (o *Op[P]) Posted() bool { return o.byTarget.Linked() }

// A Hub is what the operations of one domain share.
type Hub[P any] struct {
	Engine *progress.Engine

	aborting bool
	sequels  []func()
}

// AfterAborting calls f once all the operations that are being aborted together have been, so that none of them takes
// what another gives back.
func (h *Hub[P]) AfterAborting(f func()) {
	if h.aborting {
		h.sequels = append(h.sequels, f)
	} else {
		f()
	}
}

// abort ends posted operations, and returns how many there were.
func (h *Hub[P]) abort(ops []*Op[P], err error) (n int) {
	h.aborting = true
	for _, o := range ops {
		if o.Posted() { // ending one operation can end another
			o.self.Abort(err)
			n++
		}
	}
	sequels := h.sequels
	h.aborting, h.sequels = false, nil
	for _, f := range sequels {
		f()
	}
	ops = slices.DeleteFunc(ops, func(o *Op[P]) bool { return !o.postponed })
	for _, o := range ops {
		h.awaitPostponed(o)
	}
	return n
}

// Postpone says that an Abort has to wait for something, for a bounded time.
func (o *Op[P]) Postpone() { o.postponed = true }

func (h *Hub[P]) awaitPostponed(o *Op[P]) {
	for o.postponed {
		_ = h.Engine.Await(context.Background(), &o.ended) // the engine outlives its connections, whose end would end o
	}
}

// A Scope is the operations of one endpoint.
type Scope[P any] struct {
	Hub *Hub[P]
	// Failures counts those that ended in an error.
	Failures uint64
	posted   list.Table[Op[P]] // by the key of their target
}

var (
	errNoTarget    = errors.New("weft: a Notify needs a CQ or a Counter")
	errOtherDomain = errors.New("weft: the CQ or Counter belongs to another Domain")
	errTargetGone  = fmt.Errorf("weft: the CQ or Counter is closed: %w", net.ErrClosed)
)

// Admits reports whether an operation of hub can be posted to t.
func (t *Target[P]) Admits(hub *Hub[P]) bool {
	q, c := t.CQ, t.Counter
	if q == nil {
		return c != nil && c.open == hub
	}
	return q.open == hub && q.free > 0 && (c == nil || c.open == hub)
}

// Refusal returns why it cannot.
func (t *Target[P]) Refusal(hub *Hub[P]) error {
	q, c := t.CQ, t.Counter
	switch {
	case q == nil && c == nil:
		return errNoTarget
	case q != nil && q.hub != hub || c != nil && c.hub != hub:
		return errOtherDomain
	case q != nil && q.open == nil || c != nil && c.open == nil:
		return errTargetGone
	}
	return errs.ErrFull
}

// Post makes o a posted operation with a target that was just admitted.
func (o *Op[P]) Post(t *Target[P]) {
	if t.CQ != nil {
		t.CQ.free--
		t.CQ.posted.Push(&o.inCQ)
	}
	if t.Counter != nil {
		t.Counter.posted.Push(&o.inCounter)
	}
	o.target = *t
	o.scope.posted.Push(t.key(), &o.byTarget)
}

// Report is Post and Finish in one, for an operation that succeeded at once.
func (t *Target[P]) Report(from P, tag uint64, length int) {
	if q := t.CQ; q != nil {
		q.free--
		entry := q.next()
		entry.ID, entry.Tag, entry.Len = t.ID, tag, length
		entry.From, entry.Err = from, nil
		if t.Counter == nil && q.arrival.Idle() && q.Member.set == nil {
			return
		}
	}
	t.announce()
}

// announce is the rest of Report, apart so that the usual case saves no registers.
func (t *Target[P]) announce() {
	if q := t.CQ; q != nil {
		q.arrived()
	}
	if c := t.Counter; c != nil {
		c.Count(nil)
	}
}

// Finish ends the operation. It reports whether o is free again; if not, Wait will free it.
func (o *Op[P]) Finish(m Message[P], err error) (free bool) {
	hub := o.scope.Hub
	if err != nil {
		o.scope.Failures++
	}
	if o.postponed {
		o.postponed = false
		hub.Engine.Broadcast(&o.ended)
	}
	if !o.Posted() {
		o.message, o.err = m, err
		hub.Engine.Wake(&o.waiter)
		return false
	}
	o.scope.posted.Remove(&o.byTarget)
	t := o.target
	o.target = Target[P]{}
	if c := t.Counter; c != nil {
		c.posted.Remove(&o.inCounter)
		c.Count(err)
	}
	if q := t.CQ; q != nil {
		q.posted.Remove(&o.inCQ)
		entry := q.next()
		entry.ID, entry.Message, entry.Err = t.ID, m, err
		q.arrived()
	}
	return true
}

// Wait returns the outcome of a blocking operation, which it aborts if ctx ends first. Then o is free.
func (o *Op[P]) Wait(ctx context.Context) (Message[P], error) {
	if !o.waiter.Done() {
		if err := o.scope.Hub.Engine.Wait(ctx, &o.waiter); err != nil {
			o.self.Abort(err)
			o.scope.Hub.awaitPostponed(o)
		}
	}
	m, err := o.message, o.err
	o.message, o.err = Message[P]{}, nil
	o.waiter.Reset()
	return m, err
}

// Cancel ends the operations that were posted to t, and returns how many there were.
func (s *Scope[P]) Cancel(t Target[P]) int {
	ops := slices.DeleteFunc(slices.Collect(s.posted.Queue(t.key())), func(o *Op[P]) bool { return o.target != t })
	return s.Hub.abort(ops, context.Canceled)
}

// Trim frees what is kept for later operations.
func (s *Scope[P]) Trim() {
	s.posted.Trim()
	s.Hub.Engine.Trim()
}
