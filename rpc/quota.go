package rpc

import (
	"context"
	"sync/atomic"
)

// Clients that are stopped or hostile keep what they have of a limit that all connections share. So an eighth of it is reserved for
// connections that hold little, and it takes hundreds of such clients to keep those waiting.
const (
	reservedPart = 8
	modestPart   = 128 // of a connection's own limit
)

func newSharedLimit(n int64) *limit {
	l := newLimit(n - n/reservedPart)
	l.reserve = n / reservedPart
	return l
}

// A share is what one connection holds of a shared limit.
type share struct {
	limit  *limit
	modest int64
	held   atomic.Int64
	// reserved is the part of held that is from the reserve, and changes under the limit's lock. It is given back last, so that a
	// connection which is always busy still makes room for the waiters that it has passed.
	reserved atomic.Int64
}

// staysModest and the next three methods are for a waiter, which may have no share.
func (s *share) staysModest(n int64) bool { return s != nil && s.held.Load()+n <= s.modest }

// takeReserve takes n from the reserve, if the share stays modest. The limit is locked.
func (s *share) takeReserve(n int64) bool {
	if !s.staysModest(n) {
		return false
	}
	l := s.limit
	if l.reserved+n > l.reserve || !l.add(n, l.max+l.reserve) {
		return false
	}
	l.reserved += n
	s.reserved.Add(n)
	return true
}

// returnReserve follows a decrease of held. The limit is locked.
func (s *share) returnReserve() {
	if s == nil {
		return
	}
	spare := max(s.reserved.Load()-s.held.Load(), 0)
	s.reserved.Add(-spare)
	s.limit.reserved -= spare
}

func (s *share) add(n int64) {
	if s != nil {
		s.held.Add(min(n, s.limit.max))
	}
}

func (s *share) tryTake(n int64) bool {
	ok := s.limit.tryTake(n)
	if ok {
		s.add(n)
	}
	return ok
}

func (s *share) take(ctx context.Context, n int64) error {
	if s.tryTake(n) {
		return nil
	}
	return s.limit.wait(ctx, n, s)
}

func (s *share) give(n int64) {
	l := s.limit
	if s.held.Add(-min(n, l.max)) < s.reserved.Load() {
		l.mu.Lock()
		s.returnReserve()
		l.mu.Unlock()
	}
	l.give(n)
}

// A quota is a connection's own limit, and its share of a common one. Its own is taken first, so a connection never has more
// than that waiting for the other.
type quota struct {
	own    *limit
	shared *share
}

func newQuota(own int64, shared *limit) quota {
	return quota{newLimit(own), &share{limit: shared, modest: max(own/modestPart, 1)}}
}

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
