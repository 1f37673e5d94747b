package queue

import (
	"context"
	"errors"
	"slices"
)

// An Item is one delivery. Copies of an Item are the same item. Any number of goroutines may read its bytes, and all must
// have finished before one acknowledges it, hands it back or passes it on.
type Item struct {
	// Header and Data are valid until the item is acknowledged or handed back, or its handle, its client or that client's
	// domain is closed, whatever becomes of the queue and the host. Data may be the producer's buffer itself, which other
	// consumers can get too: do not change it.
	Header, Data []byte
	// Deliveries is 1 the first time. If it is more, another consumer may have done the work already, wholly or in part.
	Deliveries int

	receipt
}

// A receipt is what it takes to release an item.
type receipt struct {
	hold uint64
	slab *slab // nil if the item is no delivery
	loan *loan // if Data is in a pool
}

// Ack removes the item from its queue, and ends the loan of its bytes. A second time it gets [ErrNotHeld]. With the error
// of ctx the item is still held.
func (it Item) Ack(ctx context.Context) error { return it.settle(ctx, acknowledged) }

// Return hands the item back, to be delivered again before any that was put later. For its bytes and its errors it is as
// [Item.Ack].
func (it Item) Return(ctx context.Context) error { return it.settle(ctx, returned) }

func (r receipt) settle(ctx context.Context, v verdict) error {
	if r.slab == nil {
		return ErrNotHeld
	}
	over, err := r.slab.client.release(ctx, v, []uint64{r.hold})
	if over {
		r.loan.end()
	}
	if err == nil {
		r.slab.items.Add(-1)
	}
	return err
}

// AckBatch is [Item.Ack] of items of one client, in one exchange for each 512. If one has been released before, the
// others are still acknowledged.
func AckBatch(ctx context.Context, items []Item) (err error) {
	for i := range items {
		if items[i].slab == nil || items[i].slab.client != items[0].slab.client {
			return ErrNotHeld
		}
	}
	for some := range slices.Chunk(items, releasesPerCall) {
		if failed := ackSome(ctx, some); err == nil {
			err = failed
		}
	}
	return err
}

func ackSome(ctx context.Context, items []Item) error {
	holds := make([]uint64, len(items), releasesPerCall)
	for i := range items {
		holds[i] = items[i].hold
	}
	over, err := items[0].slab.client.release(ctx, acknowledged, holds)
	for i, counted := 0, 0; over && i < len(items); i++ {
		items[i].loan.end()
		if s := items[i].slab; err == nil && (i == len(items)-1 || items[i+1].slab != s) {
			s.items.Add(int32(counted - i - 1))
			counted = i + 1
		}
	}
	return err
}

// Forward acknowledges the item and puts its payload to another queue, or to the end of its own, in one step and with no
// copy of a buffer. So a stage that dies neither loses nor repeats it. The new item has this header, or if that is nil the
// old one. It waits as [Queue.Put] does, and after an error the item is still held, unless that is [ErrOutcomeUnknown].
//
// A buffer stays in the pool that it came from until its last acknowledgement, so that pool bounds the whole pipeline.
func (it Item) Forward(ctx context.Context, to *Queue, header []byte) error {
	if header == nil {
		header = it.Header
	}
	return it.pass(ctx, to, Entry{Header: header}, true)
}

// Replace is [Item.Forward] for a stage that has made something new of the item: it acknowledges that and puts e,
// which may refer to the item's own bytes. Nothing else of the item is kept, not even its header. What becomes of e's
// memory is as for [Queue.Put].
func (it Item) Replace(ctx context.Context, to *Queue, e Entry) error {
	return it.pass(ctx, to, e, false)
}

func (r receipt) pass(ctx context.Context, to *Queue, e Entry, forward bool) error {
	if r.slab == nil {
		return ErrNotHeld
	}
	entries := []Entry{e}
	if err := r.slab.client.owns(to); err != nil {
		return err
	}
	if err := to.check(entries); err != nil {
		return err
	}
	if err := to.posts.await(ctx); err != nil {
		return err
	}
	_, err := to.put(ctx, entries, putting{wait: true, acks: r.hold, forward: forward})
	if err == nil || errors.Is(err, ErrOutcomeUnknown) {
		r.loan.end()
	}
	if err == nil {
		r.slab.items.Add(-1)
	}
	return err
}
