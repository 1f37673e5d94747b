package notify

import (
	"context"
	"math/bits"
	"net"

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
	// Of an operation that has parts.
	Offset int
	More   bool
}

// A CQ is a completion queue. It cannot overflow, since every post reserves its entry.
type CQ[P any] struct {
	Member
	free    int // the entries that are neither ready nor reserved
	closed  bool
	entries []Completion[P] // a ring, of a power of two
	head    int
	ready   wait.Hint[int] // it changes under the lock, and a poll set reads it without
	arrival progress.Cond
	posted  posted[P]
	paused  list.Queue[post[P]] // until an entry is free
	depth   int                 // the entries that it has so far
	limit   int                 // that it may grow to
	poller  progress.Poller
}

// firstDepth is how many entries a deep queue starts with. Going round a ring of its whole depth would push the program's data out
// of the cache.
const firstDepth = 4096

// Init makes q a queue of depth entries.
func (q *CQ[P]) Init(e *progress.Engine, depth int) {
	q.init(e, q)
	q.poller.Init(e)
	q.limit = depth
	q.grow()
}

// hasFree reports whether an entry is free, once the queue has grown if need be. The fast paths look only at free.
func (q *CQ[P]) hasFree() bool {
	if q.free == 0 && q.depth < q.limit {
		q.grow()
	}
	return q.free > 0
}

func (q *CQ[P]) grow() {
	depth := min(max(2*q.depth, firstDepth), q.limit)
	entries := make([]Completion[P], 1<<bits.Len(uint(depth-1)))
	if ready := q.ready.Load(); ready > 0 {
		first, rest := q.span(0, ready)
		copy(entries[copy(entries, first):], rest)
	}
	q.entries, q.head, q.free, q.depth = entries, 0, q.free+depth-q.depth, depth
}

// Readiness implements ready.Source.
func (q *CQ[P]) Readiness() ready.State {
	if q.ready.Load() == 0 {
		return ready.Idle
	}
	return ready.Again
}

// Admits reports whether q, which is locked, has room for an operation of an engine's.
func (q *CQ[P]) Admits(e *progress.Engine) bool { return q.engine == e && q.free > 0 && !q.closed }

// ReserveAndUnlock follows Admits.
func (q *CQ[P]) ReserveAndUnlock() {
	q.free--
	q.mu.Unlock()
}

// span returns the n entries that have so many before them, in two parts if the ring ends among them.
func (q *CQ[P]) span(before, n int) (first, rest []Completion[P]) {
	first = q.entries[(q.head+before)&(len(q.entries)-1):]
	first = first[:min(n, len(first))]
	return first, q.entries[:n-len(first)]
}

// push makes a reserved entry ready.
func (q *CQ[P]) push() *Completion[P] {
	return &q.entries[(q.head+q.ready.Add(1)-1)&(len(q.entries)-1)]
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
	q.mu.Lock()
	for q.ready.Load() == 0 {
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
func (q *CQ[P]) finished() bool { return q.closed && q.free == q.depth }

// Take removes the n oldest entries, which are valid until Unlock. The caller clears them.
func (q *CQ[P]) Take(n int) (first, rest []Completion[P]) {
	first, rest = q.span(0, n)
	q.head, q.free = (q.head+n)&(len(q.entries)-1), q.free+n
	if q.ready.Add(-n) > 0 {
		q.arrival.Signal(&q.mu)
	} else if q.finished() {
		q.arrival.Broadcast(&q.mu)
	}
	return first, rest
}

// Unlock follows Take.
func (q *CQ[P]) Unlock() {
	paused := q.paused.Len() > 0
	q.mu.Unlock()
	q.engine.MarkCallerActive()
	if paused {
		q.resume()
	}
}

// Close ends the operations posted to q. Their entries can still be taken.
func (q *CQ[P]) Close() {
	q.mu.Lock()
	q.closed = true
	posts := q.posted.posts()
	q.arrival.Broadcast(&q.mu)
	q.mu.Unlock()
	abort(posts, net.ErrClosed)
}
