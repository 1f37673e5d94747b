package amo

import (
	"fmt"
	"testing"

	. "github.com/weft/weft/internal/testenv"
)

// This spells out version 1, which every later build must go on speaking. Add to it, and change nothing.
func TestTheNumbersOfVersion1(t *testing.T) {
	Equal(t, "the types", fmt.Sprintf("%d", []Type{
		TypeOf[int8](), TypeOf[int16](), TypeOf[int32](), TypeOf[int64](), TypeOf[uint8](), TypeOf[uint16](), TypeOf[uint32](),
		TypeOf[uint64](), TypeOf[float32](), TypeOf[float64](), TypeOf[complex64](),
	}), "[0 1 2 3 4 5 6 7 8 9 10]")
	Equal(t, "the operations", fmt.Sprintf("%d", []Op{
		Min, Max, Sum, Product, LogicalAnd, LogicalOr, LogicalXor, And, Or, Xor, Read, Write, Swap,
		SwapIfEqual, SwapIfNotEqual, SwapIfLess, SwapIfLessOrEqual, SwapIfGreater, SwapIfGreaterOrEqual, SwapMasked,
	}), "[1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20]")
	for op := Op(1); op <= 20; op++ {
		Equal(t, op.String()+" has an operand in its frame", op.Modifies(), op != 11)
		Equal(t, op.String()+" has a compare operand there", op.Compares(), op >= 14)
	}
}
