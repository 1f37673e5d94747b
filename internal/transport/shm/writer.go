package shm

import (
	"encoding/binary"
	"sync/atomic"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A writer is the private state of an outgoing lane.
type writer struct {
	lane
	at        cursor // of the next frame
	position  uint64 // at.slot, without wrapping
	lastFreed cursor
	served    uint64        // the last wantData request that was rung
	blockedAt atomic.Uint64 // freed, when Reserve last found no room; atomic for Ready

	// The frame between Reserve and Commit.
	reserved stamp
	behind   cursor

	// stale marks the slots that hold something other than their last lap's stamp. Old payload there could
	// pose as a frame, so such a slot is cleared before the reader gets to it. Clearing them all would cost
	// a second cache line for every frame.
	stale [ringSlots]bool

	trimmedAt uint32 // at.bulk at the last Trim
	bulkUsed  bool   // since its pages were last freed
	stores    storeChooser
}

// Reserve implements transport.Sender.
func (l *Link) Reserve(h wire.Header, n int) ([]byte, bool) {
	w := &l.out
	payload, behind := w.payload(w.at, n)
	if l.err != nil || !behind.since(w.lastFreed).fits() && !l.findRoom(behind) {
		return nil, false
	}
	w.reserved, w.behind = newStamp(w.at.slot, h.Kind, n), behind
	slot := w.slot(w.at.slot)[:headerSize]
	binary.NativeEndian.PutUint64(slot[8:], h.A)
	binary.NativeEndian.PutUint64(slot[16:], h.B)
	return payload, true
}

// findRoom looks how far the reader has come, and reports whether the lane can be filled up to behind.
func (l *Link) findRoom(behind cursor) bool {
	w := &l.out
	freed := w.freed.Load() // acquires the reader's last look at what is about to be overwritten
	if !w.at.since(unpack(freed)).fits() {
		l.fail(errs.Protocolf("the peer claims to have read up to %#016x, which was never written", freed))
		return false
	}
	w.lastFreed = unpack(freed)
	if !behind.since(w.lastFreed).fits() {
		w.blockedAt.Store(freed)
		return false
	}
	return true
}

// Commit implements transport.Sender.
func (l *Link) Commit() uint64 {
	w := &l.out
	at, behind := w.at, w.behind
	if w.stale[behind.slot%ringSlots] {
		w.stale[behind.slot%ringSlots] = false
		sys.StoreRelease(w.stamp(behind.slot), 0)
	}
	sys.RaceRelease(w.raceChannel)
	sys.StoreRelease(w.stamp(at.slot), uint64(w.reserved)) // releases the frame to Poll

	for slot := at.slot + 1; slot != behind.slot; slot++ {
		w.stale[slot%ringSlots] = true
	}
	w.bulkUsed = w.bulkUsed || behind.bulk != at.bulk
	w.position += uint64(behind.slot - at.slot)
	w.at = behind
	return w.position
}

// Flush implements transport.Sender. Committed frames are already where they outlive this process.
func (l *Link) Flush() bool {
	l.grant(l.out.wantData, &l.out.served)
	return l.err == nil || l.Taken() == l.out.position
}

// Stream implements transport.Streamer.
func (l *Link) Stream(dst, src []byte) int { return l.out.stores.copy(dst, src) }

// Taken implements transport.Sender.
func (l *Link) Taken() uint64 {
	w := &l.out
	unread := uint64(w.at.since(unpack(w.taken.Load())).slot)
	return w.position - min(unread, w.position)
}

// CloseWrite implements transport.Sender.
func (l *Link) CloseWrite() {
	w := &l.out
	sys.RaceRelease(w.raceChannel)
	sys.StoreRelease(w.stamp(w.at.slot), uint64(newStamp(w.at.slot, endMark, 0)))
	l.ring()
}

// Trim implements transport.Sender. It frees the bulk area if that is empty and went round less than once.
func (l *Link) Trim() bool {
	w := &l.out
	moved := w.at.bulk - w.trimmedAt
	w.trimmedAt = w.at.bulk
	if w.bulkUsed && moved < bulkSize && unpack(w.taken.Load()).bulk == w.at.bulk {
		l.host.freePages(w.bulk)
		w.bulkUsed = false
	}
	return !w.bulkUsed
}
