package queue

import (
	"math/bits"
	"sync"

	"github.com/weft/weft/internal/queue/codec"
)

// NotEmpty returns a channel that is closed as soon as [Queue.TryGet] would not give [ErrEmpty], which may be at once: the
// queue has an item, or is over, or the handle has ended. So no event can be missed, but another consumer may be faster.
// It also comes early for a handle that holds items of a closed queue, whose next get lets the other consumers end. Call
// it again for each wait.
func (q *Queue) NotEmpty() <-chan struct{} { return q.events.watch(q, event{op: codec.OpAwaitItem}) }

// NotFull is as [Queue.NotEmpty], for [Queue.TryPut] of e and [ErrFull]. It keeps nothing of e but its size.
func (q *Queue) NotFull(e Entry) <-chan struct{} {
	return q.events.watch(q, event{codec.OpAwaitRoom, e.size(), e.needsBuffer()})
}

// maxExactEvents keeps the waits for room of ever new sizes from using up the client's calls. Beyond it they are for the
// power of two below, which may come early and is never missed.
const maxExactEvents = 64

type event struct {
	op          codec.Op
	size        int
	needsBuffer bool
}

// events is those that a handle waits for, each by a call that is parked at the host.
type events struct {
	mu      sync.Mutex
	awaited map[event]chan struct{}
}

func (s *events) watch(q *Queue, e event) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.awaited) >= maxExactEvents && e.size > 0 {
		e.size = 1 << (bits.Len(uint(e.size)) - 1)
	}
	if happened := s.awaited[e]; happened != nil {
		return happened
	}
	if s.awaited == nil {
		s.awaited = map[event]chan struct{}{}
	}
	happened := make(chan struct{})
	s.awaited[e] = happened
	q.client.spawn(func() {
		q.await(e)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.awaited, e)
		close(happened)
	})
	return happened
}

// await returns after an error too, which the get or put that follows will meet as well.
func (q *Queue) await(e event) {
	if e.op == codec.OpAwaitRoom && q.posts.await(q.life) != nil {
		return
	}
	var arguments codec.Encoder
	arguments.Uint64(codec.Flagged(e.needsBuffer, e.size))
	_ = q.command(q.life, e.op, arguments)
}
