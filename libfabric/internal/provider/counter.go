//go:build linux

package provider

import (
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/libfabric/internal/fi"
)

// A Counter is a fid_cntr.
type Counter struct {
	waitable
	// own is what the provider has counted and the program has added, and remote counts what peers do to registered memory.
	own    Counts
	remote *weft.Counter
	seen   Counts // by the last read, or the last poll of a set
}

// Counts is the operations that have succeeded, and those that have failed.
type Counts struct{ Successes, Errors uint64 }

// OpenCounter is fi_cntr_open. Unless blocking is set, its wait object is FI_WAIT_NONE.
func (d *Domain) OpenCounter(blocking bool) *Counter {
	c := new(Counter)
	c.open(d, blocking, func() bool { return c.value() != c.seen })
	return c
}

// Close is fi_close.
func (c *Counter) Close() error {
	err := c.waitable.Close()
	if err == nil && c.remote != nil {
		c.domain.events.Remove(c.remote)
	}
	return err
}

// use binds c for a direction.
func (c *Counter) use(direction uint64) {
	c.users++
	if direction&targets != 0 && c.remote == nil {
		c.remote = c.domain.weft.NewCounter()
		_ = c.domain.events.Add(c.remote, 0) // it is new, and of the set's domain
	}
}

// forPeers returns the counter that Weft raises for operations of peers. c may be nil.
func (c *Counter) forPeers() *weft.Counter {
	if c == nil {
		return nil
	}
	return c.remote
}

func (c *Counter) count(err error) {
	if err == nil {
		c.own.Successes++
	} else {
		c.own.Errors++
	}
}

func (c *Counter) value() Counts {
	if c.remote == nil {
		return c.own
	}
	successes, errors := c.remote.Count()
	return Counts{c.own.Successes + successes, c.own.Errors + errors}
}

// Read is fi_cntr_read and fi_cntr_readerr.
func (c *Counter) Read() Counts {
	d := c.domain
	d.lock()
	yield := d.poll()
	value := c.value()
	c.seen = value
	c.rearm()
	d.unlock()
	if yield {
		d.idle.yield()
	}
	return value
}

// Update lets f change the values, for fi_cntr_add, fi_cntr_set and their twins for errors.
func (c *Counter) Update(f func(*Counts)) {
	c.domain.lock()
	defer c.domain.unlock()
	c.domain.drain() // what has ended by now must not be counted on top of a value that is set
	before := c.value()
	after := before
	f(&after)
	c.own.Successes += after.Successes - before.Successes
	c.own.Errors += after.Errors - before.Errors
}

// Wait is fi_cntr_wait. A negative timeout is none. It needs no wait object, since programs count on that.
func (c *Counter) Wait(threshold uint64, timeout time.Duration) error {
	ctx, cancel := within(timeout)
	defer cancel()
	c.domain.lock()
	defer c.domain.unlock()
	errors := c.value().Errors
	err := c.domain.await(ctx, func() bool {
		now := c.value()
		return now.Successes >= threshold || now.Errors != errors
	})
	switch {
	case err != nil:
		return fi.ETIMEDOUT
	case c.value().Successes < threshold:
		return fi.EAVAIL
	}
	return nil
}
