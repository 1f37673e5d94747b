package notify

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/progress"
)

// A Scope is the operations of one endpoint.
type Scope struct {
	Engine *progress.Engine
	// Failures counts those that ended in an error.
	Failures atomic.Uint64
}

// An Owner is the lock that guards some of a scope's operations.
type Owner struct {
	Scope *Scope
	Mutex *progress.Mutex
	// Locker locks Mutex too. Its Unlock also does the work that an Abort has left for other locks.
	Locker sync.Locker

	posts uint64
}

// An Aborter is an operation in progress.
type Aborter interface {
	// Abort ends the operation with err: by calling Finish, or by arranging for that within a bounded time.
	Abort(err error)
}

// An Op is the part that all operations share. Each kind embeds it. Its methods need the owner's lock.
type Op[P any] struct {
	self  Aborter
	owner *Owner
	ended progress.Cond

	// Of a posted operation. They change only while the target does not list it, so either lock suffices to read them.
	target          Target[P]
	serial          uint64 // its place among the owner's posts; 0 unless it is posted
	inCQ, inCounter listing[P]
	parts

	// Of a blocking one.
	done    bool
	message Message[P]
	err     error
}

// Init ties o to the operation that embeds it, and to the owner of all its uses.
func (o *Op[P]) Init(self Aborter, owner *Owner) {
	o.self, o.owner = self, owner
	o.inCQ.init(o)
	o.inCounter.init(o)
}

// Posted reports whether the operation is posted rather than blocking.
func (o *Op[P]) Posted() bool { return o.serial != 0 }

// Done reports whether a blocking operation has ended.
func (o *Op[P]) Done() bool { return o.done }

// Post makes o a posted operation. It follows t.Reserve, and unlocks t.
func (o *Op[P]) Post(t *Target[P]) {
	o.owner.posts++
	o.target, o.serial = *t, o.owner.posts
	if t.Counter != nil {
		t.Counter.posted.add(&o.inCounter)
		t.Counter.mu.Unlock()
	}
	if t.CQ != nil {
		t.CQ.posted.add(&o.inCQ)
		t.CQ.mu.Unlock()
	}
}

// Finish ends the operation. It reports whether o is free again; if not, Wait will free it.
func (o *Op[P]) Finish(m Message[P], err error) (free bool) {
	if err != nil {
		o.owner.Scope.Failures.Add(1)
	}
	if !o.ended.SignalAwake() {
		o.ended.Broadcast(o.owner.Mutex)
	}
	if !o.Posted() {
		o.done, o.message, o.err = true, m, err
		return false
	}
	t := &o.target
	if t.CQ != nil {
		t.CQ.mu.Lock()
		t.CQ.posted.remove(&o.inCQ)
		if o.parts != (parts{}) {
			o.endParts()
		}
	}
	if t.Counter != nil {
		t.Counter.mu.Lock()
		t.Counter.posted.remove(&o.inCounter)
	}
	t.Complete(o.owner.Mutex, m, err)
	o.target, o.serial = Target[P]{}, 0
	return true
}

// Wait returns the outcome of a blocking operation, which it aborts if ctx ends first. Then o is free.
func (o *Op[P]) Wait(ctx context.Context, p *progress.Poller) (Message[P], error) {
	for !o.done {
		if err := p.WaitOpen(ctx, o.owner.Mutex, &o.ended); err != nil {
			o.self.Abort(err)
			o.awaitAbort(func() bool { return o.done })
		}
	}
	m, err := o.message, o.err
	o.done, o.message, o.err = false, Message[P]{}, nil
	return m, err
}

// awaitAbort waits for an operation that Abort may not have ended at once.
func (o *Op[P]) awaitAbort(ended func() bool) {
	owner := o.owner
	if !ended() {
		owner.Locker.Unlock()
		owner.Locker.Lock()
	}
	for !ended() {
		_ = owner.Scope.Engine.Poller.WaitOpen(context.Background(), owner.Mutex, &o.ended)
	}
}
