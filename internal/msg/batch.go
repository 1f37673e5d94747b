package msg

import (
	"time"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wait"
)

// Blocking sends on a socket share system calls. A sender that has reason to think that others are about to send leads a batch:
// it lets them run before it flushes. Those that send meanwhile park until it has.
type batching struct {
	open      bool   // a leader is letting others run
	batches   uint64 // how many have ended
	ended     progress.Cond
	contended bool   // a sender has had to wait for the lock
	shared    bool   // the last leader had followers
	received  uint64 // how many messages had come at the last blocking send
	backoff   wait.Backoff
}

const (
	// maxShared is the longest message whose flush is shared. A longer one is sent from where it lies.
	maxShared = 4 << 10
	// maxBatchTime is how long a leader goes on letting others run.
	maxBatchTime  = 100 * time.Microsecond
	maxBatchSkips = 256
)

// awaitBatch is for a blocking send of so many bytes on a socket. It returns when it is time to flush, if the leader has not
// done that. It unlocks the connection meanwhile.
func (c *Conn[P]) awaitBatch(length int) {
	b := &c.batching
	severalCame := c.stats.MessagesReceived-b.received > 1 // each may be answered by a goroutine of its own
	likely := b.shared || b.contended || severalCame
	b.received, b.contended = c.stats.MessagesReceived, false
	switch {
	case length > maxShared:
	case b.open:
		for batch := b.batches; batch == b.batches; {
			c.ep.engine.Park(&c.conn.Mutex, &b.ended)
		}
	case c.ep.engine.OthersRunnable() || likely && b.backoff.Due():
		c.leadBatch()
	}
}

func (c *Conn[P]) leadBatch() {
	b, on, engine := &c.batching, c.conn, c.ep.engine
	before := on.Sends()
	b.open = true
	for start, more := sys.Now(), true; more && sys.Now()-start < maxBatchTime; {
		on.Unlock()
		engine.RunOthers(&on.Mutex, start+maxBatchTime)
		on.Lock()
		more = on.ReceiveForSleepers() // a read costs a tenth of a write, and the goroutines that it wakes may send too
	}
	if b.shared = on.Sends() != before; b.shared {
		b.backoff.Succeeded()
	} else {
		b.backoff.Failed(maxBatchSkips)
	}
	on.Transmit(0)
	b.open = false
	b.batches++
	b.ended.Broadcast(&on.Mutex)
}
