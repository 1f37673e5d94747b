package queue

import (
	"context"
	"sync/atomic"
)

// cleanups is what a client still has to give back for calls that have returned without waiting for a slow host. A get
// must not overtake that: it would pass over an item, or come to an end that is none. Nor must a Close, at which the host
// counts the delivery of every item that is held.
type cleanups struct {
	latest atomic.Pointer[cleanup] // nil if all are done
}

// A cleanup is finished when it and all earlier ones are done, so a call has only the latest to wait for.
type cleanup struct{ finished chan struct{} }

// addCleanup has gets wait until done is closed.
func (c *conn) addCleanup(done <-chan struct{}) {
	added := &cleanup{make(chan struct{})}
	earlier := c.cleanups.latest.Swap(added)
	c.client.spawn(func() {
		<-done
		if earlier != nil {
			<-earlier.finished
		}
		c.cleanups.latest.CompareAndSwap(added, nil)
		close(added.finished)
	})
}

// A lifetime is a client or a handle.
type lifetime interface {
	Done() <-chan struct{}
	Err() error
}

// await waits for those that there are now, unless the life of the handle or the client ends first.
func (s *cleanups) await(ctx context.Context, life lifetime) error {
	latest := s.latest.Load()
	if latest == nil {
		return nil
	}
	select {
	case <-latest.finished:
		return nil
	case <-life.Done():
		return life.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
