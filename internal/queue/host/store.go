package host

import (
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// A store is a queue at the host.
type store struct {
	settings
	host             *Host
	name, generation string
	amongNames       node[string, *store]
	pool             *pool
	handles          map[*handle]struct{}
	clients          map[*session]int // how many handles each has
	consumers        consumers

	backlog      backlog
	items, bytes int // all that count toward the bound
	counts       codec.Counts
	shown        codec.Counts // by the last status

	getters, putters waitLine
	takers           list[*request] // its own among those of the pool

	// The waits for an event: for an item, for room, and for room and a buffer.
	itemWatchers, roomWatchers, bufferWatchers waitLine
	amongWatching                              node[string, *store]

	deadLetter *store
	routes     []*store
	routing    bool                // an item is on its way along the routes
	sources    map[*store]struct{} // the queues whose routes or dead letters lead here

	// Its items that wait for room in other queues.
	parkedOnRoutes, parkedDeadLetters list[*request]

	timers  list[*holdTimer] // those that run
	alarm   *time.Timer      // for MaxAge and MaxHold
	alarmAt time.Duration

	writeClosed bool
	ended       error // ErrDestroyed or ErrHostLost
	touched     bool
	nextTouched *store
}

// advance does all that the last changes have made possible, or touches q again.
func (q *store) advance() {
	if q.ended != nil {
		return
	}
	q.expire()
	if len(q.routes) > 0 {
		q.route()
	}
	q.getters.resume()
	if q.writeClosed && q.backlog.len == 0 {
		q.consumers.resumeHolders()
	}
	if q.putters.len > 0 {
		q.resumePutters()
	}
	q.pool.takers.resume()
	if !q.touched {
		q.resumeWatchers()
	}
}

// admits reports whether an item of this size can go in, once leaving has left; that may be nil, or another queue's.
func (q *store) admits(size int, leaving *item) bool {
	if leaving.leaves(q) {
		return size-leaving.size <= q.spareBytes()
	}
	items := q.items
	if q.WhenFull == codec.Overwrite {
		items -= q.backlog.len
	}
	return items < q.MaxItems && size <= q.spareBytes()
}

// spareBytes counts the bytes that a put may overwrite too.
func (q *store) spareBytes() int {
	if q.WhenFull == codec.Overwrite {
		return q.MaxBytes - q.bytes + q.backlog.bytes
	}
	return q.MaxBytes - q.bytes
}

// add takes an item that q admits.
func (q *store) add(it *item) {
	for q.items >= q.MaxItems || q.bytes+it.size > q.MaxBytes {
		q.retire(q.backlog.pop(), &q.counts.Overwritten)
	}
	it.queue, it.sequence = q, q.counts.Puts
	if q.MaxAge > 0 {
		it.deadline = later(clock(), q.MaxAge)
	}
	q.counts.Puts++
	q.items++
	q.bytes += it.size
	q.backlog.push(it)
	q.host.touch(q)
}

// retire is the end of every item, and counts how it came.
func (q *store) retire(it *item, fate *uint64) {
	*fate++
	q.items--
	q.bytes -= it.size
	q.host.spares.free(it)
	q.host.touch(q)
}

// takeBack deals with an item that a consumer has held.
func (q *store) takeBack(it *item, v codec.Verdict) {
	if v == codec.Unseen {
		q.counts.Gets--
		if it.deliveries--; it.deliveries > 0 {
			q.counts.Redeliveries--
		}
	}
	switch {
	case v == codec.Acknowledged || q.ended != nil:
		q.retire(it, &q.counts.Acks)
	case v != codec.Returned || q.MaxDeliveries == 0 || int(it.deliveries) < q.MaxDeliveries:
		q.backlog.restore(it)
		q.host.touch(q)
	case q.deadLetter == nil:
		q.retire(it, &q.counts.Exhausted)
	default:
		it.moveTo(q.deadLetters(), &move{deadLetter: true})
		q.host.touch(q) // even if it has to wait there, it cannot come back any more
	}
}

func (q *store) closeWrite() {
	q.writeClosed = true
	q.cutSources()
	failAll(codec.ErrWriteClosed, &q.putters.list, &q.takers)
	q.host.touch(q)
}

// destroy leaves the items that are held, whose memory stays their holders' until they release it.
func (q *store) destroy(cause error) {
	h := q.host
	q.ended = cause
	delete(h.queues, q.name)
	h.byName.remove(&q.amongNames)
	q.cutSources()
	q.setOnward(nil, nil)
	failAll(cause, &q.putters.list, &q.parkedOnRoutes, &q.parkedDeadLetters)
	for handle := range q.handles {
		handle.forget(cause)
		failAll(cause, &handle.forwards)
		if !h.closed {
			handle.session.notify(codec.NoticeDestroyed, handle.id)
		}
	}
	for q.backlog.len > 0 {
		h.spares.free(q.backlog.pop())
	}
	h.spares = spareItems{} // they may be this queue's
	if q.alarm != nil {
		q.alarm.Stop()
	}
	h.reserved -= q.footprint()
	q.pool.leave(q)
}
