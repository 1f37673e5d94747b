package perf

import (
	"fmt"

	"github.com/weft/weft"
)

// hold returns the owner's half of a check of atomics, which only keeps a region open.
func hold(kind memoryKind) half {
	return func(e *end) {
		region := e.expose(kind, 64)
		defer e.close("the region", region)
		e.wait()
	}
}

// A triple is the values of one atomic. They are small, so that every type can hold them.
type triple [3]int8

// The compare operands are below, equal to and above the target.
var atomicTarget, atomicOperand, atomicCompare = triple{6, 6, 6}, triple{5, 0, 12}, triple{3, 6, 9}

var atomicCases = []struct {
	op       weft.Op
	compares bool
	want     triple
}{
	{weft.OpSum, false, triple{11, 6, 18}},
	{weft.OpProduct, false, triple{30, 0, 72}},
	{weft.OpMin, false, triple{5, 0, 6}},
	{weft.OpMax, false, triple{6, 6, 12}},
	{weft.OpLogicalAnd, false, triple{1, 0, 1}},
	{weft.OpLogicalOr, false, triple{1, 1, 1}},
	{weft.OpLogicalXor, false, triple{0, 1, 0}},
	{weft.OpAnd, false, triple{4, 0, 4}},
	{weft.OpOr, false, triple{7, 6, 14}},
	{weft.OpXor, false, triple{3, 6, 10}},
	{weft.OpRead, false, triple{6, 6, 6}},
	{weft.OpWrite, false, triple{5, 0, 12}},
	{weft.OpSwap, false, triple{5, 0, 12}},
	{weft.OpSwapIfEqual, true, triple{6, 0, 6}},
	{weft.OpSwapIfNotEqual, true, triple{5, 6, 12}},
	{weft.OpSwapIfLess, true, triple{5, 6, 6}},
	{weft.OpSwapIfLessOrEqual, true, triple{5, 0, 6}},
	{weft.OpSwapIfGreater, true, triple{6, 6, 12}},
	{weft.OpSwapIfGreaterOrEqual, true, triple{6, 0, 12}},
	{weft.OpSwapMasked, true, triple{5, 0, 14}},
}

func tryAtomics(e *end) {
	remote := e.attach()
	defer e.close("the Remote", remote)
	tryAtomicsOn(e, remote, func(v int8) int8 { return v })
	tryAtomicsOn(e, remote, func(v int8) uint16 { return uint16(v) })
	tryAtomicsOn(e, remote, func(v int8) int32 { return int32(v) })
	tryAtomicsOn(e, remote, func(v int8) uint64 { return uint64(v) })
	tryAtomicsOn(e, remote, func(v int8) float32 { return float32(v) })
	tryAtomicsOn(e, remote, func(v int8) float64 { return float64(v) })
	tryAtomicsOn(e, remote, func(v int8) complex64 { return complex(float32(v), 0) })
	e.signal()
}

// tryAtomicsOn tries every operation that exists for T.
func tryAtomicsOn[T weft.Number](e *end, remote *weft.Remote, convert func(int8) T) {
	values := func(t triple) []T { return []T{convert(t[0]), convert(t[1]), convert(t[2])} }
	for _, c := range atomicCases {
		if !weft.Supports[T](nil, c.op) {
			continue
		}
		var operand, compare []T
		if c.op != weft.OpRead {
			operand = values(atomicOperand)
		}
		if c.compares {
			compare = values(atomicCompare)
		}
		var old, result [3]T
		what := fmt.Sprintf("%v on %T", c.op, old[0])
		e.must("Put", remote.Put(e.ctx, 0, weft.Bytes(values(atomicTarget))))
		e.must(what, weft.Atomic(e.ctx, remote, 0, c.op, operand, compare, old[:]))
		e.must("Get", remote.Get(e.ctx, 0, weft.Bytes(result[:])))
		equal(e, "what "+what+" fetched", old, [3]T(values(atomicTarget)))
		equal(e, "the result of "+what, result, [3]T(values(c.want)))
	}
}

// addAndSwap uses values that fill all 64 bits.
func addAndSwap(e *end) {
	const additions = 32
	remote := e.attach()
	defer e.close("the Remote", remote)
	step, fetched := word(e.seed, 0), make([]uint64, additions)
	for i := range fetched {
		e.must("PostAtomic", weft.PostAtomic(remote, 0, weft.OpSum, []uint64{step}, nil, fetched[i:i+1], e.notify(i)))
	}
	e.complete("a posted atomic", additions)
	for i, old := range fetched {
		equal(e, fmt.Sprintf("what addition %d fetched", i), old, uint64(i)*step)
	}
	old, err := weft.CompareAndSwap(e.ctx, remote, 0, additions*step, step)
	e.must("CompareAndSwap", err)
	equal(e, "what CompareAndSwap fetched", old, additions*step)
	old, err = weft.FetchAdd[uint64](e.ctx, remote, 0, 1)
	e.must("FetchAdd", err)
	equal(e, "what FetchAdd fetched", old, step)
	e.signal()
}
