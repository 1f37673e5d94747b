package rpc

import (
	"container/list"
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// A limit is a weighted semaphore that serves its waiters in order. It takes no lock while nobody waits, since every call on every
// connection passes the server's. An amount above max counts as max.
type limit struct {
	max int64
	// reserve comes on top of max, for the waiters whose share is modest. Those also pass the others, but then take only
	// from the reserve, or they could keep the others waiting for ever.
	reserve int64
	used    atomic.Int64 // of max and reserve together
	// slow is set while there are waiters, and for good by close. It is stored before used is loaded, and take and give do the
	// reverse, so one side always sees the other.
	slow   atomic.Bool
	closed atomic.Bool // stored under mu

	mu       sync.Mutex
	reserved int64         // the part of used that was taken in passing
	waiters  list.List     // of *waiter
	idle     chan struct{} // closed once the limit is, and all has been given back
}

type waiter struct {
	amount int64
	share  *share // or nil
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
	return l.wait(ctx, n, nil)
}

func (l *limit) wait(ctx context.Context, n int64, s *share) error {
	w := &waiter{min(n, l.max), s, make(chan error, 1)}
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
		w.share.add(-w.amount)
		w.share.returnReserve()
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
	for next, passed := l.waiters.Front(), false; next != nil && (!passed || l.reserve > 0); {
		place, w := next, next.Value.(*waiter)
		next = place.Next()
		switch {
		case l.isClosed():
			w.result <- net.ErrClosed
		case !passed && l.add(w.amount, l.ceiling(w)), w.share.takeReserve(w.amount):
			w.share.add(w.amount)
			w.result <- nil
		default:
			passed = true
			continue
		}
		l.waiters.Remove(place)
	}
	l.slow.Store(l.isClosed() || l.waiters.Len() > 0)
	if l.isClosed() && l.used.Load() == 0 && !isClosed(l.idle) {
		close(l.idle)
	}
}

// ceiling returns how far the first waiter may raise used. The limit is locked.
func (l *limit) ceiling(first *waiter) int64 {
	if first.share.staysModest(first.amount) {
		return l.max + l.reserve
	}
	return l.max + l.reserved
}

// add tests and adds in one step, since a tryTake may add at any time.
func (l *limit) add(n, ceiling int64) bool {
	if l.used.Add(n) <= ceiling {
		return true
	}
	l.used.Add(-n)
	return false
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
