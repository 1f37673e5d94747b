package shm

import (
	"sync/atomic"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// prefetchSlots is a power of two.
const prefetchSlots = 8

// A writer is the private state of an outgoing lane.
type writer struct {
	lane
	at        cursor        // of the next frame
	limit     cursor        // as far as it may go; one more slot is always free, for the end mark
	window    uint64        // how much of the bulk area may be in use
	reserved  stamp         // of the frame between Reserve and Commit
	a, b      uint64        // likewise
	usualBulk uint64        // how much of the bulk area the last Write took, until prefetchBulk
	rewound   bool          // the next payload in the bulk area is the first since Rewind
	unflushed bool          // without a new frame, a ring would only be answered by another
	replying  bool          // a frame was written since the last was read
	seen      uint64        // the latest wantData request
	blockedAt atomic.Uint64 // freed, when Reserve last found no room; atomic for Ready

	// stale marks the slots that hold something other than their last lap's stamp. Old payload there could
	// pose as a frame, so such a slot is cleared before the reader gets to it. Clearing them all would cost
	// a second cache line for every frame.
	stale [ringSlots]bool

	dirty     bool   // the bulk area may have pages
	trimmedAt uint64 // at.bulk at the last Trim
	takenThen uint64 // taken, likewise
	stores    storeChooser
}

// Reserve implements transport.Link.
func (l *Link) Reserve(h wire.Header, n int) ([]byte, bool) {
	w := &l.out
	at, behind := w.at, w.at.behind(n)
	if !w.fits(behind) {
		return l.reserveLater(h, n)
	}
	for s := at.slot + 1; s != behind.slot; s++ { // now, since the caller may write the payload and never commit it
		w.stale[s%ringSlots] = true
	}
	if n > maxInline {
		w.dirty = true
	}
	w.reserved, w.a, w.b = newStamp(at.slot, h.Kind, n), h.A, h.B
	return w.payload(at, n), true
}

func (w *writer) fits(behind cursor) bool {
	return behind.slot <= w.limit.slot && behind.bulk <= w.limit.bulk
}

func (l *Link) reserveLater(h wire.Header, n int) ([]byte, bool) {
	if !l.findRoom(n) {
		return nil, false
	}
	return l.Reserve(h, n)
}

// findRoom checks how far the reader has come, and reports whether a payload of n bytes now fits.
func (l *Link) findRoom(n int) bool {
	w := &l.out
	freed := w.freed.Load()
	used := w.at.lead(freed)
	if used.slot >= ringSlots || used.bulk > bulkSize {
		l.fail(errs.Protocolf("the peer claims to have read up to %#016x, which was never written", freed))
	}
	if l.err != nil {
		return false
	}
	w.limit = cursor{w.at.slot - used.slot + ringSlots - 1, w.at.bulk - used.bulk + w.window}
	if !w.fits(w.at.behind(n)) {
		w.blockedAt.Store(freed)
		return false
	}
	return true
}

// Commit implements transport.Link.
func (l *Link) Commit() uint64 {
	w := &l.out
	first, behind := w.at.slot, w.at.behind(w.reserved.length())
	w.clear(behind.slot)
	if w.rewound && behind.bulk != w.at.bulk {
		w.reserved, w.rewound = w.reserved|rewinds, false
	}
	// The reader is polling the first slot and takes it back at once, so it is written last and in one go.
	head := &w.slots[first%ringSlots]
	head.a, head.b = w.a, w.b
	sys.RaceRelease(w.raceChannel)
	sys.StoreRelease(&head.stamp, uint64(w.reserved)) // releases the frame to Poll

	w.at, w.unflushed = behind, true
	if first^behind.slot >= prefetchSlots {
		w.prefetch(behind.slot)
	}
	return behind.slot
}

// clear makes the slot at a position vacant, before the frame in front of it is published.
func (w *writer) clear(position uint64) {
	if next := position % ringSlots; w.stale[next] {
		w.stale[next] = false
		sys.StoreRelease(&w.slots[next].stamp, 0)
	}
}

// prefetch, called when position has entered a new group of prefetchSlots, takes over the cache lines of the next
// group if that is free. Every send ends in a fence, which would otherwise wait for its line to come from the
// reader's core.
func (w *writer) prefetch(position uint64) {
	if from := position&^(prefetchSlots-1) + prefetchSlots; from+prefetchSlots <= w.limit.slot {
		sys.PrefetchWrite(&w.slots[from%ringSlots].stamp, prefetchSlots)
	}
}

// prefetchBulk uses the wait for an answer to take over the cache lines for a payload of n bytes.
func (w *writer) prefetchBulk(n uint64) {
	if !w.stores.uncached && w.at.bulk+n <= w.limit.bulk {
		sys.PrefetchWrite(sys.View[atomic.Uint64](w.bulk[w.offset(w.at):]), int(n/bulkAlign))
	}
	w.usualBulk = 0
}

// Prefetch implements transport.Ring.
func (l *Link) Prefetch() { l.out.prefetchBulk(minPiece) }

// Flush implements transport.Link. Committed frames are already where they outlive this process.
func (l *Link) Flush() (sent bool, err error) {
	w := &l.out
	if w.unflushed {
		l.serve(&w.wantData, &w.seen)
	}
	w.unflushed = false
	return l.err == nil || l.taken() == w.at.slot, l.err
}

// minPiece is the smallest piece in which something long is sent, so that its two copies overlap.
const minPiece = 16 << 10

// PieceSize implements transport.Link.
func (l *Link) PieceSize(length int) int {
	if length < 8*wire.MaxPayload {
		return minPiece
	}
	return wire.MaxPayload
}

// minStream is the shortest payload for which the other kind of store can be the faster.
const minStream = 2 << 10

func (w *writer) fill(place, payload []byte) {
	if len(payload) >= minStream {
		w.stores.copy(place, payload)
	} else {
		copy(place, payload)
	}
}

// rewindAfter keeps a Rewind, and the load of the reader's cursor that it needs, from coming with every short payload.
const rewindAfter = 16 << 10

// Rewind implements transport.Ring.
func (l *Link) Rewind() {
	if w := &l.out; w.offset(w.at) >= rewindAfter && w.at.lead(w.taken.Load()).bulk == 0 {
		w.origin, w.rewound = w.at.bulk, true
	}
}

// taken returns the position up to which the other end has released the frames.
func (l *Link) taken() uint64 {
	sys.Fence(&l.scratch) // of two ends that each release and then ask, one must get the new answer
	return l.out.position(l.out.taken.Load())
}

// position returns the position of a packed cursor of the reader's.
func (w *writer) position(packed uint64) uint64 {
	return w.at.slot - min(w.at.lead(packed).slot, w.at.slot)
}

// AwaitTaken implements transport.Ring.
func (l *Link) AwaitTaken(position uint64) (rings bool) {
	if l.in.reports.Load() == 0 {
		return false
	}
	if l.out.wantTaken.Swap(position+1) != position+1 {
		l.ring()
	}
	return true
}

// Shutdown implements transport.Link.
func (l *Link) Shutdown(step transport.Shutdown) {
	w := &l.out
	if step == transport.Leave {
		w.left.Store(1)
		return
	}
	sys.RaceRelease(w.raceChannel)
	sys.StoreRelease(&w.slots[w.at.slot%ringSlots].stamp, uint64(newStamp(w.at.slot, endMark, 0)))
	l.ring()
}
