package shm

import (
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A short frame is written and read here with no call on the way, since the registers that Go saves around
// calls are most of what it would cost. Any other takes the general methods.
const maxShort = 2*slotSize - headerSize

// Write implements transport.Sender.
func (l *Link) Write(kind wire.Kind, a uint64, payload []byte) (position uint64, sent bool) {
	w := &l.out
	at, slots := w.at.slot, slotsFor(len(payload))
	behind := at + slots
	if len(payload) > maxShort || behind > w.limit.slot {
		return l.writeAny(kind, a, payload)
	}
	w.clear(behind)
	head := &w.slots[at%ringSlots]
	sys.CopyShort(w.inline(at)[:maxShort], payload)
	head.a, head.b = a, 0
	sys.RaceRelease(w.raceChannel)
	sys.StoreRelease(&head.stamp, uint64(newStamp(at, kind, len(payload)))) // releases the frame, as in Commit

	w.stale[(at+1)%ringSlots] = slots > 1
	w.at.slot, w.usual = behind, slots
	if at^behind >= prefetchSlots {
		w.prefetch(behind)
	}
	if l.unserved(&w.wantData, &w.seen) {
		l.ring()
		return w.at.slot, l.delivers()
	}
	return w.at.slot, true
}

func (l *Link) writeAny(kind wire.Kind, a uint64, payload []byte) (position uint64, sent bool) {
	at := l.out.at
	place, ok := l.Reserve(wire.Header{Kind: kind, A: a}, len(payload))
	if !ok {
		return 0, false
	}
	l.out.fill(place, payload)
	position = l.Commit()
	l.out.usual, l.out.usualBulk = position-at.slot, l.out.at.bulk-at.bulk
	return position, l.Flush()
}

// Read implements transport.Receiver.
func (l *Link) Read(kind wire.Kind, a, ignore uint64, buf []byte) (gotA uint64, n int) {
	r := &l.in
	at := r.at.slot
	head := &r.slots[at%ringSlots]
	s := stamp(head.stamp.Load()) // acquires the frame, as in Poll
	n = s.length()
	if s != newStamp(at, kind, n) || n > len(buf) {
		return 0, -1
	}
	sys.RaceAcquire(r.raceChannel)
	gotA = atomic.LoadUint64(&head.a)
	if (gotA^a)&^ignore != 0 {
		return 0, -1
	}
	if n > maxShort || at >= r.freeAt.slot {
		return l.readAny(gotA, buf[:n])
	}
	sys.CopyShort(buf, r.inline(at)[:n])
	r.usual = slotsFor(n)
	r.at.slot = at + r.usual
	sys.StoreRelease(&r.taken.Uint64, r.at.pack())
	return gotA, n
}

func (l *Link) readAny(a uint64, buf []byte) (uint64, int) {
	r := &l.in
	at := r.at.slot
	r.length = copy(buf, r.payload(r.at, len(buf)))
	l.Release()
	r.usual = r.at.slot - at
	return a, len(buf)
}

// Watch implements transport.Receiver. It also looks at the other slots that a frame like the last would fill,
// so that their cache lines travel together with the first and not after it.
func (l *Link) Watch(looks int, stop *atomic.Int32) (looked int) {
	if l.out.usualBulk != 0 {
		l.out.prefetchBulk(l.out.usualBulk)
	}
	r := &l.in
	at := r.at.slot
	for ; looked < looks && stamp(r.slots[at%ringSlots].stamp.Load()).vacant(at) && stop.Load() == 0; looked++ {
		sys.Pause() // looking more often only takes the line away from a writer that is about to use it
		for s := at + 1; s < at+r.usual; s++ {
			r.slots[s%ringSlots].stamp.Load()
		}
	}
	return looked
}

// Expect implements transport.Sender. The peer is polling the next slot, so a store to it has to fetch it
// first; this lets that overlap with the program's work on its answer.
func (l *Link) Expect() {
	w := &l.out
	sys.PrefetchWrite(&w.slots[w.at.slot%ringSlots].stamp, max(int(w.usual), 1))
}
