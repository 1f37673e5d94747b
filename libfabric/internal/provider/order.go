//go:build linux

package provider

import (
	"time"

	"github.com/weft/weft/libfabric/internal/fi"
)

// accessOrder keeps the transmits of a link in order although some may have to be tried again.
//
// An operation with a key that the owner can reuse fails if the cached region is an earlier one. Nothing may pass it until that is
// known, except operations on the same region, which then fail too. Keys that the provider has chosen need none of this.
type accessOrder struct {
	pending int     // such operations that Weft has
	remote  *remote // that they are on
	started uint64  // how many ever were
}

func (r *accessOrder) start(o *op) {
	if o.access.remote.reusable {
		r.pending, r.remote = r.pending+1, o.access.remote
		r.started++
		o.access.number = r.started
	}
}

func (r *accessOrder) end(o *op) {
	if o.access.remote.reusable {
		r.pending--
	}
}

// mustWait reports whether o could pass an operation that will be tried again.
func (l *link) mustWait(o *op) bool {
	return l.order.pending > 0 && (o.Kind&fi.Send != 0 || l.keys.remotes[o.access.Key] != l.order.remote)
}

// requeue puts an operation that is tried again before those that were called after it.
func (l *link) requeue(o *op) {
	var prev *op
	for next := l.queue.front; next != nil && next.Kind&fi.Send == 0 && next.access.retried && next.access.number < o.access.number; next = next.next {
		prev = next
	}
	l.queue.insertAfter(prev, o)
}

// blockedLinks is the links with operations that may have to be tried again, and that their queues wait for. The program may not poll for a
// long time, so a timer does.
type blockedLinks struct {
	links map[*link]struct{}
	timer *time.Timer
}

const blockedPollPeriod = time.Millisecond

func (b *blockedLinks) stop() {
	if b.timer != nil {
		b.timer.Stop()
		clear(b.links)
	}
}

func (d *Domain) pollSoon(l *link) {
	b := &d.blocked
	if b.timer == nil {
		b.links, b.timer = map[*link]struct{}{}, time.AfterFunc(blockedPollPeriod, d.pollBlocked)
	} else if len(b.links) == 0 {
		b.timer.Reset(blockedPollPeriod)
	}
	b.links[l] = struct{}{}
}

func (d *Domain) pollBlocked() {
	d.mu.Lock() // the deferred receives can stay so
	defer d.unlock()
	if len(d.blocked.links) == 0 { // it was stopped too late
		return
	}
	d.drain()
	for l := range d.blocked.links {
		if l.order.pending == 0 {
			delete(d.blocked.links, l)
		}
	}
	if len(d.blocked.links) > 0 {
		d.blocked.timer.Reset(blockedPollPeriod)
	}
}
