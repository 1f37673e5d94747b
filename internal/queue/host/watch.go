package host

import (
	"errors"

	"github.com/weft/weft/internal/queue/codec"
)

// awaitItem does not park a consumer for which others may be waiting: only its next get says that it is done.
func (r *request) awaitItem() error {
	q, h := r.queue, r.handle
	if err := h.nothing(); err == nil {
		q.counts.NotEmptyEvents++
	} else if errors.Is(err, codec.ErrEmpty) && (!q.writeClosed || !h.atWork()) {
		return q.itemWatchers.park(r)
	}
	return nil
}

func (r *request) awaitRoom() error {
	needsBuffer, asked, _ := r.args.Flagged()
	q, size := r.queue, codec.AsSize(asked)
	if q.writeClosed || size > q.MaxItemSize {
		return nil // a put does not wait either
	}
	line := &q.roomWatchers
	if needsBuffer {
		line = &q.bufferWatchers
	}
	if q.takesAtOnce(size) && (!needsBuffer || q.lendsAtOnce(size)) {
		q.counts.NotFullEvents++
		return nil
	}
	if r.line == nil {
		_ = line.park(r)
		r.setNeed(size)
		q.watchPool()
	}
	return errParked
}

func (q *store) takesAtOnce(size int) bool { return q.putters.len == 0 && q.admits(size, nil) }

func (q *store) lendsAtOnce(size int) bool {
	return q.pool.takers.len == 0 && q.canMakePoolRoom(size)
}

// resumeWatchers sends the events that are due.
func (q *store) resumeWatchers() {
	q.itemWatchers.resume()
	if q.roomWatchers.len > 0 {
		q.roomWatchers.resumeSmallest()
	}
	if q.bufferWatchers.len > 0 {
		q.bufferWatchers.resumeSmallest()
		q.watchPool()
	}
}

// watchPool has the pool touch q when it may have a buffer for a watcher that lacks nothing else.
func (q *store) watchPool() {
	r := q.bufferWatchers.byNeed.smallest()
	switch {
	case r == nil || !q.takesAtOnce(r.byNeed.need):
		q.pool.watching.remove(&q.amongWatching)
	case q.overwritesForPool(): // any block may complete a range with those of its items
		q.pool.watching.put(&q.amongWatching, q.name, 0, q)
	default:
		q.pool.watching.put(&q.amongWatching, q.name, aligned(r.byNeed.need), q)
	}
}
