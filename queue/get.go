package queue

import (
	"bytes"
	"context"
	"errors"

	"github.com/weft/weft/internal/queue/codec"
)

// Get waits for the oldest item and takes it. The client holds it until [Item.Ack] or [Item.Return]. If the client ends
// first, the item is delivered again. If ctx ends, an item that was on its way goes back, and that delivery does not count.
//
// A queue that is closed for writing gives io.EOF once it is empty and every item has been acknowledged, so that none can
// come back. Only a handle that still holds items gets it sooner: once each other holder has tried to get more, too.
// After acknowledging its own, it can get again to learn of the real end.
func (q *Queue) Get(ctx context.Context) (Item, error) {
	var items [1]Item
	_, err := q.get(ctx, items[:], true)
	return items[0], err
}

// TryGet is a [Queue.Get] that gives [ErrEmpty] where that would wait.
func (q *Queue) TryGet(ctx context.Context) (Item, error) {
	var items [1]Item
	_, err := q.get(ctx, items[:], false)
	return items[0], err
}

// GetBatch waits as [Queue.Get] does, and then fills the start of items with as many as are there, up to about 16 KiB of
// inline data and headers. It returns their number, which is 0 after an error. Each is held as if Get had returned it, and
// what was in its place in items is not released.
func (q *Queue) GetBatch(ctx context.Context, items []Item) (n int, err error) {
	if len(items) == 0 {
		return 0, nil
	}
	return q.get(ctx, items, true)
}

func (q *Queue) get(ctx context.Context, items []Item, wait bool) (n int, err error) {
	for {
		c := q.client.current.Load()
		n, err = q.getOn(ctx, c, items, wait)
		switch {
		case err == nil:
			return n, nil
		case wait && q.limitsHolds && errors.Is(err, ErrEmpty): // see codec.GetRepeats
		default:
			if err = c.awaitReplacement(ctx, q, err); err != nil {
				return 0, q.explain(err)
			}
		}
	}
}

func (q *Queue) getOn(ctx context.Context, c *conn, items []Item, wait bool) (n int, err error) {
	if err := c.cleanups.await(ctx, q); err != nil {
		return 0, err
	}
	k, err := q.begin(c, codec.OpGet)
	if err != nil {
		return 0, err
	}
	defer c.end(k)
	k.request.Uint64(codec.Flagged(wait, len(items)))
	if q.limitsHolds {
		k.request.Uint8(codec.GetRepeats)
	}
	if n, err = c.exchange(ctx, k); err != nil {
		return 0, err
	}
	if n == 0 || n > len(items) {
		return 0, codec.ErrMalformed
	}
	if err := q.unpack(ctx, c, k, items[:n]); err != nil {
		return 0, err
	}
	return n, nil
}

// Peek returns a copy, the caller's for good, of the item that a get would take, or the error of [Queue.TryGet]. The item
// stays where it is, so the copy cannot be acknowledged, and its Deliveries is how many there have been so far.
func (q *Queue) Peek(ctx context.Context) (Item, error) {
	var it Item
	err := q.retry(ctx, func(c *conn) (err error) {
		it, err = q.peekOn(ctx, c)
		return err
	})
	return it, err
}

func (q *Queue) peekOn(ctx context.Context, c *conn) (Item, error) {
	if err := c.cleanups.await(ctx, q); err != nil {
		return Item{}, err
	}
	k, err := q.begin(c, codec.OpPeek)
	if err != nil {
		return Item{}, err
	}
	defer c.end(k)
	var items [1]Item
	if _, err = c.exchange(ctx, k); err == nil {
		err = q.unpack(ctx, c, k, items[:])
	}
	it := items[0]
	if it.loan != nil {
		it.Data, err = c.clone(ctx, it.loan)
		it.loan.end()
		c.abandon(it.hold)
	}
	if err != nil {
		return Item{}, err
	}
	return Item{Header: it.Header, Data: it.Data, Deliveries: it.Deliveries}, nil
}

func (c *conn) clone(ctx context.Context, l *loan) ([]byte, error) {
	if l.copy != nil {
		return bytes.Clone(l.bytes), nil
	}
	data := make([]byte, len(l.bytes))
	return data, c.read(ctx, l, data)
}

// unpack fills items from k's reply, or gives them all back.
func (q *Queue) unpack(ctx context.Context, c *conn, k *call, items []Item) (err error) {
	slab := k.keepResults(len(items))
	rest := slab.bytes
	var ok bool
	var d delivery
	for i := range items {
		if rest, ok = d.cut(rest); !ok {
			d = delivery{}
		}
		it := &items[i]
		it.Header, it.Data, it.Deliveries = d.Header(), d.Inline(), int(d.deliveries)
		it.receipt = receipt{from: q, conn: c, hold: d.hold, slab: slab}
		if !ok {
			err = codec.ErrMalformed
		} else if d.pool != 0 {
			err = it.fetch(ctx, &d)
		}
		if err != nil {
			for j := range items[:i+1] {
				items[j].loan.end()
				items[j] = Item{}
			}
			c.abandon(k.deliveries()...)
			return err
		}
	}
	return nil
}

func (it *Item) fetch(ctx context.Context, d *delivery) (err error) {
	it.loan, err = it.conn.borrow(ctx, d, false)
	if err == nil {
		it.Data = it.loan.bytes
		if it.loan.copy != nil {
			err = it.conn.read(ctx, it.loan, it.Data)
		}
	}
	// A Close hands the item back, and its buffer may be another's by now.
	if it.from.closing.Load() || errors.Is(it.from.client.Err(), codec.ErrClosed) {
		return codec.ErrClosed
	}
	return err
}
