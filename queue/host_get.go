package queue

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// nothing returns why the handle can get no item now, or nil if it can.
func (h *handle) nothing() error {
	q := h.queue
	if len(q.routes) > 0 {
		return because(ErrInvalid, fmt.Sprintf("the items of %q go along its routes", q.name))
	}
	if q.expire(); q.backlog.len > 0 {
		return nil
	}
	if q.writeClosed && h.atEnd() {
		return io.EOF
	}
	return ErrEmpty
}

func (h *handle) atWork() bool { return h.held > 0 && !h.done }

// atEnd reports whether a closed and empty queue is over for h. It is not while another consumer holds an item, which
// would come back if that died. But of two that both hold some and want more, neither waits for the other.
func (h *handle) atEnd() bool {
	for other := range h.queue.handles {
		if other != h && (other.atWork() || other.held > 0 && h.held == 0) {
			return false
		}
	}
	return true
}

// askedInVain follows a get that has found nothing. Consumers that have all come to the end must not wait for each other.
func (h *handle) askedInVain() {
	if q := h.queue; q.writeClosed && q.backlog.len == 0 && !h.done {
		h.done = true
		q.host.touch(q)
	}
}

func (r *request) get() error {
	wait, asked, _ := r.args.flagged()
	q, most := r.queue, asSize(asked)
	if err := r.handle.nothing(); err != nil {
		if r.handle.askedInVain(); err == ErrEmpty && wait { //nolint:errorlint // it is not wrapped
			return q.getters.park(r)
		}
		return err
	}
	holds := &r.session.holds
	if holds.full() {
		return errTooManyHolds
	}
	for most = min(most, q.backlog.len, holds.room()); r.count < most; {
		it := q.backlog.pop()
		if !r.reply.fits(len(it.bytes)) {
			q.backlog.restore(it)
			break
		}
		if it.deliveries++; it.deliveries > 1 {
			q.counts.Redeliveries++
		}
		hold, id := holds.add()
		hold.item, hold.handle = it, r.handle
		r.deliver(id, it)
	}
	q.counts.Gets += uint64(r.count)
	r.handle.held += r.count
	r.handle.done = false
	return nil
}

// peek lends the block of the oldest item, so that it can be read though a consumer takes the item.
func (r *request) peek() error {
	if err := r.handle.nothing(); err != nil {
		return err
	}
	it, id := r.queue.backlog.oldest(), uint64(0)
	if it.block != nil {
		if r.session.holds.full() {
			return errTooManyHolds
		}
		var hold *hold
		hold, id = r.session.holds.add()
		hold.block, hold.peeked = it.block, true
		it.block.refs++
	}
	r.deliver(id, it)
	return nil
}

func (r *request) deliver(hold uint64, it *item) {
	inline := len(it.bytes) - it.headerSize
	if it.block != nil {
		inline = payloadPooled
	}
	reply := binary.LittleEndian.AppendUint64(r.reply, hold)
	reply = binary.LittleEndian.AppendUint64(reply, uint64(it.deliveries)|uint64(sizes(it.headerSize, inline))<<32)
	reply = append(reply, it.bytes...)
	if r.reply = reply; it.block != nil {
		r.reply.u64(it.block.pool.id)
		r.reply.size(it.block.offset)
		r.reply.size(it.size)
	}
	r.count++
}

// awaitItem does not park a consumer for which others may be waiting: only its next get says that it is done.
func (r *request) awaitItem() error {
	q, h := r.queue, r.handle
	if err := h.nothing(); err == nil {
		q.counts.NotEmptyEvents++
	} else if errors.Is(err, ErrEmpty) && (!q.writeClosed || !h.atWork()) {
		return q.watchers.park(r)
	}
	return nil
}
