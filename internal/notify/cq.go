package notify

import (
	"context"
	"math/bits"
	"net"
	"sync/atomic"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/ready"
	"github.com/weft/weft/internal/wait"
)

// A Completion is the end of one posted operation.
type Completion[P any] struct {
	ID uint64
	Message[P]
	Err error
}

// A CQ is a completion queue. It cannot overflow, since every post reserves its entry.
type CQ[P any] struct {
	Member
	free    atomic.Uint32   // the entries that are neither ready nor reserved, and closedBit
	entries []Completion[P] // a ring, of a power of two
	head    int
	ready   wait.Hint[int] // it changes under the lock, and a poll set reads it without
	arrival progress.Cond
	posted  list.Table[Op[P]] // by ID
	depth   uint32
	poller  progress.Poller
}

const closedBit = 1 << 31

// Init makes q a queue of depth entries.
func (q *CQ[P]) Init(e *progress.Engine, depth int) {
	q.init(e, q)
	q.poller.Init(e)
	q.depth, q.entries = uint32(depth), make([]Completion[P], 1<<bits.Len(uint(depth-1)))
	q.free.Store(q.depth)
}

// Readiness implements ready.Source.
func (q *CQ[P]) Readiness() ready.State {
	if q.ready.Load() == 0 {
		return ready.Idle
	}
	return ready.Again
}

func (q *CQ[P]) push(id uint64, from P, tag uint64, length int, err error) {
	entry := &q.entries[(q.head+q.ready.Add(1)-1)&(len(q.entries)-1)]
	entry.ID, entry.From, entry.Tag, entry.Len, entry.Err = id, from, tag, length, err
	if q.arrival.Signal(&q.mu); q.set != nil {
		q.mark()
	}
}

// Poll polls the links once, unless n entries are ready. It returns how many of n are then, with the lock held for Take.
func (q *CQ[P]) Poll(n int) int {
	if q.ready.Load() < n {
		q.poller.Poll()
	}
	q.mu.Lock()
	return min(n, q.ready.Load())
}

// Wait is Poll that waits for at least one entry. It returns with the lock held, even after an error.
func (q *CQ[P]) Wait(ctx context.Context, n int) (int, error) {
	for q.mu.Lock(); q.ready.Load() == 0; {
		if q.finished() {
			return 0, net.ErrClosed
		}
		if err := q.poller.Wait(ctx, &q.mu, &q.arrival); err != nil {
			return 0, err
		}
	}
	return min(n, q.ready.Load()), nil
}

// finished reports whether q is closed, and has had its last completion taken.
func (q *CQ[P]) finished() bool { return q.free.Load() == closedBit|q.depth }

// Take removes the n oldest entries, which are valid until Unlock.
func (q *CQ[P]) Take(n int) (first, rest []Completion[P]) {
	first = q.entries[q.head:]
	first = first[:min(n, len(first))]
	if n > 0 {
		q.head = (q.head + n) & (len(q.entries) - 1)
		q.free.Add(uint32(n))
	}
	if q.ready.Add(-n) > 0 {
		q.arrival.Signal(&q.mu)
	} else if q.finished() {
		q.arrival.Broadcast(&q.mu)
	}
	return first, q.entries[:n-len(first)]
}

// Unlock follows Take.
func (q *CQ[P]) Unlock() {
	q.mu.Unlock()
	q.engine.MarkCallerActive()
}

// Close ends the operations posted to q. Their entries can still be taken.
func (q *CQ[P]) Close() {
	q.mu.Lock()
	q.free.Or(closedBit)
	posts := postsIn(q.posted.All(), nil)
	q.arrival.Broadcast(&q.mu)
	q.mu.Unlock()
	abort(posts, net.ErrClosed)
}
