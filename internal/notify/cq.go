package notify

import (
	"context"
	"net"
	"slices"

	"github.com/weft/weft/internal/progress"
)

// A Completion is the end of one posted operation.
type Completion[P any] struct {
	ID uint64
	Message[P]
	Err error
}

// A CQ is a completion queue. It cannot overflow, since every post reserves its entry.
type CQ[P any] struct {
	hub      *Hub[P]
	entries  []Completion[P] // a ring
	head     int
	ready    int
	reserved int // ready entries, and those of operations in progress
	arrival  progress.Cond
	closed   bool
}

// Init makes q a queue of depth entries.
func (q *CQ[P]) Init(hub *Hub[P], depth int) { q.hub, q.entries = hub, make([]Completion[P], depth) }

func (q *CQ[P]) push(id uint64, m Message[P], err error) {
	tail := q.head + q.ready
	if tail >= len(q.entries) {
		tail -= len(q.entries)
	}
	entry := &q.entries[tail]
	entry.ID, entry.Message, entry.Err = id, m, err
	q.ready++
	q.hub.Engine.Signal(&q.arrival)
}

// Poll drives the links once, unless n entries are ready, and returns how many of n are then.
func (q *CQ[P]) Poll(n int) int {
	if q.ready < n {
		q.hub.Engine.Poll()
	}
	return q.offer(n)
}

// Wait is Poll that waits for at least one entry.
func (q *CQ[P]) Wait(ctx context.Context, n int) (int, error) {
	for q.ready == 0 {
		if q.closed {
			return 0, net.ErrClosed
		}
		if err := q.hub.Engine.Await(ctx, &q.arrival); err != nil && q.ready == 0 {
			return 0, err
		}
	}
	return q.offer(n), nil
}

// offer returns how many entries a caller with room for n takes, and passes the rest to the next waiter.
func (q *CQ[P]) offer(n int) int {
	q.hub.Engine.Called()
	if q.ready > n {
		q.hub.Engine.Signal(&q.arrival)
	}
	return min(n, q.ready)
}

// Pop removes the oldest entry, which must be ready. The result is valid until the lock is let go.
func (q *CQ[P]) Pop() *Completion[P] {
	entry := &q.entries[q.head]
	if q.head++; q.head == len(q.entries) {
		q.head = 0
	}
	q.ready--
	q.reserved--
	return entry
}

// Close ends the operations posted to q. Their entries can still be taken.
func (q *CQ[P]) Close() {
	q.closed = true
	if q.reserved > q.ready {
		abort(slices.Collect(q.hub.posted.All()), func(o *Op[P]) bool { return o.target.CQ == q }, net.ErrClosed)
	}
	q.hub.Engine.Broadcast(&q.arrival)
}
