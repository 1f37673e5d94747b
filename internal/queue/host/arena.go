package host

// alignment is that of every block: a cache line.
const alignment = 64

func aligned(size int) int { return max((size+alignment-1)&^(alignment-1), alignment) }

// A block is a range of a pool. It is free if nothing refers to it.
type block struct {
	pool         *pool
	offset, size int
	refs         int

	before, after *block // its neighbours in the pool
	amongFree     node[int, *block]
	inTrial       trialBlock
}

// An arena hands out blocks of any size. No two free ones are neighbours.
type arena struct {
	blocks tree[int, *block] // the free ones by offset; the need of each is its size, negated
	free   int               // bytes
}

// find returns a free block of at least this size, or nil. It chooses the lowest, so that few pages are ever touched.
func (a *arena) find(size int) *block { return a.blocks.firstWithin(-aligned(size)) }

// widest returns the size of the largest free block.
func (a *arena) widest() int {
	if b := a.blocks.smallest(); b != nil {
		return b.size
	}
	return 0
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
	next := b.after
	b.size += next.size
	if b.after = next.after; b.after != nil {
		b.after.before = b
	}
	*next = block{} // a trial may still point to it, and must not keep a chain of old blocks in memory
}

func (a *arena) list(b *block) {
	a.blocks.put(&b.amongFree, b.offset, -b.size, b)
	a.free += b.size
}

func (a *arena) unlist(b *block) {
	a.blocks.remove(&b.amongFree)
	a.free -= b.size
}
