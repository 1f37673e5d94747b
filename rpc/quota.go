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
}

// These two are for a waiter, which may have no share.
func (s *share) staysModest(n int64) bool { return s != nil && s.held.Load()+n <= s.modest }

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
	s.held.Add(-min(n, s.limit.max))
	s.limit.give(n)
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
