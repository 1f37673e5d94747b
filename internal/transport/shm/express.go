package shm

import (
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A frame that fills one slot is written and read here with no call on the way, since the registers that Go
// saves around calls are most of what such a frame would cost. Any other takes the general methods.

// Write implements transport.Sender.
func (l *Link) Write(kind wire.Kind, a uint64, payload []byte) (position uint64, sent bool) {
	w := &l.out
	at := w.at.slot
	if len(payload) > slotPayload || at+prefetchSlots >= w.limit.slot || w.stale[(at+1)%ringSlots] {
		return l.writeAny(kind, a, payload)
	}
	head := &w.slots[at%ringSlots]
	head.a, head.b = a, 0
	sys.CopyShort(head.payload[:], payload)
	sys.RaceRelease(w.raceChannel)
	sys.StoreRelease(&head.stamp, uint64(newStamp(at, kind, len(payload)))) // releases the frame, as in Commit
	w.at.slot = at + 1
	if at%prefetchSlots == 0 {
		w.prefetch(at + prefetchSlots)
	}
	if l.unserved(&w.wantData, &w.seen) {
		l.ring()
		return w.at.slot, l.delivers()
	}
	return w.at.slot, true
}

func (l *Link) writeAny(kind wire.Kind, a uint64, payload []byte) (position uint64, sent bool) {
	place, ok := l.Reserve(wire.Header{Kind: kind, A: a}, len(payload))
	if !ok {
		return 0, false
	}
	copy(place, payload)
	return l.Commit(), l.Flush()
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
	if n > slotPayload || at >= r.freeAt.slot {
		return l.readAny(gotA, buf[:n])
	}
	sys.CopyShort(buf, head.payload[:n])
	r.at.slot = at + 1
	sys.StoreRelease(&r.taken.Uint64, r.at.pack())
	return gotA, n
}

func (l *Link) readAny(a uint64, buf []byte) (uint64, int) {
	l.in.length = copy(buf, l.in.payload(l.in.at, len(buf)))
	l.Release()
	return a, len(buf)
}

// Watch implements transport.Receiver.
func (l *Link) Watch(looks int, stop *atomic.Int32) (looked int) {
	at := l.in.at.slot
	head := &l.in.slots[at%ringSlots]
	for looked < looks && stamp(head.stamp.Load()).vacant(at) && stop.Load() == 0 {
		looked++
	}
	return looked
}

// Expect implements transport.Sender.
func (l *Link) Expect() { sys.PrefetchWrite(&l.out.slots[l.out.at.slot%ringSlots].stamp, 1) }
