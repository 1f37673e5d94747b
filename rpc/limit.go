package rpc

import (
	"container/list"
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// A limit is a weighted semaphore that serves its waiters in order. It takes no lock while nobody waits, since every call on every
// connection passes the server's. An amount above the limit counts as all of it.
type limit struct {
	max  int64
	used atomic.Int64
	// slow is set while there are waiters, and for good by close. It is stored before used is loaded, and take and give do the
	// reverse, so one side always sees the other.
	slow   atomic.Bool
	closed atomic.Bool // stored under mu

	mu      sync.Mutex
	waiters list.List     // of *waiter
	idle    chan struct{} // closed once the limit is, and all has been given back
}

type waiter struct {
	amount int64
	result chan error
}

func newLimit(n int64) *limit { return &limit{max: n, idle: make(chan struct{})} }

func (l *limit) tryTake(n int64) bool {
	if l.used.Add(min(n, l.max)) <= l.max && !l.slow.Load() {
		return true
	}
	l.give(n)
	return false
}

// take returns the error of ctx, or net.ErrClosed once the limit is closed.
func (l *limit) take(ctx context.Context, n int64) error {
	if l.tryTake(n) {
		return nil
	}
	w := &waiter{min(n, l.max), make(chan error, 1)}
	l.mu.Lock()
	place := l.waiters.PushBack(w)
	l.slow.Store(true)
	l.wakeAndUnlock()
	select {
	case err := <-w.result:
		return err
	case <-ctx.Done():
	}
	l.mu.Lock()
	l.waiters.Remove(place)
	if len(w.result) > 0 && <-w.result == nil {
		l.used.Add(-w.amount)
	}
	l.wakeAndUnlock()
	return ctx.Err()
}

func (l *limit) give(n int64) {
	l.used.Add(-min(n, l.max))
	if l.slow.Load() {
		l.mu.Lock()
		l.wakeAndUnlock()
	}
}

// close fails the waiters, and every later take.
func (l *limit) close() {
	l.mu.Lock()
	l.closed.Store(true)
	l.slow.Store(true)
	l.wakeAndUnlock()
}

func (l *limit) isClosed() bool { return l.closed.Load() }

func (l *limit) wakeAndUnlock() {
	defer l.mu.Unlock()
	for first := l.waiters.Front(); first != nil; first = l.waiters.Front() {
		w := first.Value.(*waiter)
		switch {
		case l.isClosed():
			w.result <- net.ErrClosed
		case l.used.Add(w.amount) <= l.max: // in one step, since a tryTake may add at any time
			w.result <- nil
		default:
			l.used.Add(-w.amount)
			return
		}
		l.waiters.Remove(first)
	}
	l.slow.Store(l.isClosed())
	if l.isClosed() && l.used.Load() == 0 && !isClosed(l.idle) {
		close(l.idle)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A quota is a connection's limit within one that all connections share. Its own is taken first, so a connection never has more
// than that waiting for the shared one.
type quota struct{ own, shared *limit }

func (q quota) tryTake(n int64) bool {
	if !q.own.tryTake(n) {
		return false
	}
	if !q.shared.tryTake(n) {
		q.own.give(n)
		return false
	}
	return true
}

func (q quota) take(ctx context.Context, n int64) error {
	err := q.own.take(ctx, n)
	if err == nil {
		if err = q.shared.take(ctx, n); err != nil {
			q.own.give(n)
		}
	}
	return err
}

func (q quota) give(n int64) {
	q.shared.give(n)
	q.own.give(n)
}
