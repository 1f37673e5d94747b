package shm

import (
	"io"
	"sync/atomic"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// The reader moves freed once it has passed this much. A writer is blocked only by a lane that is nearly
// full, so what is held back here never blocks it for good.
const (
	freeSlots = ringSlots / 8
	freeBulk  = bulkSize / 16
)

// A reader is the private state of an incoming lane.
type reader struct {
	lane
	at     cursor // of the next frame
	length int    // of its payload, once polled
	freeAt cursor // where freed is next moved
	seen   uint64 // the latest wantRoom request

	reported uint64 // the latest wantTaken request that was served
}

// Poll implements transport.Receiver.
func (l *Link) Poll() (wire.Header, []byte, error) {
	r := &l.in
	at := r.at
	head := &r.slots[at.slot%ringSlots]
	s := stamp(head.stamp.Load()) // acquires what Commit released
	if s.vacant(at.slot) {
		return wire.Header{}, nil, l.err
	}
	sys.RaceAcquire(r.raceChannel)
	if s.position() != uint32(at.slot) || s.length() > wire.MaxPayload || s.kind()-1 >= endMark-1 {
		return wire.Header{}, nil, r.noFrame(s)
	}
	if r.length = s.length(); s&rewinds != 0 {
		r.origin = at.bulk
	}
	return wire.Header{Kind: s.kind(), A: atomic.LoadUint64(&head.a), B: atomic.LoadUint64(&head.b)}, r.payload(at, s.length()), nil
}

// endedRing stands in for a ring that has ended. It is never written.
var endedRing [ringSlots]slot

// noFrame returns the error for a stamp that is neither vacant nor the start of a frame.
func (r *reader) noFrame(s stamp) error {
	if s == newStamp(r.at.slot, endMark, 0) {
		r.slots = &endedRing
		return io.EOF
	}
	return errs.Protocolf("slot %d of the ring holds %#016x, which is no frame", r.at.slot, uint64(s))
}

// Left implements transport.Receiver.
func (l *Link) Left() bool { return l.in.left.Load() != 0 }

// Release implements transport.Receiver.
func (l *Link) Release() {
	r := &l.in
	at := r.at.behind(r.length)
	r.at = at
	sys.StoreRelease(&r.taken.Uint64, at.pack())
	if at.slot >= r.freeAt.slot || at.bulk >= r.freeAt.bulk {
		l.free()
	}
}

func (l *Link) free() {
	r := &l.in
	r.freeAt = cursor{r.at.slot + freeSlots, r.at.bulk + freeBulk}
	sys.StoreRelease(&r.freed.Uint64, r.at.pack()) // releases the room to findRoom
	if l.unserved(&r.wantRoom, &r.seen) {
		l.ring()
	}
	l.reportTaken()
}

// reportTaken serves a wantTaken request, or has the next release do so. A ring follows each request, so the calls that
// read need not look for one.
func (l *Link) reportTaken() {
	r := &l.in
	switch request := r.wantTaken.Load(); request {
	case r.reported:
	case r.at.slot + 1:
		r.freeAt = cursor{}
	default:
		r.reported = request
		l.ring()
	}
}
