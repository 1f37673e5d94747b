package msg

import (
	"sync/atomic"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
)

// maxLockedCopy is the most that is copied under the lock of an endpoint or a queue, unless the buffer may fault.
const maxLockedCopy = 4 << 10

// updates is what the endpoint has queued for one connection. The endpoint's lock guards it.
type updates[P any] struct {
	pending  atomic.Bool           // the connection reads this without the lock
	receives list.List[receive[P]] // whose transfers it is to start, or to stop if they are cancelled
	updated  list.Link[Conn[P]]    // in the endpoint's list
}

// queueUpdate has c run Update and transmit, once the endpoint is unlocked.
func (c *Conn[P]) queueUpdate() {
	if !c.updates.updated.Linked() {
		c.updates.pending.Store(true)
		c.ep.updated.Push(&c.updates.updated)
	}
}

// publish precedes an unlock. It lets connections see without the lock whether anything waits in the matcher.
func (e *Endpoint[P]) publish() {
	if !e.continuing.Empty() {
		e.continueReceives()
	}
	var waiting uint64
	if e.matcher.HasReceives() {
		waiting = receivesWaiting
	}
	if e.wildcards > 0 {
		waiting |= wildcardsWaiting
	}
	if e.matcher.HasMessages() {
		waiting |= messagesWaiting
	}
	if e.closed {
		waiting |= endpointClosed
	}
	if waiting != e.waiting.Load() {
		sys.StoreRelease(&e.waiting, waiting)
	}
}

// unlock is for a caller that holds no connection's lock, and so can have one connection apply its updates at once.
func (e *Endpoint[P]) unlock() {
	e.publish()
	c := e.updated.Front()
	if c == nil {
		e.mu.Unlock()
		return
	}
	e.scheduleUpdated(c)
	e.mu.Unlock()
	c.conn.Lock()
	defer c.conn.Unlock()
	c.conn.Transmit(0)
}

// unlockEndpoint is for a caller that holds c's lock, and transmits before it lets go of that.
func (c *Conn[P]) unlockEndpoint() {
	e := c.ep
	e.publish()
	if !e.updated.Empty() {
		e.scheduleUpdated(c)
		c.conn.MarkBacklog()
	}
	e.mu.UnlockWithin(&c.conn.Mutex)
}

// scheduleUpdated empties the list, and schedules a turn for each connection in it but one.
func (e *Endpoint[P]) scheduleUpdated(except *Conn[P]) {
	for c := e.updated.Front(); c != nil; c = e.updated.Front() {
		e.updated.Remove(&c.updates.updated)
		if c != except {
			c.conn.Schedule()
		}
	}
}

// An endpointLock is an endpoint as a sync.Locker.
type endpointLock[P any] Endpoint[P]

func (l *endpointLock[P]) Lock()   { l.mu.Lock() }
func (l *endpointLock[P]) Unlock() { (*Endpoint[P])(l).unlock() }
