package host

import (
	"slices"

	"github.com/weft/weft/internal/queue/codec"
)

// full is the answer to a request that finds no room.
func (r *request) full(wait bool, line *waitLine) error {
	if !wait || r.queue.WhenFull == codec.Fail {
		return codec.ErrFull
	}
	return line.park(r)
}

// put takes the entries one by one. Each time it is tried it goes on behind those that are in.
func (r *request) put() error {
	q := r.queue
	wait, acked, entries := r.args.Flagged()
	if q.writeClosed {
		return codec.ErrWriteClosed
	}
	q.expire()
	var e entry
	for rest := entries[r.consumed:]; len(rest) > 0; r.count++ {
		r.consumed = len(entries) - len(rest)
		var err error
		if rest, err = e.cut(rest, &r.session.holds, acked); err != nil {
			return err
		}
		if e.HeaderSize > codec.MaxHeader || e.size > q.MaxItemSize {
			return codec.CheckItem(q.name, e.HeaderSize, e.size, q.MaxItemSize)
		}
		if !r.mayPut(e.size, e.leaving) {
			return r.waitToPut(wait, e.size, acked)
		}
		it := q.host.spares.newItem(&e.payload)
		if e.buffer != 0 {
			_ = r.session.holds.release(e.buffer, codec.Acknowledged) // cut has found both
		}
		if acked != 0 {
			_ = r.session.holds.release(acked, codec.Acknowledged)
		}
		q.add(it)
	}
	return nil
}

// mayPut reports whether an item can go in now. One that goes to the end of its own queue must pass the puts that wait
// for its room.
func (r *request) mayPut(size int, leaving *item) bool {
	q := r.queue
	return q.admits(size, leaving) && (q.putters.turnOf(r) || leaving.leaves(q))
}

// waitToPut is for a put that acknowledges the item of a valid hold, or none.
func (r *request) waitToPut(wait bool, size int, acks uint64) error {
	err := r.full(wait, &r.queue.putters)
	if r.line == nil || acks == 0 {
		return err
	}
	h := r.session.holds.find(acks)
	h.owner.forwards.put(&r.ofOrigin, r)
	if h.item.leaves(r.queue) {
		r.setNeed(size - h.item.size)
	}
	r.stopTimer(acks)
	return err
}

// resumePutters tries the puts that may pass and have room, and then the others in their order.
func (q *store) resumePutters() {
	passing := &q.putters.byNeed
	for r := passing.firstWithin(q.spareBytes()); r != nil && r.retry(); {
		r = passing.firstWithin(q.spareBytes())
	}
	q.putters.resume()
}

// An entry is an Entry at the host.
type entry struct {
	payload
	buffer  uint64 // the hold on its block
	leaving *item  // is acknowledged with it
}

// leaves is for the item, or nil, that a put to q acknowledges. It reports whether that makes room in q.
func (it *item) leaves(q *store) bool { return it != nil && it.queue == q }

// cut reads an entry from the start of b, and checks that the client holds what it names.
func (e *entry) cut(b []byte, holds *holds, acked uint64) (rest []byte, err error) {
	if acked != 0 {
		if e.leaving, err = holds.leaving(acked); err != nil {
			return nil, err
		}
	}
	e.size, rest = e.Cut(b)
	switch e.block, e.buffer = nil, 0; {
	case e.size >= 0 && e.size <= codec.InlineSize:
		return rest, nil
	case e.size == codec.PayloadForwarded && acked != 0:
		e.Bytes, e.block, e.size = slices.Concat(e.Bytes, e.leaving.Inline()), e.leaving.block, e.leaving.size
		return rest, nil
	case e.size != codec.PayloadPooled:
		return nil, codec.ErrMalformed
	}
	from := codec.Decoder{Data: rest}
	e.buffer, e.size = from.Uint64(), from.Size()
	h := holds.find(e.buffer)
	if h == nil || h.block == nil || h.readOnly || e.size > h.block.size {
		return nil, codec.ErrNotHeld
	}
	e.block = h.block
	return from.Rest(), nil
}
