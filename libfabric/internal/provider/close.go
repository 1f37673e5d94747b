//go:build linux

package provider

import (
	"context"
	"slices"
	"time"

	"github.com/weft/weft/libfabric/internal/fi"
)

// linger is how long closing waits for sends that still wait for their connection. Weft then has as long for the rest.
const linger = 3 * time.Second

// Close is fi_close. The operations that have not ended are dropped without a word, except that what needs no receive still leaves.
func (e *Endpoint) Close() error {
	d := e.domain
	e.beginClose()
	stats := e.weft.Stats()
	d.stopListening(e.weft, e.keyServer)
	e.tasks.Wait()
	for _, l := range e.links { // nothing adds to them any more
		l.closeKeyClient()
	}
	e.finishClose()
	d.log.Info("weft: endpoint closed", "addr", e.name.addr, "sent", stats.MessagesSent, "received", stats.MessagesReceived,
		"bytes_read", stats.BytesRead, "bytes_written", stats.BytesWritten)
	return nil
}

func (e *Endpoint) beginClose() {
	d := e.domain
	d.lock()
	defer d.unlock()
	e.state = closing
	d.ops.each(e, func(o *op) {
		if o.Kind&transmits == 0 || o.Kind&fi.Send != 0 && o.needsReceive() {
			o.cancel()
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), linger)
	defer cancel()
	if d.await(ctx, func() bool { return e.pendingTransmits == 0 }) != nil {
		e.dropQueued()
	}
	e.stop() // under the lock, so that no new peer starts a task any more
}

// dropQueued ends the transmits that Weft does not have yet. To cancel them one by one would start those behind each.
func (e *Endpoint) dropQueued() {
	e.domain.log.Warn("weft: closing has not waited for all operations", "count", e.pendingTransmits)
	for _, l := range e.links {
		for _, o := range l.queue.takeAll() {
			o.free()
		}
	}
	e.domain.ops.each(e, func(o *op) { o.Flags |= cancelled })
}

func (e *Endpoint) finishClose() {
	d := e.domain
	d.lock()
	defer d.unlock()
	d.drain() // Weft has completed all that it had
	for _, r := range d.regions {
		r.closeWindow(e)
	}
	for _, s := range [...]side{e.tx, e.rx} {
		if s.cq != nil {
			s.cq.users--
		}
	}
	for _, c := range e.counters {
		if c != nil {
			c.users--
		}
	}
	isThis := func(other *Endpoint) bool { return other == e }
	if e.av != nil {
		e.av.endpoints = slices.DeleteFunc(e.av.endpoints, isThis)
	}
	d.endpoints = slices.DeleteFunc(d.endpoints, isThis)
	d.children--
}
