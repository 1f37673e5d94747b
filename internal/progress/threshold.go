package progress

import (
	"container/heap"
	"context"
)

// A Threshold is a Cond for a number that only grows. Each waiter is woken when that reaches its goal, and no sooner.
// The zero Threshold has no waiters.
type Threshold struct {
	waiters *byGoal // a pointer, since weft.Counter has a Threshold and is comparable
}

// Idle reports whether t has no waiter.
func (t *Threshold) Idle() bool { return t.waiters == nil || len(*t.waiters) == 0 }

// AwaitGoal is Wait for a call of Reach with at least goal.
func (e *Engine) AwaitGoal(ctx context.Context, t *Threshold, goal uint64) error {
	if t.waiters == nil {
		t.waiters = new(byGoal)
	}
	w := e.newWaiter()
	w.goal = goal
	heap.Push(t.waiters, w)
	err := e.Wait(ctx, w)
	if !w.done {
		heap.Remove(t.waiters, w.index)
	}
	e.spares.Put(w)
	return err
}

// Reach wakes the waiters of t whose goal is at most value.
func (e *Engine) Reach(t *Threshold, value uint64) {
	if !t.Idle() {
		e.wakeUpTo(t, value)
	}
}

// wakeUpTo is apart from Reach so that the compiler inlines the check.
func (e *Engine) wakeUpTo(t *Threshold, value uint64) {
	for !t.Idle() && (*t.waiters)[0].goal <= value {
		w := (*t.waiters)[0]
		heap.Pop(t.waiters)
		e.Wake(w)
	}
}

// byGoal is a heap.Interface.
type byGoal []*Waiter

func (h *byGoal) Len() int           { return len(*h) }
func (h *byGoal) Less(i, j int) bool { return (*h)[i].goal < (*h)[j].goal }

func (h *byGoal) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (h *byGoal) Push(x any) {
	w := x.(*Waiter)
	w.index, *h = len(*h), append(*h, w)
}

func (h *byGoal) Pop() any {
	last := len(*h) - 1
	(*h)[last], *h = nil, (*h)[:last]
	return nil
}
