package notify

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/list"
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

	// Of a posted operation. serial changes only while the operation is in no table, so either lock suffices to read it.
	target          Target[P]
	serial          uint64 // its place among the owner's posts; 0 unless it is posted
	inCQ, inCounter list.Node[Op[P]]

	// Of a blocking one.
	done    bool
	message Message[P]
	err     error
}

// Init ties o to the operation that embeds it, and to the owner of all its uses.
func (o *Op[P]) Init(self Aborter, owner *Owner) {
	o.self, o.owner = self, owner
	o.inCQ.Value, o.inCounter.Value = o, o
}

// Posted reports whether the operation is posted rather than blocking.
func (o *Op[P]) Posted() bool { return o.serial != 0 }

// Done reports whether a blocking operation has ended.
func (o *Op[P]) Done() bool { return o.done }

// Post makes o a posted operation, for which t has room reserved. It fails if t has been closed since, and the
// reservation is then still the caller's.
func (o *Op[P]) Post(t *Target[P]) error {
	o.owner.posts++
	if o.target, o.serial = *t, o.owner.posts; t.register(o) {
		return nil
	}
	o.target, o.serial = Target[P]{}, 0
	return errTargetGone
}

// Finish ends the operation. It reports whether o is free again; if not, Wait will free it.
func (o *Op[P]) Finish(m Message[P], err error) (free bool) {
	owner := o.owner
	if err != nil {
		owner.Scope.Failures.Add(1)
	}
	if free = o.Posted(); free {
		o.target.finish(owner.Mutex, o, m, err)
		o.target, o.serial = Target[P]{}, 0
	} else {
		o.done, o.message, o.err = true, m, err
	}
	o.ended.Broadcast(owner.Mutex)
	return free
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
