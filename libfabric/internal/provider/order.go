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
}

func (r *accessOrder) start(o *op) {
	if o.access.remote.reusable {
		r.pending, r.remote = r.pending+1, o.access.remote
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

// requeue puts an operation that is tried again before those that were called after it. It searches from the front, where such operations are.
func (l *link) requeue(o *op) {
	var prev *op
	for next := l.queue.front; next != nil && next.serial < o.serial; next = next.next {
		prev = next
	}
	l.queue.insertAfter(prev, o)
}

// A retryPoller has the links with operations that may have to be tried again, and that their queues wait for. The program may not poll for a
// long time, so a timer does.
type retryPoller struct {
	links map[*link]struct{}
	timer *time.Timer
}

const retryPollPeriod = time.Millisecond

func (b *retryPoller) stop() {
	if b.timer != nil {
		b.timer.Stop()
		clear(b.links)
	}
}

func (d *Domain) pollSoon(l *link) {
	b := &d.retries
	if b.timer == nil {
		b.links, b.timer = map[*link]struct{}{}, time.AfterFunc(retryPollPeriod, d.pollForRetries)
	} else if len(b.links) == 0 {
		b.timer.Reset(retryPollPeriod)
	}
	b.links[l] = struct{}{}
}

func (d *Domain) pollForRetries() {
	d.mu.Lock() // the deferred receives can stay so
	defer d.unlock()
	if len(d.retries.links) == 0 { // it was stopped too late
		return
	}
	d.drain()
	for l := range d.retries.links {
		if l.order.pending == 0 {
			delete(d.retries.links, l)
		}
	}
	if len(d.retries.links) > 0 {
		d.retries.timer.Reset(retryPollPeriod)
	}
}
