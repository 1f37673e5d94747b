package host

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/weft/weft/internal/queue/codec"
)

// nothing returns why the handle can get no item now, or nil if it can.
func (h *handle) nothing() error {
	q := h.queue
	if len(q.routes) > 0 {
		return codec.Because(codec.ErrInvalid, fmt.Sprintf("the items of %q go along its routes", q.name))
	}
	if q.expire(); q.backlog.len > 0 {
		return nil
	}
	if q.writeClosed && h.atEnd() {
		return io.EOF
	}
	return codec.ErrEmpty
}

func (r *request) get() error {
	wait, asked, _ := r.args.Flagged()
	q, most := r.queue, codec.AsSize(asked)
	if err := r.handle.nothing(); err != nil {
		if r.handle.askedInVain(); err == codec.ErrEmpty && wait { //nolint:errorlint // it is not wrapped
			return q.getters.park(r)
		}
		return err
	}
	holds := &r.session.holds
	if holds.full() {
		return errTooManyHolds
	}
	now := q.host.coarse.now()
	for most = min(most, q.backlog.len, holds.room()); r.count < most; {
		it := q.backlog.pop()
		if !r.reply.Fits(len(it.Bytes)) {
			q.backlog.restore(it)
			break
		}
		if it.deliveries++; it.deliveries > 1 {
			q.counts.Redeliveries++
		}
		r.deliver(holds.addItem(it, r.handle, now), it)
	}
	q.counts.Gets += uint64(r.count)
	r.handle.done = false
	r.handle.updateStanding()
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
		hold.block, hold.readOnly = it.block, true
		it.block.refs++
	}
	r.deliver(id, it)
	return nil
}

func (r *request) deliver(hold uint64, it *item) {
	inline := len(it.Bytes) - it.HeaderSize
	if it.block != nil {
		inline = codec.PayloadPooled
	}
	reply := binary.LittleEndian.AppendUint64(r.reply, hold)
	reply = binary.LittleEndian.AppendUint64(reply, uint64(it.deliveries)|uint64(codec.Sizes(it.HeaderSize, inline))<<32)
	reply = append(reply, it.Bytes...)
	if r.reply = reply; it.block != nil {
		r.reply.Uint64(it.block.pool.id)
		r.reply.Size(it.block.offset)
		r.reply.Size(it.size)
	}
	r.count++
}
