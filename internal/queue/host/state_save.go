package host

import (
	"encoding/binary"
	"io"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// The contents of a state file, version 1. A number is an unsigned varint, and bytes and lists have their length before them.
// A queue is named by its place in the list of queues, from 0.
//
//	contents   savedAt list(queue), then links for each queue, then items for each queue; savedAt is in Unix nanoseconds
//	queue      bytes(name) bytes(generation) bytes(settings) writeClosed count... pool
//	           The settings are as in the protocol, with defaults filled in. DeadLetterID is 0, and SharePoolID 0 or 1.
//	           The counts are those of savedCounts.
//	pool       index, and at its first mention size least; pools are numbered in the order of their first mention
//	links      list(deadLetter) list(route)
//	items      item... 0
//	item       place sequence deliveries [timeLeft] [move] [arrived list(route)] bytes(header) storage
//	           timeLeft is there if the queue has a MaxAge. move, the number of the item's move, is there at the last two
//	           places, and what follows it at placeRouting.
//	storage    storedInline bytes | storedBlock pool bytes | storedSharedBlock pool bytes | storedBefore index
//	           The index counts the items that are stored as storedSharedBlock.

// Where an item is.
const (
	placeWaiting    = iota + 1 // it has never been delivered
	placeReturned              // it has come back, or a client held it
	placeRouting               // it waits for room at the ends of some routes
	placeDeadLetter            // it waits for room in the dead-letter queue
)

// How a payload is stored. Items that share a block, as those of a route do, share it again once they are loaded.
const (
	storedInline = iota
	storedBlock
	storedSharedBlock
	storedBefore
)

func savedCounts(c *codec.Counts) []*uint64 {
	return []*uint64{
		&c.Puts, &c.Gets, &c.Redeliveries, &c.Acks, &c.Routed, &c.DeadLettered, &c.Overwritten, &c.Expired, &c.Exhausted,
		&c.NotEmptyEvents, &c.NotFullEvents, &c.HoldsExpired,
	}
}

type saver struct {
	*frameWriter
	now    time.Duration
	queues map[*store]int
	pools  map[*pool]int
	shared map[*block]int
}

// writeState needs mu. It copies no more than a frame at a time.
func (h *Host) writeState(to io.Writer, at time.Time) error {
	s := saver{newFrameWriter(to), clock(), map[*store]int{}, map[*pool]int{}, map[*block]int{}}
	s.number(uint64(at.UnixNano()))
	s.size(len(h.queues))
	for q := range h.allQueues {
		s.queue(q)
	}
	for q := range h.allQueues {
		s.queueList(q.deadLetters())
		s.queueList(q.routes)
	}
	for q := range h.allQueues {
		s.items(q)
	}
	return s.close()
}

// allQueues yields the queues by name.
func (h *Host) allQueues(yield func(*store) bool) {
	for q := h.byName.after(""); q != nil && yield(q); {
		q = h.byName.after(q.name)
	}
}

func (s *saver) number(n uint64) {
	var b [binary.MaxVarintLen64]byte
	s.write(binary.AppendUvarint(b[:0], n))
}

func (s *saver) size(n int) { s.number(uint64(n)) }

func (s *saver) flag(set bool) { s.number(codec.Flagged(set, 0)) }

func (s *saver) bytes(b []byte) {
	s.size(len(b))
	s.write(b)
}

func (s *saver) queueList(queues []*store) {
	s.size(len(queues))
	for _, q := range queues {
		s.size(s.queues[q])
	}
}

func (s *saver) queue(q *store) {
	s.queues[q] = len(s.queues)
	s.bytes([]byte(q.name))
	s.bytes([]byte(q.generation))
	var encoded codec.Encoder
	settings := codec.Settings(q.settings)
	settings.DeadLetterID, settings.SharePoolID = 0, min(q.SharePoolID, 1) // they were handles of the creator
	settings.Encode(&encoded)
	s.bytes(encoded)
	s.flag(q.writeClosed)
	for _, count := range savedCounts(new(q.showCounts())) {
		s.number(*count)
	}
	s.pool(q.pool)
}

func (s *saver) pool(p *pool) {
	if index, known := s.pools[p]; known {
		s.size(index)
		return
	}
	s.size(len(s.pools))
	s.pools[p] = len(s.pools)
	s.size(p.size)
	s.size(p.least)
}

func (s *saver) items(q *store) {
	for it := q.backlog.first; it != nil; it = it.next {
		s.item(it, placeWaiting)
	}
	for _, it := range q.backlog.again {
		s.item(it, placeReturned)
	}
	for h := range q.consumers.holders.all {
		slots := h.session.holds.slots
		for slot := h.held.first; slot != 0; slot = slots[slot-1].next {
			s.item(slots[slot-1].item, placeReturned)
		}
	}
	if r := q.parkedOnRoutes.first(); r != nil { // they all move the same item
		s.item(r.moving, placeRouting)
	}
	for r := range q.parkedDeadLetters.all {
		s.item(r.moving, placeDeadLetter)
	}
	s.size(0)
}

func (s *saver) item(it *item, place int) {
	s.size(place)
	s.number(it.sequence)
	s.number(uint64(it.deliveries))
	if it.queue.MaxAge > 0 {
		s.number(uint64(max(it.deadline-s.now, 0)))
	}
	if place >= placeRouting {
		s.number(it.move.number)
	}
	if place == placeRouting {
		var pending []*store
		for r := range it.queue.parkedOnRoutes.all {
			pending = append(pending, r.queue)
		}
		s.flag(it.move.arrived)
		s.queueList(pending)
	}
	s.bytes(it.Header())
	s.payload(&it.payload)
}

func (s *saver) payload(p *payload) {
	b := p.block
	index, before := s.shared[b]
	switch {
	case b == nil:
		s.size(storedInline)
		s.bytes(p.Inline())
		return
	case before:
		s.size(storedBefore)
		s.size(index)
		return
	case b.refs > 1:
		s.size(storedSharedBlock)
		s.shared[b] = len(s.shared)
	default:
		s.size(storedBlock)
	}
	s.pool(b.pool)
	s.bytes(p.pooledBytes())
}

// pooledBytes is only for a host that has a state file.
func (p *payload) pooledBytes() []byte { return p.block.pool.bytes[p.block.offset:][:p.size] }
