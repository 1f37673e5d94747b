package coll

import (
	"github.com/weft/weft/internal/reduce"
	"github.com/weft/weft/internal/sys"
)

// A buffer is scratch memory that grows to the most that was asked for.
type buffer []byte

// get returns n bytes, aligned for any value, with whatever they held.
func (b *buffer) get(n int) []byte {
	if len(*b) < n {
		*b = sys.AsBytes(make([]uint64, (n+7)/8))
	}
	return (*b)[:n]
}

// blocks is a vector that is divided among ranks or hosts.
type blocks struct {
	all     []byte
	each    int   // the length of a block. The last ones are shorter if the vector ends.
	offsets []int // unless it is nil, where each block starts instead, and where the last ends
}

func even(all []byte, each int) blocks { return blocks{all: all, each: each} }

// uneven divides all by counts of values. It keeps the offsets in scratch.
func uneven(all []byte, counts []int, t reduce.Type, scratch *[]int) blocks {
	*scratch = append((*scratch)[:0], 0)
	for i, count := range counts {
		*scratch = append(*scratch, (*scratch)[i]+count*t.Size())
	}
	return blocks{all: all, offsets: *scratch}
}

// shares divides a vector into so many blocks, between which no value is split.
func shares(all []byte, count int) blocks {
	return even(all, ((len(all)+count-1)/count+7)&^7)
}

func (b *blocks) offset(i int) int {
	if b.offsets != nil {
		return b.offsets[i]
	}
	return min(i*b.each, len(b.all))
}

func (b *blocks) block(i int) []byte { return b.run(i, 1) }

// run returns so many consecutive blocks.
func (b *blocks) run(first, count int) []byte { return b.all[b.offset(first):b.offset(first+count)] }

// in returns another vector of the same length, divided alike.
func (b *blocks) in(all []byte) blocks { return blocks{all, b.each, b.offsets} }

func (b *blocks) longest() int {
	longest := b.each
	for i := 1; i < len(b.offsets); i++ {
		longest = max(longest, b.offsets[i]-b.offsets[i-1])
	}
	return longest
}

// overlap reports whether two buffers have a byte in common.
func overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 && sys.Address(a) < sys.Address(b)+uintptr(len(b)) && sys.Address(b) < sys.Address(a)+uintptr(len(a))
}

func sameStart(a, b []byte) bool { return sys.Address(a) == sys.Address(b) }

// apart returns src, or a copy of it if writing to dst could change it. The algorithm itself copes if inPlace is true.
func (c *Comm) apart(dst, src []byte, inPlace bool) []byte {
	if inPlace || !overlap(dst, src) {
		return src
	}
	input := c.input.get(len(src))
	copy(input, src)
	return input
}
