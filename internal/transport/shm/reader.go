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
	at        cursor         // of the next frame
	next      *atomic.Uint64 // its stamp
	lastFreed cursor
	served    uint64 // the last wantRoom request that was rung
}

// Poll implements transport.Receiver.
func (l *Link) Poll() (wire.Header, []byte, error) {
	r := &l.in
	s := stamp(r.next.Load()) // acquires what Commit released
	if s.vacant(r.at.slot) {
		return wire.Header{}, nil, l.err
	}
	sys.RaceAcquire(r.raceChannel)
	if s.position() != r.at.slot || s.length() > wire.MaxPayload || s.kind() == 0 {
		return wire.Header{}, nil, errs.Protocolf("slot %d of the ring holds %#016x, which is no frame", r.at.slot, uint64(s))
	}
	if s.kind() == endMark {
		return wire.Header{}, nil, io.EOF
	}
	slot := r.slot(r.at.slot)
	h := wire.Header{Kind: s.kind(), A: sys.Word(slot, 8).Load(), B: sys.Word(slot, 16).Load()}
	payload, behind := r.payload(r.at, s.length())
	r.at, r.next = behind, r.stamp(behind.slot)
	return h, payload, nil
}

// Release implements transport.Receiver.
func (l *Link) Release() {
	r := &l.in
	sys.StoreRelease(r.taken, r.at.pack())
	if passed := r.at.since(r.lastFreed); passed.slot >= freeSlots || passed.bulk >= freeBulk {
		r.lastFreed = r.at
		sys.StoreRelease(r.freed, r.at.pack())
		l.grant(r.wantRoom, &r.served)
	}
}
