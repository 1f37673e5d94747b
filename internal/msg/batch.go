package msg

import (
	"sync/atomic"
	"time"

	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wait"
)

// Blocking sends on a socket share system calls. A sender that has reason to think that others are about to send leads a batch:
// it lets them run before it flushes. Those that send meanwhile wait for that flush.
type batching struct {
	size    int    // of the open batch; 0 if there is none
	current uint64 // its number, or that of the next
	ended   progress.Cond

	// The batches numbered below flushed are sent, and their messages are counted. A follower reads it without the lock, which
	// the next flush may be holding.
	flushed   atomic.Uint64
	uncounted Stats // the messages of later ones

	contended bool   // a sender has had to wait for the lock
	shared    bool   // the last batch had more than two senders
	received  uint64 // how many messages had come at the last blocking send
	backoff   wait.Backoff
}

const (
	// A batch is full at a quarter of the runnable goroutines, so that the peer works on one while the next is gathered. With
	// hundreds, an answer is then there by the time that its caller runs again.
	minFullBatch = 32
	// maxBatchTime is how long a leader goes on letting others run.
	maxBatchTime  = 100 * time.Microsecond
	maxBatchSkips = 256
)

// sendInBatch is for a blocking send of so many bytes that are written to a socket. If it reports true, the send is complete and
// the connection unlocked. If not, it is for the caller to flush. The connection is unlocked meanwhile.
func (c *Conn[P]) sendInBatch(length int) (sent bool) {
	b := &c.batching
	if b.size == 0 && !c.expectsSenders() {
		return false
	}
	batch := b.current
	b.uncounted.countSent(length)
	b.size++
	switch {
	case b.size == 1:
		c.leadBatch()
	case b.size >= max(minFullBatch, c.ep.engine.Runnable()/4):
		c.endBatch()
		c.conn.ServiceNow()
	case c.followBatch():
		return true
	}
	if b.flushed.Load() > batch {
		c.conn.Unlock()
		return true
	}
	b.uncounted.MessagesSent--
	b.uncounted.BytesSent -= uint64(length)
	return false
}

// expectsSenders reports whether other goroutines are likely to send if they get to run. For just one, waking a thread would
// cost more than the system call that it saves.
func (c *Conn[P]) expectsSenders() bool {
	b := &c.batching
	severalCame := c.stats.MessagesReceived-b.received > 2 // each may be answered by a goroutine of its own
	likely := b.shared || b.contended || severalCame
	b.received, b.contended = c.stats.MessagesReceived, false
	return c.ep.engine.Runnable() > 1 || likely && b.backoff.Due()
}

func (c *Conn[P]) leadBatch() {
	b, on := &c.batching, c.conn
	for batch, deadline := b.current, sys.Now()+maxBatchTime; batch == b.current; {
		on.Unlock()
		c.ep.engine.RunOthers(&on.Mutex, deadline)
		on.Lock()
		// A read costs a tenth of a write, and the goroutines that it wakes may send too.
		if batch == b.current && (sys.Now() >= deadline || !on.ReceiveForSleepers()) {
			c.endBatch()
		}
	}
}

// followBatch waits for the end of the open batch. It reports true if it has found that sent without taking the lock again.
func (c *Conn[P]) followBatch() (sentAndUnlocked bool) {
	b, on, batch := &c.batching, c.conn, c.batching.current
	on.Unlock()
	c.ep.engine.Reschedule() // this costs less than parking, and is usually long enough
	if b.flushed.Load() > batch {
		return true
	}
	on.Lock()
	for batch == b.current {
		c.ep.engine.Park(&on.Mutex, &b.ended)
	}
	return false
}

func (c *Conn[P]) endBatch() {
	b := &c.batching
	b.shared = b.size > 2
	if b.shared {
		b.backoff.Succeeded()
	} else {
		b.backoff.Failed(maxBatchSkips)
	}
	b.size, b.received = 0, c.stats.MessagesReceived
	b.current++
	if c.conn.Sent(c.lastEager) {
		c.stats.add(b.uncounted)
		b.uncounted = Stats{}
		b.flushed.Store(b.current)
	}
	b.ended.Broadcast(&c.conn.Mutex)
}
