package progress

import (
	"context"
	"net"
	"sync/atomic"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
)

// A Cond is a condition variable whose waiters poll the links. Its methods need the Mutex that guards the condition. As with
// a sync.Cond, a wait can end although the condition does not hold. The zero Cond has no waiters.
type Cond struct {
	signals  atomic.Uint64 // a waiter that is awake watches this, and is in no list
	sleepers list.List[sleeper]
	spare    *sleeper
}

// A sleeper is a goroutine that is parked on a Cond.
type sleeper struct {
	engine *Engine
	wake   chan struct{}
	place  list.Link[sleeper]
	next   *sleeper // among those that a Mutex is to wake, or a Cond's spares
}

// Signal ends the waits of the goroutines that are awake, and of the one that has been parked longest.
func (c *Cond) Signal(m *Mutex) {
	if !c.SignalAwake() {
		c.wakeOldest(m)
	}
}

// SignalAwake ends the waits of the goroutines that are awake, and reports whether there are no others.
func (c *Cond) SignalAwake() (all bool) {
	sys.StoreRelease(&c.signals, c.signals.Load()+1)
	return c.sleepers.Empty()
}

// Broadcast ends every wait.
func (c *Cond) Broadcast(m *Mutex) {
	c.SignalAwake()
	for !c.sleepers.Empty() {
		c.wakeOldest(m)
	}
}

func (c *Cond) wakeOldest(m *Mutex) {
	s := c.sleepers.Front()
	c.sleepers.Remove(&s.place)
	m.wakeLater(s, s)
}

// sleep parks the goroutine until a signal, or until ctx ends or stop is closed. It unlocks m meanwhile.
func (c *Cond) sleep(ctx context.Context, m *Mutex, e *Engine, stop <-chan struct{}) error {
	s := c.spare
	if s == nil {
		s = &sleeper{engine: e, wake: make(chan struct{}, 1)}
		s.place.Value = s
	}
	c.spare, s.next = s.next, nil
	c.sleepers.Push(&s.place)
	e.sleepers.Add(1)
	e.sleepIsFresh.Store(2)
	m.Unlock()
	e.leave()
	err := s.park(ctx, stop)
	m.Lock()
	if err != nil && !s.place.Linked() { // it was signalled too, by a goroutine that may need m before it sends
		m.Unlock()
		<-s.wake
		m.Lock()
		err = nil
	}
	e.sleepers.Add(-1)
	if err == nil {
		e.runnable.Add(-1)
		e.woken.Add(-1)
	}
	c.sleepers.Remove(&s.place)
	c.spare, s.next = s, c.spare
	return err
}

// park leaves out the channels that are nil, since each case of a select costs about as much as the rest of it.
func (s *sleeper) park(ctx context.Context, stop <-chan struct{}) error {
	switch cancel := ctx.Done(); {
	case stop != nil:
		select {
		case <-s.wake:
			return nil
		case <-cancel:
		case <-stop:
			return net.ErrClosed
		}
	case cancel != nil:
		select {
		case <-s.wake:
			return nil
		case <-cancel:
		}
	default:
		<-s.wake
		return nil
	}
	return ctx.Err()
}
