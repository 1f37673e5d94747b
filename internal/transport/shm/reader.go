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

	// These are for Ready, which runs without the lock.
	polled *[ringSlots]slot // slots, even after the end mark
	next   atomic.Uint64    // at.slot
	ended  atomic.Bool
}

// publish follows each move of at.
func (r *reader) publish() {
	sys.StoreRelease(&r.next, r.at.slot)
	sys.StoreRelease(&r.taken.Uint64, r.at.pack())
}

// Poll implements transport.Link.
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
	r.length = s.length()
	if s&rewinds != 0 {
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
		r.ended.Store(true)
		return io.EOF
	}
	return errs.Protocolf("slot %d of the ring holds %#016x, which is no frame", r.at.slot, uint64(s))
}

// Release implements transport.Link.
func (l *Link) Release() {
	r := &l.in
	at := r.at.behind(r.length)
	r.at = at
	r.publish()
	if l.out.replying {
		l.out.prefetchReply()
	}
	if at.slot >= r.freeAt.slot || at.bulk >= r.freeAt.bulk {
		l.free()
	}
}

func (l *Link) free() {
	r := &l.in
	r.freeAt = cursor{r.at.slot + freeSlots, r.at.bulk + freeBulk}
	sys.StoreRelease(&r.freed.Uint64, r.at.pack()) // releases the room to findRoom
	l.serve(&r.wantRoom, &r.seen)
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
