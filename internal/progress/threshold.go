package progress

import (
	"container/heap"
	"context"

	"github.com/weft/weft/internal/list"
)

// A Threshold is a Cond for a number that only grows. Each waiter is woken when that reaches its goal, and no sooner.
// The zero Threshold has no waiters.
type Threshold struct {
	waiters *byGoal // a pointer, since weft.Counter has a Threshold and is comparable
}

type goalWaiter struct {
	reached Cond
	goal    uint64
	index   int // in the heap, or -1
}

// Idle reports whether t has no waiter.
func (t *Threshold) Idle() bool { return t.waiters == nil || t.waiters.Len() == 0 }

// WaitForGoal is Wait for a call of Reach with at least goal.
func (p *Poller) WaitForGoal(ctx context.Context, m *Mutex, t *Threshold, goal uint64) (err error) {
	if t.waiters == nil {
		t.waiters = new(byGoal)
	}
	w := t.waiters.spares.Get()
	if w == nil {
		w = new(goalWaiter)
	}
	w.goal = goal
	heap.Push(t.waiters, w)
	if err = p.Wait(ctx, m, &w.reached); w.index >= 0 {
		heap.Remove(t.waiters, w.index)
	} else {
		err = nil
	}
	t.waiters.spares.Put(w)
	return err
}

// Reach wakes the waiters of t whose goal is at most value.
func (t *Threshold) Reach(m *Mutex, value uint64) {
	if !t.Idle() {
		t.wakeUpTo(m, value)
	}
}

// wakeUpTo is apart from Reach so that the compiler inlines the check.
func (t *Threshold) wakeUpTo(m *Mutex, value uint64) {
	for !t.Idle() && t.waiters.heap[0].goal <= value {
		t.waiters.heap[0].reached.Signal(m)
		heap.Pop(t.waiters)
	}
}

// byGoal is a heap.Interface.
type byGoal struct {
	heap   []*goalWaiter
	spares list.Spares[goalWaiter]
}

func (h *byGoal) Len() int           { return len(h.heap) }
func (h *byGoal) Less(i, j int) bool { return h.heap[i].goal < h.heap[j].goal }

func (h *byGoal) Swap(i, j int) {
	s := h.heap
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *byGoal) Push(x any) {
	w := x.(*goalWaiter)
	w.index, h.heap = len(h.heap), append(h.heap, w)
}

func (h *byGoal) Pop() any {
	last := len(h.heap) - 1
	h.heap[last].index = -1
	h.heap[last], h.heap = nil, h.heap[:last]
	return nil
}
