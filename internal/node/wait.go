package node

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wait"
)

// pollsPerSpin lasts about half a microsecond.
const pollsPerSpin = 24

// await waits until word holds step. It reports false if it was interrupted first.
func (n *Node) await(word *atomic.Uint64, step uint64) bool {
	if shared, _ := n.sharers(step); shared && n.policy.MaxSpin >= 0 {
		return n.pollOnSharedCPU(word, step) || n.park(word, step)
	}
	var state wait.State
	for word.Load() != step {
		switch n.policy.Next(&state) {
		case wait.Spin:
			spin(word, step)
		case wait.Reschedule:
			runtime.Gosched()
		case wait.Yield:
			n.policy.Yielder.Yield()
			n.processors.note(n.rank)
		case wait.Park:
			state.End()
			return n.park(word, step)
		}
		if state.Slow() && n.interrupted() {
			state.End()
			return word.Load() == step
		}
	}
	n.policy.Found(&state)
	return true
}

func spin(word *atomic.Uint64, step uint64) {
	for i := 0; i < pollsPerSpin && word.Load() != step; i++ {
		sys.Pause()
	}
}

// park is await without polling.
func (n *Node) park(word *atomic.Uint64, step uint64) bool {
	defer n.processors.note(n.rank)
	n.sleep.interruptWith(n.ctx)
	if wait.GoroutinesRunnable() { // they would wait until the runtime notices that this thread is in a system call
		runtime.Gosched()
	}
	for {
		announced := n.sleep.announce(step)
		if interrupted := n.interrupted(); word.Load() == step {
			return true
		} else if interrupted {
			return false
		}
		sys.FutexWait(&n.sleep.words[step%2], announced)
	}
}

// A sleep is a rank's use of the futexes on which all ranks of the host sleep. Steps use the two in turn, so that a rank which is
// late in completing one step does not wake those that wait for the next. A word is odd while any rank may be asleep on it, and
// waking them raises it.
//
// A rank makes the word odd, and then looks once more at what it waits for. Every rank looks at the word when it has completed a
// step, with a fence after its publishing. So either the sleeper sees the last rank arrive, or that one sees the sleeper.
type sleep struct {
	words *[2]atomic.Uint32
	fence atomic.Uint32

	watched <-chan struct{} // of the context whose end interrupts
	unwatch func() bool

	mu     sync.Mutex // keeps other goroutines off the words once their memory may be unmapped
	closed bool
}

func (s *sleep) announce(step uint64) uint32 { return s.words[step%2].Or(1) | 1 }

func (s *sleep) wakeAfter(step uint64) {
	sys.Fence(&s.fence)
	word := &s.words[step%2]
	for seen := word.Load(); seen%2 == 1; seen = word.Load() {
		if word.CompareAndSwap(seen, seen+1) {
			sys.FutexWakeAll(word)
			return
		}
	}
}

// interrupt wakes this rank, from another goroutine. It does not leave that to a rank that has just raised the word, since
// that one may die before its system call.
func (s *sleep) interrupt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := 0; i < 2 && !s.closed; i++ {
		s.words[i].Add(2)
		sys.FutexWakeAll(&s.words[i])
	}
}

// interruptWith has the end of ctx interrupt. That allocates, so it stays in force for later sleeps with the same context.
func (s *sleep) interruptWith(ctx context.Context) {
	if done := ctx.Done(); done != nil && done != s.watched {
		s.stopWatching()
		s.watched, s.unwatch = done, context.AfterFunc(ctx, s.interrupt)
	}
}

func (s *sleep) stopWatching() {
	if s.unwatch != nil {
		s.unwatch()
	}
}

func (s *sleep) close() {
	s.stopWatching()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
