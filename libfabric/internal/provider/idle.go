//go:build linux

package provider

import (
	"time"

	"golang.org/x/sys/unix"
)

// A libfabric program waits by polling in a loop, and idlePolls recognises such a loop. Each of its calls then polls several times, so that
// a message is more often found in Go than while the call is on its way there. When the loop has lasted, calls yield the processor: with
// more ranks than processors, the sender may be waiting for it.
type idlePolls struct {
	count   int           // calls in a row that have found nothing
	checked time.Duration // when the count was last a multiple of callsPerCheck
	tight   bool          // the calls since the check before that came in quick succession
	audited time.Duration // when the budgets were last checked
}

const (
	pollsPerCall  = 16
	callsPerCheck = 16
	tightCall     = 2 * time.Microsecond
)

var start = time.Now()

// reset follows a call that has given the program something to do.
func (p *idlePolls) reset() { p.count, p.tight = 0, false }

// poll is progress for a call that does not block. It reports whether the caller should yield, once it has released the lock.
func (d *Domain) poll() (yield bool) {
	p := &d.idle
	polls := 1
	if p.count > 0 {
		polls = pollsPerCall
	}
	for range polls {
		if d.progress() > 0 {
			p.reset()
			return false
		}
	}
	p.count++
	if p.count%callsPerCheck != 0 {
		return false
	}
	now := time.Since(start)
	p.tight, p.checked = now-p.checked < callsPerCheck*tightCall, now
	if now-p.audited > budgetCheckPeriod {
		p.audited = now
		d.checkBudgets()
	}
	return p.tight
}

func yieldProcessor() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }
