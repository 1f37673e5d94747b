package queue

import (
	"context"

	"github.com/weft/weft/internal/queue/codec"
)

// A Buffer is memory from a pool, which its client holds until it puts or releases it, or its connection ends. It is for
// one goroutine at a time, and while a put of it is in progress it must be left alone.
type Buffer struct {
	conn      *conn
	hold      uint64
	loan      *loan
	size      int
	overwrote bool // items were dropped for it
}

// NewBuffer takes size bytes from the queue's pool, aligned to 64. They are not cleared. If the pool has no room, it does
// as [Config.WhenFull] says. It needs the right to put.
//
// The buffer can be put to any queue of the host. Where the client maps the pool, as a rule on the same host, its bytes
// are never copied. Elsewhere they move by remote memory when it is put.
func (q *Queue) NewBuffer(ctx context.Context, size int) (*Buffer, error) {
	var b *Buffer
	err := q.retry(ctx, func(c *conn) (err error) {
		b, err = q.newBuffer(ctx, c, size, nil)
		return err
	})
	return b, err
}

// newBuffer tells the host of the put that follows, if forPut is not nil.
func (q *Queue) newBuffer(ctx context.Context, c *conn, size int, forPut *putting) (*Buffer, error) {
	if err := codec.CheckItem(q.name, 0, size, q.maxItemSize); err != nil {
		return nil, err
	}
	k, err := q.begin(c, codec.OpTake)
	if err != nil {
		return nil, err
	}
	defer c.end(k)
	k.request.Uint64(codec.Flagged(forPut == nil || forPut.wait, size))
	if forPut != nil {
		k.request.Uint64(codec.Flagged(true, forPut.acks))
	}
	if _, err := c.exchange(ctx, k); err != nil {
		return nil, err
	}
	var d delivery
	if _, ok := d.cut(k.reply[codec.ReplyStart:]); !ok || d.pool == 0 || d.size != size {
		return nil, codec.ErrMalformed
	}
	b := &Buffer{conn: c, hold: d.hold, size: size, overwrote: d.deliveries > 0}
	err = c.insistIf(ctx, b.overwrote, func(ctx context.Context) (err error) {
		b.loan, err = c.borrow(ctx, &d, true)
		return err
	})
	if err != nil {
		c.abandon(d.hold)
		return nil, err
	}
	return b, nil
}

func (b *Buffer) held() bool { return b != nil && b.loan != nil && !b.loan.over.Load() }

// Bytes returns the buffer's memory, which is valid until the buffer is put or released, or its client or that
// client's domain is closed. After the first two it returns nil.
func (b *Buffer) Bytes() []byte {
	if !b.held() {
		return nil
	}
	return b.loan.bytes[:b.size:b.size]
}

// Truncate keeps only the first n bytes for the put. It panics if n is negative or beyond the length.
func (b *Buffer) Truncate(n int) {
	if n < 0 || n > b.size {
		panic("queue: Truncate out of range")
	}
	b.size = n
}

// Release returns the buffer to its pool, and its bytes are no longer the caller's, whatever the error. If it was put or
// released before, that gets [ErrNotHeld] and does no harm, so it can be deferred.
func (b *Buffer) Release() error {
	if !b.held() {
		return ErrNotHeld
	}
	b.loan.end()
	return b.conn.patiently(func(ctx context.Context) error {
		_, err := b.conn.release(ctx, codec.Returned, []uint64{b.hold})
		return err
	})
}

// upload brings the bytes to the pool, unless they are in it.
func (b *Buffer) upload(ctx context.Context) error {
	if b.loan.copy == nil {
		return nil
	}
	return b.conn.write(ctx, b.loan, b.Bytes())
}
