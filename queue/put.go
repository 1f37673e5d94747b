package queue

import (
	"context"
	"errors"

	"github.com/weft/weft/internal/queue/codec"
)

// An Entry is what is put: a header, and a payload that is either Data or a Buffer.
type Entry struct {
	_ struct{}

	// Header has up to [MaxHeader] bytes, which are copied and do not count toward the bound.
	Header []byte
	// Data is copied: up to [InlineSize] with the request, and beyond that into a buffer of the queue's pool.
	Data []byte
	// Buffer passes to the queue if the put succeeds. Otherwise it stays the caller's, except after [ErrOutcomeUnknown].
	Buffer *Buffer
}

func (e *Entry) size() int {
	if e.Buffer != nil {
		return e.Buffer.size
	}
	return len(e.Data)
}

func (e *Entry) needsBuffer() bool { return len(e.Data) > InlineSize }

// Put adds an item to the end of the queue. If that is full it does as [Config.WhenFull] says; puts that wait go in in
// the order in which they came. Until it returns, the entry's memory must not change. Then Header and Data are free.
//
// Nil means that the item is in the queue, and an error that it is not, unless that is [ErrOutcomeUnknown]. That holds
// if ctx ends, too.
func (q *Queue) Put(ctx context.Context, e Entry) error {
	_, err := q.PutBatch(ctx, []Entry{e})
	return err
}

// PutBytes is [Queue.Put] of a copy of data, with no header. When it returns, data is free.
func (q *Queue) PutBytes(ctx context.Context, data []byte) error {
	_, err := q.PutBatch(ctx, []Entry{{Data: data}})
	return err
}

// TryPut is a [Queue.Put] that gives [ErrFull] where that would wait: for room, or behind other puts.
func (q *Queue) TryPut(ctx context.Context, e Entry) error {
	entries := []Entry{e}
	if err := q.check(entries); err != nil {
		return err
	}
	if q.posts.pending() {
		return ErrFull
	}
	_, err := q.put(ctx, entries, putting{})
	return err
}

// PutBatch is [Queue.Put] of each entry in turn, with one exchange for about 16 KiB of them. Other clients' items may come
// between. It returns how many went in, which is all unless there is an error. The buffers of the others stay the caller's.
// After [ErrOutcomeUnknown] some more may have gone in, and [Buffer.Bytes] is nil for the buffers that were sent.
func (q *Queue) PutBatch(ctx context.Context, entries []Entry) (n int, err error) {
	if err := q.check(entries); err != nil {
		return 0, err
	}
	if err := q.posts.await(ctx); err != nil {
		return 0, err
	}
	return q.put(ctx, entries, putting{wait: true})
}

func (q *Queue) check(entries []Entry) error {
	for i := range entries {
		e := &entries[i]
		if b := e.Buffer; b != nil && (!b.held() || b.conn.client != q.client) {
			return ErrNotHeld
		} else if b != nil && len(e.Data) > 0 {
			return codec.Because(ErrInvalid, "an entry has both Data and a Buffer")
		}
		if len(e.Header) > MaxHeader || e.size() > q.maxItemSize {
			return codec.CheckItem(q.name, len(e.Header), e.size(), q.maxItemSize)
		}
	}
	return nil
}

// putting is how entries are put.
type putting struct {
	wait    bool
	conn    *conn  // of the item that is acknowledged
	acks    uint64 // the hold on an item that is acknowledged in the same step
	forward bool   // the payload is that item's
	staged  bool   // the buffer's bytes are in the pool
}

func (q *Queue) put(ctx context.Context, entries []Entry, how putting) (n int, err error) {
	for n < len(entries) {
		bound := how.conn // to which a hold binds this step
		if b := entries[n].Buffer; bound == nil && b != nil {
			bound = b.conn
		}
		c := bound
		if c == nil {
			c = q.client.current.Load()
		}
		var more int
		if entries[n].needsBuffer() {
			more, err = q.putLong(ctx, c, &entries[n], how)
		} else {
			more, err = q.putSome(ctx, c, entries[n:], how)
		}
		n += more
		if err != nil && bound == nil {
			err = c.awaitReplacement(ctx, q, err)
		}
		if err != nil {
			return n, q.explain(err)
		}
	}
	return n, nil
}

func (q *Queue) putLong(ctx context.Context, c *conn, e *Entry, how putting) (n int, err error) {
	b, err := q.newBuffer(ctx, c, len(e.Data), &how)
	if err != nil {
		return 0, err
	}
	how.staged = true
	err = c.insistIf(ctx, b.overwrote, func(ctx context.Context) (err error) {
		if err = c.write(ctx, b.loan, e.Data); err == nil {
			n, err = q.putSome(ctx, c, []Entry{{Header: e.Header, Buffer: b}}, how)
		}
		return err
	})
	if b.held() {
		b.loan.end()
		c.abandon(b.hold)
	}
	return n, err
}

var errMixedConnections = codec.Because(ErrHostLost, "the host was lost between the item and the buffer that replaces it")

// putSome puts as many entries as one request carries.
func (q *Queue) putSome(ctx context.Context, c *conn, entries []Entry, how putting) (n int, err error) {
	k, err := q.begin(c, codec.OpPut)
	if err != nil {
		return 0, err
	}
	asked, err := c.encodePut(ctx, k, entries, how)
	if err == nil {
		n, err = c.exchange(ctx, k)
	}
	hasBuffers := len(k.passing) > 0
	c.end(k)
	if n > asked || err == nil && n < asked {
		return 0, codec.ErrMalformed
	}
	if hasBuffers {
		passed := n
		if errors.Is(err, ErrOutcomeUnknown) {
			passed = asked
		}
		for i := range entries[:passed] {
			if b := entries[i].Buffer; b != nil {
				b.loan.end()
			}
		}
	}
	return n, err
}

func (c *conn) encodePut(ctx context.Context, k *call, entries []Entry, how putting) (n int, err error) {
	r := k.request
	if r.Uint64(codec.Flagged(how.wait, how.acks)); how.acks != 0 {
		k.passing = append(k.passing, how.acks)
	}
	for ; n < len(entries); n++ {
		switch e := &entries[n]; {
		case e.needsBuffer() || !r.Fits(len(e.Header)+len(e.Data)):
			k.request = r
			return n, nil
		case how.forward:
			r.Uint32(codec.Sizes(len(e.Header), codec.PayloadForwarded))
			r = append(r, e.Header...)
		case e.Buffer == nil:
			if r.Uint32(codec.Sizes(len(e.Header), len(e.Data))); len(e.Header) > 0 {
				r = append(r, e.Header...)
			}
			r = append(r, e.Data...)
		case e.Buffer.conn != c && n == 0:
			return 0, errMixedConnections
		case e.Buffer.conn != c: // the next request goes to its own connection
			k.request = r
			return n, nil
		default:
			if !how.staged {
				if err := e.Buffer.upload(ctx); err != nil {
					return 0, err
				}
			}
			r.Uint32(codec.Sizes(len(e.Header), codec.PayloadPooled))
			r = append(r, e.Header...)
			r.Uint64(e.Buffer.hold)
			r.Size(e.Buffer.size)
			k.passing = append(k.passing, e.Buffer.hold)
		}
	}
	k.request = r
	return n, nil
}
