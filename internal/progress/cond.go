package progress

import (
	"context"

	"github.com/weft/weft/internal/list"
)

// A Cond is a condition variable on an engine's lock. The zero Cond has no waiters.
type Cond struct {
	waiters list.List[Waiter]
}

// Idle reports whether c has no waiter.
func (c *Cond) Idle() bool { return c.waiters.Empty() }

// Await is Wait for the next Signal or Broadcast of c.
func (e *Engine) Await(ctx context.Context, c *Cond) error {
	w := e.newWaiter()
	c.waiters.Push(&w.waiting)
	err := e.Wait(ctx, w)
	c.waiters.Remove(&w.waiting)
	e.spares.Put(w)
	return err
}

func (e *Engine) newWaiter() *Waiter {
	w := e.spares.Get()
	if w == nil {
		w = new(Waiter)
		w.waiting.Value = w
	}
	w.Reset()
	return w
}

// Trim frees the waiters that are kept for reuse, if there are many.
func (e *Engine) Trim() {
	if e.spares.Len() > 64 {
		e.spares = list.Spares[Waiter]{}
	}
}

// Signal wakes the oldest waiter of c, if there is one.
func (e *Engine) Signal(c *Cond) {
	if !c.waiters.Empty() {
		e.wakeOldest(c)
	}
}

// Broadcast wakes every waiter of c.
func (e *Engine) Broadcast(c *Cond) {
	for !c.waiters.Empty() {
		e.wakeOldest(c)
	}
}

func (e *Engine) wakeOldest(c *Cond) {
	w := c.waiters.Front()
	c.waiters.Remove(&w.waiting)
	e.Wake(w)
}
