// Package colltest checks collectives against a sequential model, for the tests of the algorithms and of the public package.
package colltest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/reduce"
	"github.com/weft/weft/internal/sys"
)

// Kinds are the collectives that have data.
var Kinds = []coll.Kind{
	coll.Broadcast, coll.Reduce, coll.AllReduce, coll.ReduceScatter, coll.Gather, coll.Scatter,
	coll.AllGather, coll.AllGatherV, coll.AllToAll, coll.AllToAllV,
}

// A Placement is where dst and src lie.
type Placement int

// With InPlace, the shorter of the two is the rank's own block of the longer. With Shifted, they overlap in no useful way.
const (
	Apart Placement = iota
	InPlace
	Shifted
)

// A Case is a collective on uint32 values, with sums.
type Case struct {
	Kind      coll.Kind
	Count     int // of values in a vector, or in a block if the kind has blocks. Uneven blocks have 0 to 2 times as many.
	Root      int
	Placement Placement
	Seed      uint64
}

// HasBlocks reports whether the vectors of a kind grow with the number of ranks.
func HasBlocks(k coll.Kind) bool {
	return k != coll.Broadcast && k != coll.Reduce && k != coll.AllReduce
}

// input returns so many values of a rank's src, from an index on.
func (c Case) input(rank, first, count int) []uint32 {
	r := rand.NewPCG(c.Seed, uint64(rank))
	start, step := uint32(r.Uint64()), uint32(r.Uint64())|1
	values := make([]uint32, count)
	for i := range values {
		values[i] = start + uint32(first+i)*step
	}
	return values
}

func (c Case) sum(size, first, count int) []uint32 {
	sum := make([]uint32, count)
	for rank := range size {
		for i, v := range c.input(rank, first, count) {
			sum[i] += v
		}
	}
	return sum
}

// count returns how many values one rank sends another.
func (c Case) count(from, to int) int {
	switch c.Kind {
	case coll.AllGatherV:
		return c.Count * ((from + int(c.Seed)) % 5) / 2
	case coll.AllToAllV:
		return c.Count * ((2*from + 3*to + int(c.Seed)) % 5) / 2
	}
	return c.Count
}

// before returns how many values a rank sends to those below another.
func (c Case) before(from, to int) (n int) {
	if c.Kind != coll.AllToAllV {
		return to * c.Count
	}
	for rank := range to {
		n += c.count(from, rank)
	}
	return n
}

// model returns a rank's src, what its dst must hold afterwards, and where the shorter lies in the longer if it is in place.
func (c Case) model(rank, size int) (src, want []uint32, own int) {
	n := c.Count
	switch c.Kind {
	case coll.Broadcast:
		src, want = c.input(rank, 0, n), c.input(c.Root, 0, n)
	case coll.Reduce, coll.AllReduce:
		src, want = c.input(rank, 0, n), c.sum(size, 0, n)
	case coll.ReduceScatter:
		src, want, own = c.input(rank, 0, size*n), c.sum(size, rank*n, n), rank*n
	case coll.Scatter:
		src, want, own = c.input(rank, 0, size*n), c.input(c.Root, rank*n, n), rank*n
	case coll.Gather, coll.AllGather, coll.AllGatherV:
		for from := range size {
			if from == rank {
				src, own = c.input(rank, 0, c.count(rank, 0)), len(want)
			}
			want = append(want, c.input(from, 0, c.count(from, 0))...)
		}
	default:
		src = c.input(rank, 0, c.before(rank, size))
		for from := range size {
			want = append(want, c.input(from, c.before(from, rank), c.count(from, rank))...)
		}
	}
	return src, want, own
}

// Check has a rank make its call through do. Every value of its memory must then be right, also those that the call may not change.
func (c Case) Check(rank, size int, do func(*coll.Call) error) error {
	input, result, own := c.model(rank, size)
	dstAt, srcAt := c.places(len(result), len(input), own)
	memory := c.input(-1, 0, max(dstAt+len(result), srcAt+len(input))+1)
	copy(memory[srcAt:], input)
	want := slices.Clone(memory)
	if rank == c.Root || c.Kind != coll.Reduce && c.Kind != coll.Gather {
		copy(want[dstAt:], result)
	}
	if err := do(c.call(rank, size, memory[dstAt:][:len(result)], memory[srcAt:][:len(input)])); err != nil {
		return fmt.Errorf("%+v at rank %d: %w", c, rank, err)
	}
	for i := range want {
		if memory[i] != want[i] {
			return fmt.Errorf("%+v at rank %d of %d: value %d of dst is %d, want %d", c, rank, size, i-dstAt, memory[i], want[i])
		}
	}
	return nil
}

// places returns where dst and src start. The value before them is a guard.
func (c Case) places(dst, src, own int) (dstAt, srcAt int) {
	switch {
	case c.Kind == coll.Broadcast:
		return 1, 1
	case c.Placement == Apart:
		return 1, dst + 2
	case c.Placement == Shifted:
		return 2, 1
	case dst < src:
		return 1 + own, 1
	}
	return 1, 1 + own
}

func (c Case) call(rank, size int, dst, src []uint32) *coll.Call {
	call := &coll.Call{Kind: c.Kind, Type: reduce.Uint32, Dst: sys.AsBytes(dst), Src: sys.AsBytes(src)}
	switch c.Kind {
	case coll.Broadcast:
		call.Root, call.Src = c.Root, nil
	case coll.Gather, coll.Scatter:
		call.Root = c.Root
	case coll.Reduce:
		call.Root, call.Op = c.Root, reduce.Sum
	case coll.AllReduce, coll.ReduceScatter:
		call.Op = reduce.Sum
	case coll.AllGatherV, coll.AllToAllV:
		for other := range size {
			call.DstCounts, call.SrcCounts = append(call.DstCounts, c.count(other, rank)), append(call.SrcCounts, c.count(rank, other))
		}
	}
	return call
}

// Cases returns every kind in every placement with each of some counts, and roots that go round. It leaves out those whose
// vectors have more than so many values.
func Cases(size int, counts []int, most int) (cases []Case) {
	for _, count := range counts {
		for _, kind := range Kinds {
			for p := Apart; p <= Shifted && (count*size <= most || !HasBlocks(kind) && count <= most); p++ {
				cases = append(cases, Case{kind, count, (len(cases) + len(cases)/30) % size, p, uint64(len(cases))})
			}
		}
	}
	return cases
}
