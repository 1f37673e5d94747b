package main

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/weft/weft"
)

// The offsets of the values that atomics change.
const (
	wordOffset  = 0
	floatOffset = 8
	byteOffset  = 17
	arrayOffset = 64
)

// arrayLength is the number of uint32 values in an atomic that takes several frames.
const arrayLength = 50_000

func updateAtomically(ctx context.Context, s *session, r *weft.Remote) {
	updateOneValue[uint64](ctx, r, wordOffset, 1<<40)
	updateOneValue(ctx, r, floatOffset, 1.5)
	updateOneValue[int8](ctx, r, byteOffset, -7)
	addToArray(ctx, r)
	s.barrier(ctx)
}

// updateOneValue leaves 3*v at off.
func updateOneValue[T weft.Number](ctx context.Context, r *weft.Remote, off int64, v T) {
	check(weft.Atomic(ctx, r, off, weft.OpWrite, []T{v}, nil, nil))
	equal("the value before FetchAdd", must(weft.FetchAdd(ctx, r, off, v)), v)
	equal("the value that CompareAndSwap keeps", must(weft.CompareAndSwap(ctx, r, off, v, 0)), 2*v)
	equal("the value that CompareAndSwap replaces", must(weft.CompareAndSwap(ctx, r, off, 2*v, 3*v)), 2*v)
}

// addToArray adds i to element i.
func addToArray(ctx context.Context, r *weft.Remote) {
	operand, old := make([]uint32, arrayLength), make([]uint32, arrayLength)
	for i := range operand {
		operand[i] = uint32(i)
	}
	check(weft.Atomic(ctx, r, arrayOffset, weft.OpSum, operand, nil, old))
	got := must(binary.Append(nil, binary.NativeEndian, old))
	sameBytes("the fetched array", got, initialContents()[arrayOffset:][:4*arrayLength])
}

func expectAtomics(ctx context.Context, s *session, r *weft.Region) {
	want := bytes.Clone(initialContents())
	must(binary.Encode(want[wordOffset:], binary.NativeEndian, uint64(3<<40)))
	must(binary.Encode(want[floatOffset:], binary.NativeEndian, 4.5))
	must(binary.Encode(want[byteOffset:], binary.NativeEndian, int8(-21)))
	for i := range uint32(arrayLength) {
		element := want[arrayOffset+4*i:]
		binary.NativeEndian.PutUint32(element, binary.NativeEndian.Uint32(element)+i)
	}
	s.barrier(ctx)
	sameBytes("the region", r.Bytes(), want)
}
