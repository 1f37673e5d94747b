package msg

import "github.com/weft/weft/internal/wait"

// Blocking sends on a socket share system calls. A sender that has reason to think that others are about to send lets them
// run before it flushes. The first of them to come back flushes for all, and the others find their sends complete.
type batching struct {
	yielding  int    // senders that are letting others run
	contended bool   // a sender has had to wait for the lock
	shared    bool   // the last sender to let others run was followed by one
	received  uint64 // how many messages had come at the last blocking send
	backoff   wait.Backoff
}

const (
	// maxShared is the longest message whose flush is shared. A longer one is sent from where it lies.
	maxShared     = 4 << 10
	maxBatchSkips = 256
)

// sharesFlush reports whether a blocking send should let others run before it flushes.
func (c *Conn[P]) sharesFlush(length int) bool {
	b := &c.batching
	severalCame := c.stats.MessagesReceived-b.received > 1 // each may be answered by a goroutine of its own
	likely := b.shared || b.contended || severalCame || c.ep.engine.OthersRunnable()
	b.received, b.contended = c.stats.MessagesReceived, false
	return length <= maxShared && (b.yielding > 0 || likely && b.backoff.Due())
}

// letOthersSend unlocks the connection meanwhile.
func (c *Conn[P]) letOthersSend() {
	b, on := &c.batching, c.conn
	sends, first := on.Sends(), b.yielding == 0
	b.yielding++
	on.MarkBacklog()
	on.Unlock()
	c.ep.engine.Reschedule()
	on.Lock()
	if b.yielding--; !first {
		return
	}
	if b.shared = on.Sends() != sends; b.shared {
		b.backoff.Succeeded()
	} else {
		b.backoff.Failed(maxBatchSkips)
	}
}
