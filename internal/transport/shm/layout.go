// Package shm is the shared-memory transport: a ring of frames for each direction in one sealed memfd,
// and a Unix socket that serves as doorbell and as notice of death.
//
// The other end is not trusted. Each shared word is read once and checked against private cursors, and
// no offset is taken from shared memory: both ends work out where a payload lies from its length.
package shm

import (
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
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
// A longer payload lies in the lane's bulk area, just after the one before. Rings and bulk areas each end
// in a margin as long as their longest item, so nothing is ever split: an item runs on into the margin
// while the cursor wraps.
const (
	slotSize   = 64
	ringSlots  = 512
	headerSize = 24
	maxInline  = 512
	ringBytes  = ringSlots*slotSize + (headerSize+maxInline)&^(slotSize-1)

	bulkSize  = 1 << 20
	bulkAlign = 64
	bulkBytes = bulkSize + wire.MaxPayload

	signalGap   = 128 // processors fetch cache lines in pairs
	signalBytes = 4 * signalGap
	laneBytes   = (signalBytes + ringBytes + signalGap - 1) &^ (signalGap - 1)

	largestPage = 64 << 10
	bulkStart   = (2*laneBytes + largestPage - 1) &^ (largestPage - 1)

	// FileSize is the size of the memfd. Only the pages in use take memory.
	FileSize = bulkStart + 2*bulkBytes
)

// A lane is one direction of a link. Each word has one writer.
type lane struct {
	ring, bulk []byte

	// Written by the lane's reader.
	taken    *atomic.Uint64 // cursor behind the frames released
	freed    *atomic.Uint64 // the same, but moved in steps, so that a blocked writer can watch it cheaply
	wantData *atomic.Uint64 // 0, or a new number each time that it asks to be rung for a frame
	// Written by the lane's writer.
	wantRoom *atomic.Uint64 // likewise, to be rung when freed moves

	raceChannel uint64
}

func newLane(file []byte, index int, fileID uint64) lane {
	signals := file[index*laneBytes:]
	return lane{
		ring:        signals[signalBytes:][:ringBytes:ringBytes],
		bulk:        file[bulkStart+index*bulkBytes:][:bulkBytes:bulkBytes],
		taken:       sys.Word(signals, 0*signalGap),
		freed:       sys.Word(signals, 1*signalGap),
		wantData:    sys.Word(signals, 2*signalGap),
		wantRoom:    sys.Word(signals, 3*signalGap),
		raceChannel: 2*fileID + uint64(index),
	}
}

// slot returns the ring from the slot at a position onward.
func (l *lane) slot(position uint32) []byte { return l.ring[position%ringSlots*slotSize:] }

// stamp returns the first word of the slot at a position.
func (l *lane) stamp(position uint32) *atomic.Uint64 {
	return sys.Word(l.ring, int(position%ringSlots*slotSize))
}

// payload returns the n bytes of the frame at c, and the cursor behind that frame.
func (l *lane) payload(c cursor, n int) ([]byte, cursor) {
	if n <= maxInline {
		return l.slot(c.slot)[headerSize:][:n:n], cursor{c.slot + uint32(headerSize+n+slotSize-1)/slotSize, c.bulk}
	}
	return l.bulk[c.bulk%bulkSize:][:n:n], cursor{c.slot + 1, c.bulk + uint32(n+bulkAlign-1)&^(bulkAlign-1)}
}

// A cursor counts the slots and the bulk bytes that a lane has used. Both wrap.
type cursor struct{ slot, bulk uint32 }

func (c cursor) pack() uint64 { return uint64(c.slot)<<32 | uint64(c.bulk) }

func unpack(word uint64) cursor { return cursor{uint32(word >> 32), uint32(word)} }

// since returns how much was used between an earlier cursor and c.
func (c cursor) since(earlier cursor) cursor {
	return cursor{c.slot - earlier.slot, c.bulk - earlier.bulk}
}

// fits reports whether a lane can hold this much. One slot always stays free, for the end mark.
func (c cursor) fits() bool { return c.slot < ringSlots && c.bulk <= bulkSize }

// A stamp is the word that publishes a frame:
//
//	| position u32 | kind u8 | payload length u24 |
//
// Until then the slot holds zero, or the stamp of the lap before.
type stamp uint64

// endMark is the kind in the stamp that ends a lane.
const endMark wire.Kind = 0xff

func newStamp(position uint32, kind wire.Kind, n int) stamp {
	return stamp(position)<<32 | stamp(kind)<<24 | stamp(n)
}

func (s stamp) position() uint32 { return uint32(s >> 32) }
func (s stamp) kind() wire.Kind  { return wire.Kind(s >> 24) }
func (s stamp) length() int      { return int(s & (1<<24 - 1)) }

// vacant reports whether s is what the slot at a position holds before its frame is published.
func (s stamp) vacant(position uint32) bool { return s.position() == position-ringSlots || s == 0 }
