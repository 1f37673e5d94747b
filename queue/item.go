package queue

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/weft/weft/internal/queue/codec"
)

// An Item is one delivery. Copies of an Item are the same item. Any number of goroutines may read its bytes, and all must
// have finished before one acknowledges it, hands it back or passes it on.
type Item struct {
	// Header and Data are valid until the item is acknowledged or handed back, or its handle, its client or that client's
	// domain is closed, whatever becomes of the queue and the host. After such a Close they can still be read, but may change,
	// and Ack fails. Data may be the producer's buffer itself, which other consumers can get too: do not change it.
	Header, Data []byte
	// Deliveries is 1 the first time. If it is more, another consumer may have done the work already, wholly or in part.
	Deliveries int

	receipt
}

// A receipt is what it takes to release an item.
type receipt struct {
	from *Queue // nil if the item is no delivery
	conn *conn
	hold uint64
	slab *slab
	loan *loan // if Data is in a pool
}

// Ack removes the item from its queue, and ends the loan of its bytes. A second time it gets [ErrNotHeld]. With the error
// of ctx the item is still held. With [ErrHoldExpired], [ErrEvicted] or [ErrHostLost] the loan ends, but the acknowledgement has
// come too late.
func (it Item) Ack(ctx context.Context) error { return it.settle(ctx, codec.Acknowledged) }

// Return hands the item back, to be delivered again before any that was put later. For its bytes and its errors it is as
// [Item.Ack].
func (it Item) Return(ctx context.Context) error { return it.settle(ctx, codec.Returned) }

// Requeue is [Item.Return] for a consumer that gives up through no fault of the item, as when it shuts down. The delivery counts in
// Deliveries, but the item is delivered again even if it has reached [Config.MaxDeliveries]. With a host of the first release
// it is the same as Return.
func (it Item) Requeue(ctx context.Context) error {
	if it.from != nil && it.from.generation == "" {
		return it.Return(ctx)
	}
	return it.settle(ctx, codec.Requeued)
}

// Extend starts the item's [Config.MaxHold] afresh. It can be called while other goroutines read the item's bytes. Nil means that
// the item is still this client's, also in a queue with no such limit. After an error, hand it back to free its memory.
func (it Item) Extend(ctx context.Context) error {
	if it.from == nil {
		return ErrNotHeld
	}
	return it.conn.command(ctx, codec.OpExtend, 0, binary.LittleEndian.AppendUint64(nil, it.hold))
}

func (r receipt) settle(ctx context.Context, v codec.Verdict) error {
	if r.from == nil {
		return ErrNotHeld
	}
	over, err := r.conn.release(ctx, v, []uint64{r.hold})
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
	mixed := false // they have come on several connections
	for i := range items {
		if c := items[i].conn; c == nil || c.client != items[0].conn.client {
			return ErrNotHeld
		} else if c != items[0].conn {
			mixed = true
		}
	}
	perCall := releasesPerCall
	if mixed {
		perCall = 1
	}
	for some := range slices.Chunk(items, perCall) {
		err = cmp.Or(err, ackSome(ctx, some))
	}
	return err
}

func ackSome(ctx context.Context, items []Item) error {
	holds := make([]uint64, len(items), releasesPerCall)
	for i := range items {
		holds[i] = items[i].hold
	}
	over, err := items[0].conn.release(ctx, codec.Acknowledged, holds)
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
// After [ErrHoldExpired], [ErrEvicted] or [ErrHostLost] only its bytes are: hand it back to free them.
// On the way to its own queue it passes the puts that wait, asynchronous ones too, since they may need its room.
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
//
// Long Data needs a buffer while the item still has its own. If it goes to the item's own queue, see [Config.PoolBytes].
func (it Item) Replace(ctx context.Context, to *Queue, e Entry) error {
	return it.pass(ctx, to, e, false)
}

func (r receipt) pass(ctx context.Context, to *Queue, e Entry, forward bool) error {
	if r.from == nil {
		return ErrNotHeld
	}
	entries := []Entry{e}
	if err := r.from.client.owns(to); err != nil {
		return err
	}
	if err := to.check(entries); err != nil {
		return err
	}
	err := r.put(ctx, to, entries, putting{wait: true, conn: r.conn, acks: r.hold, forward: forward})
	if err == nil || errors.Is(err, ErrOutcomeUnknown) {
		r.loan.end()
	}
	if err == nil {
		r.slab.items.Add(-1)
	}
	return err
}

// put ends with the item's handle. The host sees to that once it has the put, but knows nothing of the item while that
// waits for a buffer or for asynchronous puts.
func (r receipt) put(ctx context.Context, to *Queue, entries []Entry, how putting) error {
	behind := to.name != r.from.name && to.posts.pending() // those to its own queue may be waiting for its room
	if !behind && !entries[0].needsBuffer() {
		_, err := to.put(ctx, entries, how)
		return err
	}
	held, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.from.life, cancel)()
	var err error
	if behind {
		err = to.posts.await(held)
	}
	if err == nil {
		_, err = to.put(held, entries, how)
	}
	if err == context.Canceled && ctx.Err() == nil { //nolint:errorlint // ErrOutcomeUnknown must stay
		return r.lost()
	}
	return err
}

// lost returns the error for an item whose handle has ended, as the host gives it.
func (r receipt) lost() error {
	if errors.Is(r.from.Err(), codec.ErrClosed) && r.from.client.Err() == nil {
		return ErrNotHeld
	}
	return r.from.Err()
}
