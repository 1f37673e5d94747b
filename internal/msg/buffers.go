package msg

import (
	"math"

	"github.com/weft/weft/internal/sys"
)

// buffers is the caller's memory for one message, addressed as if each buffer followed the one before.
type buffers struct {
	first  []byte
	rest   [][]byte // a copy of the caller's list
	length int

	index, start int // the buffer that was last looked at, and its offset
}

// totalLength stops at math.MaxInt, which buffers that overlap can reach with 32 bits.
func totalLength(first []byte, rest [][]byte) int {
	n := len(first)
	for _, b := range rest {
		n += min(len(b), math.MaxInt-n)
	}
	return n
}

// set follows clear.
func (b *buffers) set(first []byte, rest [][]byte) {
	b.first, b.length = first, len(first)
	if len(rest) > 0 {
		b.add(rest)
	}
}

func (b *buffers) add(bufs [][]byte) {
	for _, buf := range bufs {
		if buf = buf[:min(len(buf), math.MaxInt-b.length)]; b.length == 0 {
			b.first = buf
		} else if len(buf) > 0 {
			b.rest = append(b.rest, buf)
		}
		b.length += len(buf)
	}
}

// clear lets go of the caller's memory.
func (b *buffers) clear() {
	b.first = nil
	if len(b.rest) > 0 {
		clear(b.rest)
		b.rest, b.index, b.start = b.rest[:0], 0, 0
	}
}

func (b *buffers) single() bool { return len(b.rest) == 0 }

func (b *buffers) at(index int) []byte {
	if index == 0 {
		return b.first
	}
	return b.rest[index-1]
}

// from returns the rest of the buffer in which an offset lies, which is below the length.
func (b *buffers) from(offset int) []byte {
	for offset < b.start {
		b.index--
		b.start -= len(b.at(b.index))
	}
	for offset >= b.start+len(b.at(b.index)) {
		b.start += len(b.at(b.index))
		b.index++
	}
	return b.at(b.index)[offset-b.start:]
}

// read fills dst with the bytes from an offset, which are there, unless a buffer faults.
func (b *buffers) read(dst []byte, offset int) error {
	for len(dst) > 0 {
		next := b.from(offset)
		if err := sys.CopyFrom(dst, next); err != nil {
			return err
		}
		n := min(len(dst), len(next))
		dst, offset = dst[n:], offset+n
	}
	return nil
}

// write copies as much of src to an offset as fits, unless a buffer faults.
func (b *buffers) write(offset int, src []byte) error {
	for len(src) > 0 && offset < b.length {
		next := b.from(offset)
		if err := sys.CopyTo(next, src); err != nil {
			return err
		}
		n := min(len(src), len(next))
		src, offset = src[n:], offset+n
	}
	return nil
}
