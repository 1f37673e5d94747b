package host

import (
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// An item is an Item at the host. It counts toward the bound of its queue from its put until it is retired.
type item struct {
	queue      *store
	next       *item
	sequence   uint64
	deadline   time.Duration // if the queue has a MaxAge
	deliveries uint32

	payload

	move *move // while it is on its way to other queues
}

// A payload is what an item is made of.
type payload struct {
	codec.Record
	block *block // has the payload, unless that is inline
	size  int
}

// spareItems keeps retired items, with their bytes, for the next puts.
type spareItems struct {
	first *item
	len   int
}

const maxSpareItems = 2048

func (s *spareItems) newItem(p *payload) *item {
	it := s.first
	if it == nil {
		it = new(item)
	} else {
		s.first, it.next = it.next, nil
		s.len--
	}
	// A short item must not keep a long one's memory, which no bound would count.
	if n := len(p.Bytes); cap(it.Bytes) < n || cap(it.Bytes) > 2*n+alignment {
		it.Bytes = make([]byte, n)
	} else {
		it.Bytes = it.Bytes[:n]
	}
	copy(it.Bytes, p.Bytes)
	it.HeaderSize, it.size, it.deliveries = p.HeaderSize, p.size, 0
	if p.block != nil {
		it.block = p.block
		it.block.refs++
	}
	return it
}

func (s *spareItems) free(it *item) {
	if it.block != nil {
		it.block.release()
		it.block = nil
	}
	ended := it.queue.ended != nil
	if it.queue = nil; s.len < maxSpareItems && !ended {
		s.first, it.next = it, s.first
		s.len++
	}
}

// A backlog is the items that wait for a get, in the order of their puts.
type backlog struct {
	again       itemHeap // those that came back, all older than the others
	first, last *item

	len, bytes int
	pooled     int // the bytes of their blocks, as far as those are in their queue's own pool
}

func (b *backlog) push(it *item) {
	if b.last == nil {
		b.first = it
	} else {
		b.last.next = it
	}
	b.last = it
	b.count(it, 1)
}

// restore returns an item to its place.
func (b *backlog) restore(it *item) {
	b.again.push(it)
	b.count(it, 1)
}

// oldest returns nil if there is none.
func (b *backlog) oldest() *item {
	if len(b.again) == 0 {
		return b.first
	}
	return b.again[0]
}

// all yields the items, roughly oldest first.
func (b *backlog) all(yield func(*item) bool) {
	for _, it := range b.again {
		if !yield(it) {
			return
		}
	}
	for it := b.first; it != nil && yield(it); {
		it = it.next
	}
}

func (b *backlog) pop() *item {
	it := b.first
	if len(b.again) > 0 {
		it = b.again.pop()
	} else if b.first, it.next = it.next, nil; b.first == nil {
		b.last = nil
	}
	b.count(it, -1)
	return it
}

func (b *backlog) count(it *item, sign int) {
	b.len += sign
	b.bytes += sign * it.size
	if it.block != nil && it.block.pool == it.queue.pool {
		b.pooled += sign * it.block.size
		if sign > 0 {
			it.block.pool.trial.reconsider(it.block)
		}
	}
}

// An itemHeap has its oldest item first.
type itemHeap []*item

func (h *itemHeap) push(it *item) {
	items, i := append(*h, it), len(*h)
	for ; i > 0 && it.sequence < items[(i-1)/2].sequence; i = (i - 1) / 2 {
		items[i] = items[(i-1)/2]
	}
	items[i], *h = it, items
}

func (h *itemHeap) pop() *item {
	items, n := *h, len(*h)-1
	oldest, last, i := items[0], items[n], 0
	for child := 1; child < n; i, child = child, 2*child+1 {
		if child+1 < n && items[child+1].sequence < items[child].sequence {
			child++
		}
		if last.sequence < items[child].sequence {
			break
		}
		items[i] = items[child]
	}
	items[i] = last
	items[n], *h = nil, items[:n]
	return oldest
}
