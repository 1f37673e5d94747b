package wire

import "encoding/binary"

// Options is the start of an Offer's payload, which is empty between ends that lack MessageOptions:
//
//	| data u64 | flags u64 | extents ... |
//
// With options, a message of any length can be offered. The extents, if there are any, say where all of its bytes are.
type Options struct {
	Data  uint64 // as the B of an Eager frame
	Flags uint64
}

// The flags of an Offer.
const (
	Pushed = 1 << iota // its pieces follow without a Pull
	Lent               // its last extent does not change until a Done without Borrowed
	Keyed              // in the place of extents, it has the MemoryKey of its first bytes; only for an end that has EarlyKeys
)

const (
	// OptionsSize is the length of Options.
	OptionsSize = 16
	// MaxExtents is the most bytes that the extents of one Offer take.
	MaxExtents = 4 << 10
)

// Put writes o to the start of a payload.
func (o Options) Put(payload []byte) {
	binary.LittleEndian.PutUint64(payload, o.Data)
	binary.LittleEndian.PutUint64(payload[8:], o.Flags)
}

// ReadOptions takes the payload of an Offer apart, and reports whether it can be one.
func ReadOptions(payload []byte) (o Options, extents []byte, ok bool) {
	if len(payload) < OptionsSize {
		return o, nil, len(payload) == 0
	}
	o = Options{binary.LittleEndian.Uint64(payload), binary.LittleEndian.Uint64(payload[8:])}
	return o, payload[OptionsSize:], len(payload) <= OptionsSize+MaxExtents
}

// OfferCost returns the credit that an Offer with so many bytes of extents uses up.
func OfferCost(extents int) int {
	if extents == 0 {
		return Overhead
	}
	return Cost(extents)
}

// A Place is a byte of a region that both ends map.
type Place struct {
	Region Secret
	Offset uint64
}

// An Extent is some bytes of a message. They are in a region, or else in the frame:
//
//	| 0 u1 | length u63 | secret | offset u64 |
//	| 1 u1 | length u63 | bytes ... |
type Extent struct {
	Length uint64
	Place
	Inline []byte
}

const (
	inlineBit = 1 << 63
	placeSize = len(Secret{}) + 8
)

// AppendPlace appends an extent of n bytes in a region.
func AppendPlace(extents []byte, p Place, n int) []byte {
	extents = binary.LittleEndian.AppendUint64(extents, uint64(n))
	return binary.LittleEndian.AppendUint64(append(extents, p.Region[:]...), p.Offset)
}

// AppendInline appends the start of an extent whose n bytes the caller appends next.
func AppendInline(extents []byte, n int) []byte {
	return binary.LittleEndian.AppendUint64(extents, inlineBit|uint64(n))
}

// ExtentFrom returns the rest of the extent in which an offset of the message lies. Its length is 0 if there is none.
func ExtentFrom(extents []byte, offset uint64) Extent {
	for len(extents) >= 8 {
		word, rest := binary.LittleEndian.Uint64(extents), extents[8:]
		length, size := word&^inlineBit, uint64(placeSize)
		if word&inlineBit != 0 {
			size = length
		}
		switch {
		case size > uint64(len(rest)):
			return Extent{}
		case offset >= length:
			offset, extents = offset-length, rest[size:]
		case word&inlineBit != 0:
			return Extent{Length: length - offset, Inline: rest[offset:length]}
		default:
			start := binary.LittleEndian.Uint64(rest[len(Secret{}):])
			return Extent{Length: length - offset, Place: Place{Secret(rest), start + offset}}
		}
	}
	return Extent{}
}
