package shm

import (
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A short frame is written and read here with no call on the way, since the registers that Go saves around
// calls are most of what it would cost. Any other takes the general methods.
const maxShort = 2*slotSize - headerSize

// Write implements transport.Link.
func (l *Link) Write(h wire.Header, payload []byte) (position uint64, sent bool) {
	w := &l.out
	at, slots := w.at.slot, slotsFor(len(payload))
	behind := at + slots
	if len(payload) > maxShort || behind > w.limit.slot {
		return l.writeLong(h, payload)
	}
	w.clear(behind)
	head := &w.slots[at%ringSlots]
	sys.CopyShort(w.inline(at)[:maxShort], payload)
	head.a, head.b = h.A, h.B
	sys.RaceRelease(w.raceChannel)
	sys.StoreRelease(&head.stamp, uint64(newStamp(at, h.Kind, len(payload)))) // releases the frame, as in Commit

	w.stale[(at+1)%ringSlots] = slots > 1
	w.at.slot, w.usual, w.replying = behind, slots, true
	if at^behind >= prefetchSlots {
		w.prefetch(behind)
	}
	w.unflushed = l.requested(&w.wantData, w.seen)
	return w.at.slot, !w.unflushed
}

func (l *Link) writeLong(h wire.Header, payload []byte) (position uint64, sent bool) {
	w := &l.out
	at := w.at
	if place, ok := l.Reserve(h, len(payload)); ok {
		w.fill(place, payload)
		position = l.Commit()
		w.usual, w.usualBulk, w.replying = position-at.slot, min(w.at.bulk-at.bulk, minPiece), true
		w.unflushed = l.requested(&w.wantData, w.seen)
	}
	if len(payload) >= minPiece {
		_, _ = l.Flush() // a reader that sleeps should start on this piece now
	}
	return position, position != 0 && !w.unflushed && l.err == nil
}

// Read implements transport.Link.
func (l *Link) Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA, b uint64, n int) {
	r := &l.in
	at := r.at.slot
	head := &r.slots[at%ringSlots]
	s := stamp(head.stamp.Load()) // acquires the frame, as in Poll
	n = s.length()
	if s != newStamp(at, kind, n) || n > len(buf) {
		return 0, 0, -1
	}
	sys.RaceAcquire(r.raceChannel)
	gotA, b = atomic.LoadUint64(&head.a), atomic.LoadUint64(&head.b)
	if (gotA^a)&^ignore != 0 {
		return 0, 0, -1
	}
	if n > maxShort || at >= r.freeAt.slot {
		return l.readLong(gotA, b, buf[:n])
	}
	sys.CopyShort(buf, r.inline(at)[:n])
	r.usual = slotsFor(n)
	r.at.slot = at + r.usual
	r.publish()
	if l.out.replying {
		l.out.prefetchReply()
	}
	return gotA, b, n
}

func (l *Link) readLong(a, b uint64, buf []byte) (uint64, uint64, int) {
	r := &l.in
	at := r.at.slot
	r.length = copy(buf, r.payload(r.at, len(buf)))
	l.Release()
	r.usual = r.at.slot - at
	return a, b, len(buf)
}

// NextTag implements transport.Ring.
func (l *Link) NextTag() (tag uint64, ok bool) {
	at := l.in.at.slot
	head := &l.in.slots[at%ringSlots]
	if s := stamp(head.stamp.Load()); s != newStamp(at, wire.Eager, s.length()) {
		return 0, false
	}
	return atomic.LoadUint64(&head.a), true
}

// Watch implements transport.Ring. It also loads the other slots that a frame like the last would fill,
// so that their cache lines travel together with the first and not after it.
func (l *Link) Watch(polls int, stop *atomic.Int32) (polled int) {
	if l.out.usualBulk != 0 {
		l.out.prefetchBulk(l.out.usualBulk)
	}
	r := &l.in
	at := r.at.slot
	for ; polled < polls && stamp(r.slots[at%ringSlots].stamp.Load()).vacant(at) && stop.Load() == 0; polled++ {
		sys.Pause() // polling more often only takes the line away from a writer that is about to use it
		for s := at + 1; s < at+r.usual; s++ {
			r.slots[s%ringSlots].stamp.Load()
		}
	}
	return polled
}

// prefetchReply follows the first frame that is read after a write, which will probably be answered. The peer is polling
// the next slot, so a store has to fetch it first. This lets that overlap with the program's work on its answer.
func (w *writer) prefetchReply() {
	w.replying = false
	sys.PrefetchWrite(&w.slots[w.at.slot%ringSlots].stamp, max(int(w.usual), 1))
}
