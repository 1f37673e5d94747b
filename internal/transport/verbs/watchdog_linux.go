//go:build amd64 || arm64

package verbs

import (
	"errors"
	"time"
)

// A watchdog fails a pair whose device keeps somebody waiting who has given up. A peer can do that for ever, by having no
// receive buffer.
type watchdog struct {
	timer *time.Timer
	// due is the work request that must have ended when the timer goes off, or 0. next is the one for the time after that.
	due, next uint64
}

// patience is long enough for a lost packet to be sent again, which a device may do after four times its timeout.
func (p *pair) patience() time.Duration {
	return max(3*time.Second, 5*ackUnit<<ackTimeout(p.timeout))
}

// watch starts the timer for the next work request, unless it runs for an earlier one.
func (p *pair) watch() {
	w := &p.watchdog
	if w.due > p.work.retired || w.next <= p.work.retired || p.cause != nil {
		return
	}
	w.stop()
	w.due = w.next
	due := w.due
	w.timer = time.AfterFunc(p.patience(), func() { p.checkProgress(due) })
}

var errStuck = errors.New("the RDMA device has not finished an operation that was cancelled")

func (p *pair) checkProgress(due uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause != nil || due != p.watchdog.due {
		return
	}
	p.group.drain()
	p.collect()
	if p.work.retired < due {
		p.fail(p.device.explain(errStuck, p.at.Number))
	} else {
		p.watch()
	}
}

func (w *watchdog) stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
