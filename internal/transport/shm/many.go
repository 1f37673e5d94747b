package shm

import (
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// WriteMany implements transport.Ring. The first frame is published last, so the reader does not take each cache line away
// just before it is written.
func (l *Link) WriteMany(batch []wire.Outgoing) (written int, position uint64) {
	w := &l.out
	first, at := w.at.slot, w.at.slot
	if at+uint64(len(batch)) >= w.limit.slot {
		l.findRoom(0)
	}
	limit := w.limit.slot
	slots, ring := w.slots[:], w.ring[:] // checking a pointer for nil would load the first slot each time
	for ; written < len(batch); written++ {
		m := &batch[written]
		n, index := len(m.Buf), at%ringSlots
		if n > transport.MaxMany || m.Sync || at+2 > limit || !sys.OnHeap(m.Buf) {
			break
		}
		head := &slots[index]
		sys.CopyShort(ring[index*slotSize+headerSize:][:transport.MaxMany], m.Buf)
		head.a, head.b = m.Tag, m.Data
		if written > 0 {
			sys.StoreRelease(&head.stamp, uint64(newStamp(at, wire.Eager, n)))
		}
		w.stale[index] = false
		if at++; n > slotSize-headerSize {
			w.stale[at%ringSlots] = true
			at++
		}
	}
	if written == 0 {
		return 0, 0
	}
	w.clear(at)
	sys.RaceRelease(w.raceChannel)
	sys.StoreRelease(&slots[first%ringSlots].stamp, uint64(newStamp(first, wire.Eager, len(batch[0].Buf)))) // releases them all
	w.at.slot, w.unflushed = at, true
	for s := at + prefetchSlots; s < min(2*at-first+prefetchSlots, limit); s += prefetchSlots {
		w.prefetch(s)
	}
	return written, at
}

// ReadMany implements transport.Ring.
func (l *Link) ReadMany(tag, ignore uint64, buf []byte, out []transport.Frame) (read int) {
	r := &l.in
	at, slots, ring := r.at.slot, r.slots[:], r.ring[:]
	for ; read < len(out); read++ {
		index := at % ringSlots
		head := &slots[index]
		s := stamp(head.stamp.Load()) // acquires the frame, as in Poll
		n := s.length()
		if s != newStamp(at, wire.Eager, n) || n > transport.MaxMany || n > len(buf) {
			break
		}
		sys.RaceAcquire(r.raceChannel)
		a := atomic.LoadUint64(&head.a)
		if (a^tag)&^ignore != 0 {
			break
		}
		out[read] = transport.Frame{A: a, B: atomic.LoadUint64(&head.b), Len: n}
		sys.CopyShort(buf, ring[index*slotSize+headerSize:][:n])
		buf, at = buf[n:], at+1
		if n > slotSize-headerSize { // a branch, so that the next load need not wait for this one
			at++
		}
	}
	if read > 0 {
		r.at.slot = at
		r.publish()
		if at >= r.freeAt.slot {
			l.free()
		}
	}
	return read
}
