package host

import "github.com/weft/weft/internal/queue/codec"

// A queue that overwrites drops items for a buffer too, since a producer would otherwise wait for a consumer after all.
// But a buffer needs one unbroken range, and other blocks may lie between those of its items. So a trial first finds out
// whether dropping would help.

// A trial is the latest one of a pool. It goes through a queue's waiting items as if it dropped them.
type trial struct {
	number uint64
	// If it has failed, the queue for which it did and the size. That stays so until a block changes that it could not free.
	failedFor *store
	size      int
}

// A trialBlock is a block as a trial sees it. It is out of date if it has another trial's number.
type trialBlock struct {
	number   uint64
	refs     int
	otherEnd *block // of the free range that starts or ends with this block
}

// makePoolRoom reports whether the pool has a block of this size, and drops items only if it then has.
func (q *store) makePoolRoom(size int) bool {
	if !q.canMakePoolRoom(size) {
		return false
	}
	for q.pool.arena.widest() < aligned(size) {
		q.retire(q.backlog.pop(), &q.counts.Overwritten)
	}
	return true
}

func (q *store) canMakePoolRoom(size int) bool {
	p := q.pool
	switch size = aligned(size); {
	case p.arena.widest() >= size:
		return true
	case !q.overwritesForPool(), p.arena.free+q.backlog.pooled < size, p.trial.failedFor == q && size >= p.trial.size:
		return false
	}
	p.trial = trial{number: p.trial.number + 1}
	for it := range q.backlog.all {
		if b := it.block; b != nil && b.pool == p && p.trial.release(b) >= size {
			return true
		}
	}
	p.trial.failedFor, p.trial.size = q, size
	return false
}

func (q *store) overwritesForPool() bool {
	return q.WhenFull == codec.Overwrite && q.backlog.pooled > 0
}

// release takes one reference from b, and returns the size of the free range that this would make.
func (t *trial) release(b *block) int {
	if t.see(b).refs--; b.inTrial.refs > 0 {
		return 0
	}
	first, last := b, b
	if b.before != nil && t.see(b.before).refs == 0 {
		first = b.before.inTrial.otherEnd
	}
	if b.after != nil && t.see(b.after).refs == 0 {
		last = b.after.inTrial.otherEnd
	}
	first.inTrial.otherEnd, last.inTrial.otherEnd = last, first
	return last.offset + last.size - first.offset
}

func (t *trial) see(b *block) *trialBlock {
	if b.inTrial.number != t.number {
		b.inTrial = trialBlock{number: t.number, refs: b.refs, otherEnd: b}
	}
	return &b.inTrial
}

// reconsider is for a block that has lost a reference, or whose item has come to wait in a queue. If the trial has
// freed that block already, nothing can have got better, so consumers drain a queue without a new trial for each item.
func (t *trial) reconsider(b *block) {
	if b.inTrial.number != t.number || b.inTrial.refs > 0 {
		t.failedFor = nil
	}
}
