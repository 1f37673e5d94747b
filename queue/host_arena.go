package queue

import "math/bits"

// alignment is that of every block: a cache line.
const alignment = 64

func aligned(size int) int { return max((size+alignment-1)&^(alignment-1), alignment) }

// A block is a range of a pool. It is free if nothing refers to it.
type block struct {
	pool         *pool
	offset, size int
	refs         int

	before, after      *block // its neighbours in the pool
	prevFree, nextFree *block
}

// An arena hands out blocks of any size. No two free ones are neighbours, and each is on the list for its power of two.
type arena struct {
	classes [bits.UintSize]*block
	free    int // bytes
}

func classOf(size int) int { return bits.Len(uint(size)) - 1 }

// find returns a free block of at least this size, or nil. It prefers the last one freed of about that size, whose
// pages have been touched, and searches a list only if there is no other way.
func (a *arena) find(size int) *block {
	size = aligned(size)
	class := classOf(size)
	for _, b := range a.classes[class:] {
		if b != nil && b.size >= size {
			return b
		}
	}
	b := a.classes[class]
	for b != nil && b.size < size {
		b = b.nextFree
	}
	return b
}

// take needs find to succeed.
func (a *arena) take(size int) *block {
	b := a.find(size)
	a.unlist(b)
	if size = aligned(size); b.size > size {
		rest := &block{pool: b.pool, offset: b.offset + size, size: b.size - size, before: b, after: b.after}
		if b.size, b.after = size, rest; rest.after != nil {
			rest.after.before = rest
		}
		a.list(rest)
	}
	b.refs = 1
	return b
}

func (a *arena) give(b *block) {
	if next := b.after; next != nil && next.refs == 0 {
		a.unlist(next)
		b.absorbNext()
	}
	if prev := b.before; prev != nil && prev.refs == 0 {
		a.unlist(prev)
		prev.absorbNext()
		b = prev
	}
	a.list(b)
}

func (b *block) absorbNext() {
	b.size += b.after.size
	if b.after = b.after.after; b.after != nil {
		b.after.before = b
	}
}

func (a *arena) list(b *block) {
	head := &a.classes[classOf(b.size)]
	if b.prevFree, b.nextFree = nil, *head; b.nextFree != nil {
		b.nextFree.prevFree = b
	}
	*head = b
	a.free += b.size
}

func (a *arena) unlist(b *block) {
	if b.prevFree == nil {
		a.classes[classOf(b.size)] = b.nextFree
	} else {
		b.prevFree.nextFree = b.nextFree
	}
	if b.nextFree != nil {
		b.nextFree.prevFree = b.prevFree
	}
	a.free -= b.size
}
