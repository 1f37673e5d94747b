package host

import (
	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// A pool is the memory for the buffers of one or more queues. It lasts while it has a queue, or a block is in use.
type pool struct {
	host   *Host
	id     uint64
	size   int
	least  int // the size to which it may shrink when it is made
	arena  arena
	region *weft.Region // see mostLazyBytes
	// bytes is the region's, if the host has a state file. It is retained until the last save, since the domain may close first.
	bytes  []byte
	queues int
	takers waitLine
	known  map[*session]struct{} // those that have its key

	watching tree[string, *store] // see watchPool
	trial    trial
}

func (h *Host) newPool(size, least int) *pool {
	h.lastPool++
	p := &pool{host: h, id: h.lastPool, least: least, known: map[*session]struct{}{}}
	p.resize(size)
	return p
}

// take needs a block of this size to be free.
func (p *pool) take(size int) (*block, error) {
	if err := p.ensureRegion(); err != nil {
		return nil, err
	}
	return p.arena.take(size), nil
}

func (p *pool) ensureRegion() error {
	if p.region != nil {
		return nil
	}
	return p.allocate()
}

func (b *block) release() {
	p := b.pool
	p.trial.reconsider(b)
	if b.refs--; b.refs == 0 {
		p.arena.give(b)
	}
	p.changed() // even if an item still has the block, a queue that overwrites may now be able to free it
}

func (p *pool) leave(q *store) {
	p.queues--
	p.trial.failedFor = nil
	p.watching.remove(&q.amongWatching)
	p.changed()
}

// changed touches only the queues that can now go on. No watcher can while a request waits for a buffer.
func (p *pool) changed() {
	if r := p.takers.first(); r != nil {
		p.host.touch(r.queue)
		return
	}
	widest := p.arena.widest()
	for q := p.watching.firstWithin(widest); q != nil; q = p.watching.firstWithin(widest) {
		p.watching.remove(&q.amongWatching)
		p.host.touch(q)
	}
	if p.queues == 0 && p.arena.free == p.size {
		p.close()
	}
}

func (p *pool) close() {
	h := p.host
	h.reserved -= int64(p.size)
	for s := range p.known {
		delete(s.pools, p)
		s.notify(codec.NoticePoolClosed, p.id)
	}
	if release := h.retained[p]; release != nil {
		release()
		delete(h.retained, p)
	}
	switch {
	case p.region == nil:
	case h.closed:
		_ = p.region.Close()
	default:
		h.running.Go(func() { _ = p.region.Close() }) // freeing its pages takes a while
	}
}

// key gives the key of a pool to whoever holds something in it.
func (r *request) key() error {
	block := r.session.blockOf(r.args.Uint64())
	if block == nil {
		return codec.ErrNotHeld
	}
	r.reply.Bytes(block.pool.region.Key())
	return nil
}

// blockOf returns nil if the hold has no block. Otherwise the client will hear when its pool is closed.
func (s *session) blockOf(id uint64) *block {
	h := s.holds.find(id)
	if h == nil {
		return nil
	}
	b := h.block
	if h.item != nil {
		b = h.item.block
	}
	if b != nil {
		s.pools[b.pool], b.pool.known[s] = struct{}{}, struct{}{}
	}
	return b
}
