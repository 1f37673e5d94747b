package codec

import (
	"encoding/binary"
	"math"
)

// An Encoder is a message that is being written.
type Encoder []byte

// Uint8 appends one byte.
func (e *Encoder) Uint8(v byte) { *e = append(*e, v) }

// Uint32 appends four bytes.
func (e *Encoder) Uint32(v uint32) { *e = binary.LittleEndian.AppendUint32(*e, v) }

// Uint64 appends eight bytes.
func (e *Encoder) Uint64(v uint64) { *e = binary.LittleEndian.AppendUint64(*e, v) }

// Size appends an int as eight bytes.
func (e *Encoder) Size(v int) { e.Uint64(uint64(v)) }

// Bytes appends b behind its 16-bit length.
func (e *Encoder) Bytes(b []byte) {
	*e = append(append(*e, byte(len(b)), byte(len(b)>>8)), b...)
}

// Fits reports whether an entry or a delivery with so many bytes can be added.
func (e *Encoder) Fits(n int) bool { return len(*e)+entryOverhead+n <= MaxMessage }

// Flagged puts a flag and a number in one word.
func Flagged[N int | uint64](flag bool, n N) uint64 {
	if flag {
		return uint64(n)<<1 | 1
	}
	return uint64(n) << 1
}

// A Decoder reads what an Encoder wrote. Past the end it reads zeros, and is then Bad.
type Decoder struct {
	Data []byte
	At   int
}

var zeros [64]byte

// Take returns the next n bytes, without a copy.
func (d *Decoder) Take(n int) []byte {
	if d.At += n; d.At > len(d.Data) {
		return zeros[:min(n, len(zeros))]
	}
	return d.Data[d.At-n : d.At : d.At]
}

// Uint8 reads one byte.
func (d *Decoder) Uint8() byte { return d.Take(1)[0] }

// Uint64 reads eight bytes.
func (d *Decoder) Uint64() uint64 { return binary.LittleEndian.Uint64(d.Take(8)) }

// Size reads eight bytes as an int, which is at most BeyondLimits.
func (d *Decoder) Size() int { return AsSize(d.Uint64()) }

// Bytes reads bytes that follow their 16-bit length, without a copy.
func (d *Decoder) Bytes() []byte { return d.Take(int(binary.LittleEndian.Uint16(d.Take(2)))) }

// Rest returns what has not been read.
func (d *Decoder) Rest() []byte { return d.Data[min(d.At, len(d.Data)):] }

// More reports whether anything is left to read.
func (d *Decoder) More() bool { return d.At < len(d.Data) }

// Bad reports whether a read has passed the end.
func (d *Decoder) Bad() bool { return d.At > len(d.Data) }

// Flagged reads the word that starts the arguments of a request that may be parked, and leaves d as it is.
func (d *Decoder) Flagged() (flag bool, n uint64, rest []byte) {
	if rest = d.Rest(); len(rest) < 8 {
		return false, 0, nil
	}
	word := binary.LittleEndian.Uint64(rest)
	return word&1 != 0, word >> 1, rest[8:]
}

// BeyondLimits stands for every size that is larger, or is no int. Sums of a few do not overflow.
const BeyondLimits = math.MaxInt / 4

// AsSize returns n as an int, which is at most BeyondLimits.
func AsSize(n uint64) int { return int(min(n, BeyondLimits)) }
