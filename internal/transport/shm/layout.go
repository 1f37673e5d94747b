// Package shm is the shared-memory transport: a ring of frames for each direction in one sealed memfd,
// and a Unix socket that serves as doorbell and as notice of death.
//
// The other end is not trusted. Each shared word is read once and checked against private cursors, and
// no offset is taken from shared memory: both ends work out where a payload lies from its length.
package shm

import (
	"structs"
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// Layout is the version of everything in this file.
const Layout = 1

// The file holds two lanes, 0 from the dialler and 1 to it:
//
//	| signals 0 | ring 0 | signals 1 | ring 1 | ... | bulk 0 | bulk 1 |
//
// A frame starts at a slot of the ring and fills whole slots:
//
//	| stamp u64 | A u64 | B u64 | payload, if at most maxInline bytes ... |
//
// A longer payload lies in the lane's bulk area, just after the one before, or at its start if the frame says so. Rings and bulk areas each end
// in a margin as long as their longest item, so nothing is ever split: an item runs on into the margin
// while the cursor wraps.
const (
	slotSize   = 64
	ringSlots  = 512
	headerSize = 24
	maxInline  = transport.MaxInline
	ringBytes  = ringSlots*slotSize + (headerSize+maxInline)&^(slotSize-1)

	bulkSize  = 1 << 20
	bulkAlign = 64
	bulkBytes = bulkSize + wire.MaxPayload

	signalGap   = 128 // processors fetch cache lines in pairs
	signalBytes = 6 * signalGap
	laneBytes   = (signalBytes + ringBytes + signalGap - 1) &^ (signalGap - 1)

	largestPage = 64 << 10
	bulkStart   = (2*laneBytes + largestPage - 1) &^ (largestPage - 1)

	// FileSize is the size of the memfd. Only the pages in use take memory.
	FileSize = bulkStart + 2*bulkBytes
)

// A slot is one cache line of a ring.
type slot struct {
	_     structs.HostLayout
	stamp atomic.Uint64
	a, b  uint64
	_     [slotSize - headerSize]byte
}

// A signal is a word with one writer, alone in its cache lines.
type signal struct {
	_ structs.HostLayout
	atomic.Uint64
	_ [signalGap - 8]byte
}

type signals struct {
	_ structs.HostLayout
	_ signal // Go checks a pointer for nil by reading its first byte, which must not cost a cache miss

	// Written by the lane's reader.
	taken    signal // the cursor behind the frames released
	freed    signal // the same, but moved in steps, so that a blocked writer can watch it cheaply
	wantData signal // 0, or a new number each time that it asks to be rung for a frame
	// Written by the lane's writer.
	wantRoom signal // likewise, to be rung when freed moves
	// These are seldom written, and share their cache lines. The first release leaves all but the first at 0, and never reads them.
	left        atomic.Uint64 // 1 once it closes on purpose
	wantTaken   atomic.Uint64 // 0, or one more than a position: it asks to be rung once the reader is past that
	reports     atomic.Uint64 // 1 if it serves wantTaken, as the reader of the other lane
	withdrawals atomic.Uint64 // how many Withdraw frames it has written, or is going to
	_           [signalGap - 32]byte
}

// A lane is one direction of a link.
type lane struct {
	*signals
	slots       *[ringSlots]slot
	ring        *[ringBytes]byte // the same memory
	bulk        *[bulkBytes]byte
	origin      uint64 // the bulk cursor at which the area last began again
	usual       uint64 // how many slots this end's last Write or Read took
	raceChannel uint64
}

func newLane(file []byte, index int, fileID uint64) lane {
	start := file[index*laneBytes:]
	return lane{
		signals:     sys.View[signals](start),
		slots:       sys.View[[ringSlots]slot](start[signalBytes:]),
		ring:        (*[ringBytes]byte)(start[signalBytes:]),
		bulk:        (*[bulkBytes]byte)(file[bulkStart+index*bulkBytes:]),
		raceChannel: 2*fileID + uint64(index),
	}
}

// inline returns where a frame that starts at a position has a payload that lies in the ring.
func (l *lane) inline(position uint64) *[maxInline]byte {
	return (*[maxInline]byte)(l.ring[position%ringSlots*slotSize+headerSize:])
}

// slotsFor returns how many slots a frame fills whose payload lies in the ring.
func slotsFor(n int) uint64 { return (uint64(n) + headerSize + slotSize - 1) / slotSize }

// payload returns the n bytes of the frame at c.
func (l *lane) payload(c cursor, n int) []byte {
	if n <= maxInline {
		return l.inline(c.slot)[:n:n]
	}
	return l.bulk[l.offset(c):][:n:n]
}

// offset returns where c is in the bulk area.
func (l *lane) offset(c cursor) uint64 { return (c.bulk - l.origin) % bulkSize }

// A cursor counts the slots and the bulk bytes that a lane has used.
type cursor struct{ slot, bulk uint64 }

// behind returns the cursor behind a frame at c with a payload of n bytes.
func (c cursor) behind(n int) cursor {
	if n <= maxInline {
		return cursor{c.slot + slotsFor(n), c.bulk}
	}
	return cursor{c.slot + 1, c.bulk + (uint64(n)+bulkAlign-1)&^(bulkAlign-1)}
}

// pack returns the low halves of c, which is how it is shared.
func (c cursor) pack() uint64 { return c.slot<<32 | uint64(uint32(c.bulk)) }

// lead returns how far c is ahead of a packed cursor.
func (c cursor) lead(packed uint64) cursor {
	return cursor{uint64(uint32(c.slot - packed>>32)), uint64(uint32(c.bulk - packed))}
}

// A stamp is the word that publishes a frame:
//
//	| position u32 | kind u8 | rewinds u1 | payload length u23 |
//
// Until then the slot holds zero, or the stamp of the lap before.
type stamp uint64

// rewinds says that the payload lies at the start of the bulk area.
const rewinds stamp = 1 << 23

// endMark is the kind in the stamp that ends a lane.
const endMark wire.Kind = 0xff

func newStamp(position uint64, kind wire.Kind, n int) stamp {
	return stamp(position)<<32 | stamp(kind)<<24 | stamp(n)
}

func (s stamp) position() uint32 { return uint32(s >> 32) }
func (s stamp) kind() wire.Kind  { return wire.Kind(s >> 24) }
func (s stamp) length() int      { return int(s & (rewinds - 1)) }

// vacant reports whether s is what the slot at a position holds before its frame is published.
func (s stamp) vacant(position uint64) bool {
	return s.position() == uint32(position-ringSlots) || s == 0
}
