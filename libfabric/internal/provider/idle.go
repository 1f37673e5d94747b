//go:build linux

package provider

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A libfabric program waits by polling in a loop, and idlePolls recognises such a loop.
//
// Its second and third call each poll for about a microsecond, so that a quick reply is found in Go and not while the call is on its
// way there. The others poll once, since the program may be working in between, or only making sure that nothing is left.
//
// When the loop has lasted, calls yield the processor: with more ranks than processors, the sender may be waiting for it.
type idlePolls struct {
	calls          int           // in a row that have found nothing
	checked        time.Duration // when that was last a multiple of callsPerCheck
	budgetsChecked time.Duration // when the budgets were last checked
	shared         atomic.Bool   // the last yield has let another thread run
}

const (
	spinningCalls = 2
	spinPolls     = 48

	callsPerCheck    = 16
	callsBeforeYield = 8 * callsPerCheck
	tightCall        = 2 * time.Microsecond // on average; a slower loop is doing something else too
	sharedYield      = 3 * time.Microsecond
)

var epoch = time.Now()

// reset follows a call that has given the program something to do.
func (p *idlePolls) reset() { p.calls = 0 }

// expect follows the start of a short receive. The next call is probably the first of a loop that waits for it.
func (p *idlePolls) expect() { p.calls = 1 }

// poll is progress for a call that does not block. It reports whether the caller should yield, once it has released the lock.
func (d *Domain) poll() (yield bool) {
	p, polls := &d.idle, 1
	if p.calls > 0 && p.calls <= spinningCalls && !p.shared.Load() {
		polls = spinPolls
	}
	if d.pollFor(polls) {
		p.reset()
		return false
	}
	p.calls++
	return p.calls%callsPerCheck == 0 && d.checkIdle()
}

// pollFor polls so many times, or until something has completed, which it reports.
func (d *Domain) pollFor(polls int) bool {
	for ; polls > 0 && d.latest.endpoint != nil; polls-- {
		if d.tryLatest() {
			return true
		}
	}
	for range max(polls, 1) {
		if d.progress() > 0 {
			return true
		}
	}
	return false
}

func (d *Domain) checkIdle() (yield bool) {
	p, now := &d.idle, time.Since(epoch)
	tight := p.calls == callsPerCheck || now-p.checked < callsPerCheck*tightCall
	p.checked = now
	if now-p.budgetsChecked > budgetCheckPeriod {
		p.budgetsChecked = now
		d.checkBudgets()
	}
	return tight && (p.calls >= callsBeforeYield || p.shared.Load())
}

// yield holds no lock.
func (p *idlePolls) yield() {
	before := time.Now()
	_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
	p.shared.Store(time.Since(before) > sharedYield)
}
