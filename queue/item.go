package queue

import (
	"context"
	"errors"
	"slices"
	"time"
)

// An Item is one delivery. Copies of an Item are the same item.
type Item struct {
	// Header and Data are valid until the item is acknowledged or handed back, or its handle is closed, whatever becomes of
	// the queue and the host. Data may be the producer's buffer itself, which other consumers can get too: do not change it.
	Header, Data []byte
	// Deliveries is 1 the first time. If it is more, another consumer may have done the work already, wholly or in part.
	Deliveries int

	client *Client
	hold   uint64
	slab   *slab
	loan   *loan // if Data is in a pool
}

// Ack removes the item from its queue. A second time it gets [ErrNotHeld]. With the error of ctx the item is still held.
func (it Item) Ack(ctx context.Context) error { return settle(ctx, acknowledged, []Item{it}) }

// Return hands the item back, to be delivered again before any that was put later. Its errors are those of [Item.Ack].
func (it Item) Return(ctx context.Context) error { return settle(ctx, returned, []Item{it}) }

// AckBatch is [Item.Ack] of items of one client, in one exchange for each 2,000. If one is not held, the others are still
// acknowledged.
func AckBatch(ctx context.Context, items []Item) error { return settle(ctx, acknowledged, items) }

// Forward acknowledges the item and puts its payload to another queue, or to the end of its own, in one step and with no
// copy of a buffer. So a stage that dies neither loses nor repeats it. The new item has this header, or if that is nil the
// old one. It waits as [Queue.Put] does, and after an error the item is still held, unless that is [ErrOutcomeUnknown].
func (it Item) Forward(ctx context.Context, to *Queue, header []byte) error {
	if header == nil {
		header = it.Header
	}
	return it.pass(ctx, to, Entry{Header: header}, true)
}

// Replace is [Item.Forward] for a stage that has made something new of the item: it acknowledges that and puts e.
func (it Item) Replace(ctx context.Context, to *Queue, e Entry) error {
	return it.pass(ctx, to, e, false)
}

func (it *Item) pass(ctx context.Context, to *Queue, e Entry, forward bool) error {
	if it.client == nil {
		return ErrNotHeld
	}
	entries := []Entry{e}
	if err := it.client.owns(to); err != nil {
		return err
	}
	if err := to.check(entries); err != nil {
		return err
	}
	if err := to.posts.await(ctx); err != nil {
		return err
	}
	_, err := to.put(ctx, entries, putting{wait: true, acks: it.hold, forward: forward})
	if err == nil || errors.Is(err, ErrOutcomeUnknown) {
		it.loan.end()
	}
	if err == nil {
		recycle([]Item{*it})
	}
	return err
}

const releasesPerCall = 2000

func settle(ctx context.Context, v verdict, items []Item) (err error) {
	for i := range items {
		if items[i].client == nil || items[i].client != items[0].client {
			return ErrNotHeld
		}
	}
	for len(items) > 0 {
		some := items[:min(len(items), releasesPerCall)]
		if failed := some[0].client.settleSome(ctx, v, some); err == nil {
			err = failed
		}
		items = items[len(some):]
	}
	return err
}

func (c *Client) settleSome(ctx context.Context, v verdict, items []Item) error {
	k, err := c.begin(opRelease, 0)
	if err != nil {
		return err
	}
	defer c.end(k)
	request := append(k.request, byte(v))
	for i := range items {
		request.u64(items[i].hold)
	}
	k.request = request
	if _, err = c.exchange(ctx, k); err != nil && err == ctx.Err() { //nolint:errorlint // only so if nothing was sent
		return err
	}
	for i := range items {
		if l := items[i].loan; l != nil {
			l.end()
		}
	}
	if err == nil {
		recycle(items)
	}
	return err
}

// release gives up holds whose loans have ended.
func (c *Client) release(ctx context.Context, v verdict, holds []uint64) (err error) {
	for some := range slices.Chunk(holds, releasesPerCall) {
		items := make([]Item, len(some))
		for i, hold := range some {
			items[i].hold = hold
		}
		err = errors.Join(err, c.settleSome(ctx, v, items))
	}
	return err
}

// abandon gives back holds that the caller never saw, and waits no longer for that than a cancelled get does.
func (c *Client) abandon(holds ...uint64) {
	done := make(chan struct{})
	c.spawn(func() {
		defer close(done)
		_ = c.release(context.Background(), unseen, holds) // if it fails, the connection has ended and freed them
	})
	select {
	case <-done:
	case <-time.After(min(c.grace, readGrace)):
	}
}
