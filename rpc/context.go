package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
)

var epoch = time.Now()

// now reads only the monotonic clock. It is never 0.
func now() time.Duration { return time.Since(epoch) + 1 }

// A callContext is a handler's context. One from package context would take five allocations and a timer for each call, and
// most handlers never wait. This one makes its channel and sets its timer when Done is first called.
type callContext struct {
	request  *Request      // only while the call has not ended, since it is reused
	from     *weft.Peer    // immutable
	deadline time.Duration // immutable: by now, or 0 for none
	state    atomic.Uint32

	mu       sync.Mutex
	wall     time.Time // the deadline, once somebody has asked
	done     chan struct{}
	children map[*func()]struct{}
}

// The bits of callContext.state.
const (
	cancelled = 1 << iota
	expired
	awaited // done exists, so the context ends only under mu

	ended = cancelled | expired
)

// From returns the peer that has made the call, given a handler's context or one derived from it. Otherwise it returns nil.
func From(ctx context.Context) *weft.Peer {
	from, _ := ctx.Value(fromKey{}).(*weft.Peer)
	return from
}

type fromKey struct{}

func (c *callContext) Value(key any) any {
	if key == (fromKey{}) {
		return c.from
	}
	return nil
}

func (c *callContext) Deadline() (time.Time, bool) {
	if c.deadline == 0 {
		return time.Time{}, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.wall.IsZero() { // the wall clock may have been set since the epoch
		t := time.Now()
		c.wall = t.Add(c.deadline - t.Sub(epoch) - 1)
	}
	return c.wall, true
}

func (c *callContext) Err() error {
	state := c.state.Load()
	if state == 0 && c.deadline != 0 && now() >= c.deadline {
		c.end(expired)
		state = c.state.Load()
	}
	if state&ended == 0 {
		return nil
	}
	if state&awaited != 0 {
		<-c.done // it is about to be closed
	}
	if state&expired != 0 {
		return context.DeadlineExceeded
	}
	return context.Canceled
}

func (c *callContext) Done() <-chan struct{} {
	if state := c.state.Load(); state&awaited != 0 {
		if state&ended != 0 {
			<-c.done // it is about to be closed, and Err may have told of the end already
		}
		return c.done
	}
	_ = c.Err() // notices a deadline that has passed
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done != nil {
		return c.done
	}
	c.done = make(chan struct{})
	if c.state.Or(awaited)&ended != 0 {
		close(c.done)
	} else if c.deadline != 0 {
		c.request.expiry.start(c)
	}
	return c.done
}

// AfterFunc saves package context a goroutine for each context that is derived from c.
func (c *callContext) AfterFunc(f func()) (stop func() bool) {
	c.Done()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state.Load()&ended != 0 {
		go f()
		return func() bool { return false }
	}
	if c.children == nil {
		c.children = map[*func()]struct{}{}
	}
	c.children[&f] = struct{}{}
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		_, waiting := c.children[&f]
		delete(c.children, &f)
		return waiting
	}
}

// end does nothing if the context has ended already.
func (c *callContext) end(how uint32) {
	if c.state.CompareAndSwap(0, how) {
		return
	}
	c.mu.Lock()
	if !c.state.CompareAndSwap(awaited, awaited|how) {
		c.mu.Unlock()
		return
	}
	if c.deadline != 0 {
		c.request.expiry.stop()
	}
	close(c.done)
	children := c.children
	c.children = nil
	c.mu.Unlock()
	for f := range children {
		(*f)()
	}
}

// An expiry is a timer that serves one callContext after another.
type expiry struct {
	timer *time.Timer
	of    atomic.Pointer[callContext]
}

func (e *expiry) start(c *callContext) {
	e.of.Store(c)
	if e.timer == nil {
		e.timer = time.AfterFunc(c.deadline-now(), e.fire)
	} else {
		e.timer.Reset(c.deadline - now())
	}
}

func (e *expiry) stop() {
	e.timer.Stop()
	e.of.Store(nil)
}

// fire may come late, for an earlier context.
func (e *expiry) fire() {
	if c := e.of.Load(); c != nil && now() >= c.deadline {
		c.end(expired)
	}
}
