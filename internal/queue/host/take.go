package host

import "github.com/weft/weft/internal/queue/codec"

// take lends a buffer.
func (r *request) take() error {
	wait, asked, rest := r.args.Flagged()
	q, size := r.queue, codec.AsSize(asked)
	switch {
	case q.writeClosed:
		return codec.ErrWriteClosed
	case size > q.MaxItemSize:
		return codec.CheckItem(q.name, 0, size, q.MaxItemSize)
	case r.session.holds.full():
		return errTooManyHolds
	}
	q.expire()
	// Nothing is dropped for a put that could not go in. An older client does not say that a put follows, but only
	// its TryPut takes a buffer without waiting.
	forPut, acked, _ := (&codec.Decoder{Data: rest}).Flagged()
	if (forPut || !wait) && q.mustOverwriteFor(size) {
		leaving, err := r.session.holds.leaving(acked)
		if err != nil {
			return err
		}
		if !r.mayPut(size, leaving) {
			return r.waitToPut(wait, size, acked)
		}
	}
	overwritten := q.counts.Overwritten
	if !q.pool.takers.turnOf(r) || !q.makePoolRoom(size) {
		return r.waitToTake(wait, acked)
	}
	block, err := q.pool.take(size)
	if err != nil {
		return err
	}
	hold, id := r.session.holds.add()
	hold.block = block
	r.deliver(id, &item{payload: payload{block: block, size: size}, deliveries: uint32(q.counts.Overwritten - overwritten)})
	return nil
}

func (q *store) mustOverwriteFor(size int) bool {
	return q.overwritesForPool() && q.pool.arena.widest() < aligned(size)
}

func (r *request) waitToTake(wait bool, acks uint64) error {
	err := r.full(wait, &r.queue.pool.takers)
	if r.line != nil {
		r.queue.takers.put(&r.ofOrigin, r)
		r.stopTimer(acks)
	}
	return err
}
