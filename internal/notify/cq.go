package notify

import (
	"context"
	"math/bits"
	"math/rand/v2"
	"net"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/ready"
)

// A Completion is the end of one posted operation.
type Completion[P any] struct {
	ID uint64
	Message[P]
	Err error
}

// A CQ is a completion queue. It cannot overflow, since every post reserves its entry.
type CQ[P any] struct {
	hub        *Hub[P]
	open       *Hub[P]         // the same, until Close
	entries    []Completion[P] // a ring, of a power of two
	head, tail uint
	free       int // entries that are neither ready nor reserved
	posted     posted[P]
	arrival    progress.Cond
	Member     Member
	closed     bool // and has had its last completion
}

// Init makes q a queue of depth entries.
func (q *CQ[P]) Init(hub *Hub[P], depth int) {
	q.hub, q.open, q.free, q.posted.salt = hub, hub, depth, rand.Uint64()
	q.Member.engine, q.Member.entry.Source = hub.Engine, q
	q.entries = make([]Completion[P], 1<<bits.Len(uint(depth-1)))
}

// next returns the entry for a new completion.
func (q *CQ[P]) next() *Completion[P] {
	q.tail++
	return &q.entries[(q.tail-1)&uint(len(q.entries)-1)]
}

func (q *CQ[P]) ready() int { return int(q.tail - q.head) }

// Readiness implements ready.Source.
func (q *CQ[P]) Readiness() ready.State {
	if q.ready() == 0 {
		return ready.Idle
	}
	return ready.Again
}

// arrived tells those who wait for q of a new entry.
func (q *CQ[P]) arrived() {
	q.hub.Engine.Signal(&q.arrival)
	q.Member.mark()
}

// Poll drives the links once, unless n entries are ready, and returns how many of n are then.
func (q *CQ[P]) Poll(n int) int {
	if q.ready() < n {
		q.hub.Engine.Poll()
	}
	return q.offer(n)
}

// Wait is Poll that waits for at least one entry.
func (q *CQ[P]) Wait(ctx context.Context, n int) (int, error) {
	for q.ready() == 0 {
		if q.closed {
			return 0, net.ErrClosed
		}
		if err := q.hub.Engine.Await(ctx, &q.arrival); err != nil && q.ready() == 0 {
			return 0, err
		}
	}
	return q.offer(n), nil
}

// offer returns how many entries a caller with room for n takes, and passes the rest to the next waiter.
func (q *CQ[P]) offer(n int) int {
	q.hub.Engine.Called()
	if q.ready() > n {
		q.hub.Engine.Signal(&q.arrival)
	}
	return min(n, q.ready())
}

// Pop removes the n oldest entries, which must be ready. They are valid until the lock is let go.
func (q *CQ[P]) Pop(n int) (first, rest []Completion[P]) {
	first = q.entries[q.head&uint(len(q.entries)-1):]
	first = first[:min(n, len(first))]
	q.head += uint(n)
	q.free += n
	return first, q.entries[:n-len(first)]
}

// Close ends the operations posted to q. Their entries can still be taken.
func (q *CQ[P]) Close() {
	q.open = nil
	q.hub.abort(q.posted.all(), net.ErrClosed)
	q.closed = true
	q.hub.Engine.Broadcast(&q.arrival)
}
