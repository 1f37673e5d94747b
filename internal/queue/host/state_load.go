package host

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// A loader reads what a saver wrote, and trusts none of it. It keeps its first error, after which it reads zeros.
type loader struct {
	host *Host
	from *frameReader
	err  error

	header        [codec.MaxHeader]byte // of the current item
	now, downtime time.Duration
	queues        []*store
	pools         []*pool
	shared        []*item     // the first item of each shared block
	moves         []savedMove // they start once every queue has its items
}

// A savedMove is an item that waits for room in other queues.
type savedMove struct {
	*move
	item *item
	ends []*store
}

// readState fills a new host. It needs mu. After an error the host is of no use, and has no memory to free.
func (h *Host) readState(from io.Reader, now time.Time) (savedAt time.Time, err error) {
	frames, err := newFrameReader(from)
	if err != nil {
		return savedAt, err
	}
	l := &loader{host: h, from: frames, now: clock()}
	savedAt = time.Unix(0, int64(l.number(math.MaxUint64)))
	l.downtime = max(now.Sub(savedAt), 0)
	l.contents()
	if l.err != nil {
		for _, p := range l.pools {
			p.close()
		}
		return savedAt, l.err
	}
	slices.SortFunc(l.moves, func(a, b savedMove) int { return cmp.Compare(a.number, b.number) })
	for _, m := range l.moves {
		m.item.moveTo(m.ends, m.move)
	}
	for _, q := range l.queues {
		h.touch(q)
	}
	h.settle()
	return savedAt, nil
}

func (l *loader) contents() {
	for n := l.size(math.MaxInt); n > 0 && l.err == nil; n-- {
		l.queue()
	}
	for _, q := range l.queues {
		l.links(q)
	}
	for _, q := range l.queues {
		for place := l.size(placeDeadLetter); place != 0; place = l.size(placeDeadLetter) {
			l.item(q, place)
		}
	}
	if l.err != nil {
		return
	}
	if _, err := l.from.ReadByte(); !errors.Is(err, io.EOF) {
		l.fail(cmp.Or(err, damaged("more follows its last item")))
	}
}

// fail reports whether there has been an error, now or before.
func (l *loader) fail(err error) bool {
	if l.err == nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
		err = errCutShort
	}
	l.err = cmp.Or(l.err, err)
	return l.err != nil
}

// refuse is fail for something that no host writes.
func (l *loader) refuse(wrong bool, what string) bool {
	if wrong {
		l.fail(damaged(what))
	}
	return l.err != nil
}

func (l *loader) number(most uint64) uint64 {
	if l.err != nil {
		return 0
	}
	n, err := binary.ReadUvarint(l.from)
	if err == nil && n > most {
		err = fmt.Errorf("it has the number %d where a %d-bit host takes at most %d", n, bits.UintSize, most)
	}
	if l.fail(err) {
		return 0
	}
	return n
}

func (l *loader) size(most int) int { return int(l.number(uint64(most))) }
func (l *loader) flag() bool        { return l.number(1) == 1 }

func (l *loader) read(b []byte) []byte {
	if l.err == nil {
		_, err := io.ReadFull(l.from, b)
		l.fail(err)
	}
	return b
}

func (l *loader) bytes(most int) []byte { return l.read(make([]byte, l.size(most))) }

func (l *loader) queueList(most int) (queues []*store) {
	for range l.size(most) {
		q := l.queues[l.size(len(l.queues)-1)]
		l.refuse(slices.Contains(queues, q), "a list has a queue twice")
		queues = append(queues, q)
	}
	return queues
}

func (l *loader) queue() {
	h, name, generation := l.host, string(l.bytes(codec.MaxName)), string(l.bytes(codec.MaxName))
	s, err := readSettings(&codec.Decoder{Data: l.bytes(codec.MaxMessage)})
	if l.fail(cmp.Or(codec.CheckName(name), codec.CheckName(generation), err)) || l.refuse(h.queues[name] != nil, "two queues have one name") {
		return
	}
	q, err := h.newStore(name, generation, s)
	if l.fail(err) {
		return
	}
	q.writeClosed = l.flag()
	for _, count := range savedCounts(&q.counts) {
		*count = l.number(math.MaxUint64)
	}
	q.pool = l.pool()
	if l.err != nil || l.fail(cmp.Or(q.completeItemSize(q.pool.size), h.checkMemory(q.footprint()))) {
		return
	}
	q.pool.queues++
	h.add(q)
	l.queues = append(l.queues, q)
}

// pool returns nil after an error.
func (l *loader) pool() *pool {
	if index := l.size(len(l.pools)); l.err == nil && index < len(l.pools) {
		return l.pools[index]
	}
	size := l.size(aligned(mostPoolBytes))
	least := l.size(size)
	if l.refuse(size != aligned(size) || least != aligned(least), "a pool has a wrong size") || l.fail(l.host.checkMemory(int64(size))) {
		return nil
	}
	p, err := l.host.makePool(size, least)
	if l.fail(err) {
		return nil
	}
	l.pools = append(l.pools, p)
	return p
}

func (l *loader) links(q *store) {
	deadLetters, routes := l.queueList(1), l.queueList(codec.MaxRoutes)
	for _, to := range slices.Concat(deadLetters, routes) {
		if l.fail(q.mayLeadTo(to)) {
			return
		}
	}
	q.setOnward(routes, cmp.Or(deadLetters...))
}

func (l *loader) item(q *store, place int) {
	it := &item{queue: q, sequence: l.number(math.MaxUint64), deliveries: uint32(l.number(math.MaxUint32))}
	if q.MaxAge > 0 {
		it.deadline = later(l.now, max(time.Duration(l.number(math.MaxInt64))-l.downtime, 0))
	}
	if place >= placeRouting {
		l.move(it, place)
	}
	l.payload(it)
	if l.refuse(q.items == q.MaxItems || it.size > min(q.MaxItemSize, q.MaxBytes-q.bytes), "a queue is beyond its bounds") {
		return
	}
	q.items++
	q.bytes += it.size
	switch place {
	case placeWaiting:
		q.backlog.push(it)
	case placeReturned: // even after its last delivery, which the end of the host may have cut short
		q.backlog.restore(it)
	}
}

func (l *loader) move(it *item, place int) {
	q, m := it.queue, &move{number: l.number(math.MaxUint64), deadLetter: place == placeDeadLetter}
	ends := q.deadLetters()
	if !m.deadLetter {
		m.arrived, ends = l.flag(), l.queueList(codec.MaxRoutes)
		noRoute := func(to *store) bool { return !slices.Contains(q.routes, to) }
		l.refuse(q.routing || slices.ContainsFunc(ends, noRoute), "an item is on a route that cannot be")
		q.routing = true
	}
	l.refuse(len(ends) == 0, "an item is on its way to no queue")
	l.moves = append(l.moves, savedMove{m, it, ends})
}

func (l *loader) payload(it *item) {
	header := l.read(l.header[:l.size(codec.MaxHeader)])
	inline := 0
	switch storage := l.size(storedBefore); storage {
	case storedInline:
		inline = l.size(codec.InlineSize)
		it.size = inline
	case storedBefore:
		if index := l.size(len(l.shared)); !l.refuse(index == len(l.shared), "an item refers to no block") {
			it.block, it.size = l.shared[index].block, l.shared[index].size
			it.block.refs++
		}
	case storedSharedBlock:
		l.shared = append(l.shared, it)
		fallthrough
	default:
		l.block(it)
	}
	it.Bytes = make([]byte, len(header)+inline)
	it.HeaderSize = copy(it.Bytes, header)
	l.read(it.Inline())
}

func (l *loader) block(it *item) {
	p := l.pool()
	it.size = l.size(it.queue.MaxItemSize)
	if l.err != nil || l.fail(p.ensureRegion()) {
		return
	}
	if p.arena.widest() < aligned(it.size) {
		l.fail(fmt.Errorf("the items of %q do not fit in a pool of %d bytes", it.queue.name, p.size))
		return
	}
	it.block = p.arena.take(it.size)
	l.read(it.pooledBytes())
}
