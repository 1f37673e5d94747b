package msg

import (
	"time"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wait"
)

// Blocking sends on a socket share system calls. A sender that has reason to think that others are about to send leads a batch:
// it lets them run before it flushes. Those that send meanwhile wait for that flush.
type batching struct {
	size      int    // of the open batch; 0 if there is none
	batches   uint64 // how many have ended
	ended     progress.Cond
	contended bool   // a sender has had to wait for the lock
	shared    bool   // the last batch had more than two senders
	received  uint64 // how many messages had come at the last blocking send
	backoff   wait.Backoff
}

const (
	// maxShared is the longest message whose flush is shared. A longer one is sent from where it lies.
	maxShared = 4 << 10
	// A batch is full at a quarter of the runnable goroutines, so that the peer works on one while the next is gathered. With
	// hundreds, an answer is then there by the time that its caller runs again.
	minFullBatch = 32
	// maxBatchTime is how long a leader goes on letting others run.
	maxBatchTime  = 100 * time.Microsecond
	maxBatchSkips = 256
)

// awaitBatch is for a blocking send of so many bytes on a socket. It returns when it is time to flush, if another sender has
// not done that. It unlocks the connection meanwhile.
func (c *Conn[P]) awaitBatch(length int) {
	b, runnable := &c.batching, c.ep.engine.Runnable()
	severalCame := c.stats.MessagesReceived-b.received > 2 // each may be answered by a goroutine of its own
	likely := b.shared || b.contended || severalCame
	b.received, b.contended = c.stats.MessagesReceived, false
	switch {
	case length > maxShared:
	case b.size+1 >= max(minFullBatch, runnable/4):
		c.endBatch()
		c.conn.ServiceNow()
	case b.size > 0:
		c.followBatch()
	case runnable > 1 || likely && b.backoff.Due():
		c.leadBatch()
	}
}

func (c *Conn[P]) leadBatch() {
	b, on := &c.batching, c.conn
	batch, deadline := b.batches, sys.Now()+maxBatchTime
	b.size = 1
	for {
		on.Unlock()
		c.ep.engine.RunOthers(&on.Mutex, deadline)
		if on.Lock(); batch != b.batches {
			return
		}
		// A read costs a tenth of a write, and the goroutines that it wakes may send too.
		if sys.Now() >= deadline || !on.ReceiveForSleepers() {
			c.endBatch()
			return
		}
	}
}

func (c *Conn[P]) followBatch() {
	b, on := &c.batching, c.conn
	batch := b.batches
	b.size++
	on.Unlock()
	c.ep.engine.Reschedule() // this costs less than parking, and is usually long enough
	for on.Lock(); batch == b.batches; {
		c.ep.engine.Park(&on.Mutex, &b.ended)
	}
}

func (c *Conn[P]) endBatch() {
	b := &c.batching
	if b.shared = b.size > 2; b.shared {
		b.backoff.Succeeded()
	} else {
		b.backoff.Failed(maxBatchSkips)
	}
	c.conn.Transmit(0)
	b.size = 0
	b.batches++
	b.ended.Broadcast(&c.conn.Mutex)
}
