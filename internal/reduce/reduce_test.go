package reduce

import (
	"fmt"
	"math"
	"testing"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

func TestWireValuesNamesAndSizes(t *testing.T) {
	var types, ops string
	for i := range uint8(15) {
		types += fmt.Sprintf("%v:%d ", Type(i), Type(i).Size())
	}
	for i := range uint8(9) {
		ops += fmt.Sprintf("%v ", Op(i))
	}
	Equal(t, "types", types, "Type(0):0 int8:1 uint8:1 int16:2 uint16:2 int32:4 uint32:4 int64:8 uint64:8 "+
		"float32:4 float64:8 complex64:8 float16:2 bfloat16:2 Type(14):0 ")
	Equal(t, "operations", ops, "Op(0) sum product min max and or xor Op(8) ")
}

func TestOnlyDefinedPairsHaveKernels(t *testing.T) {
	last := map[Op]Type{Sum: BFloat16, Product: Complex64, Min: Float64, Max: Float64, And: Uint64, Or: Uint64, Xor: Uint64}
	for i := range 1 << 16 {
		op, typ := Op(i>>8), Type(i)
		if got, want := For(op, typ) != nil, typ != 0 && typ <= last[op]; got != want {
			t.Errorf("%v of %v has a kernel: %t, want %t", op, typ, got, want)
		}
	}
}

// expect checks the portable kernel on one pair of elements.
func expect[T number](t *testing.T, op Op, typ Type, a, b, want T) {
	t.Helper()
	got := make([]T, 1)
	portable[op][typ](sys.AsBytes(got), sys.AsBytes([]T{a}), sys.AsBytes([]T{b}))
	if firstDifference(typ, sys.AsBytes(got), sys.AsBytes([]T{want})) >= 0 {
		t.Errorf("the %v of the %v values %v and %v is %v, want %v", op, typ, a, b, got[0], want)
	}
}

func expectIntegers[T integer](t *testing.T, typ Type, lowest, highest T) {
	t.Helper()
	for op, want := range map[Op]T{Sum: 22, Product: 120, Min: 10, Max: 12, And: 8, Or: 14, Xor: 6} {
		expect(t, op, typ, 12, 10, want)
	}
	expect(t, Sum, typ, highest, 1, lowest)
	expect(t, Product, typ, highest, highest, 1)
	expect(t, Min, typ, lowest, highest, lowest)
	expect(t, Max, typ, lowest, highest, highest)
}

func TestKnownIntegers(t *testing.T) {
	expectIntegers[int8](t, Int8, math.MinInt8, math.MaxInt8)
	expectIntegers[int16](t, Int16, math.MinInt16, math.MaxInt16)
	expectIntegers[int32](t, Int32, math.MinInt32, math.MaxInt32)
	expectIntegers[int64](t, Int64, math.MinInt64, math.MaxInt64)
	expectIntegers[uint8](t, Uint8, 0, math.MaxUint8)
	expectIntegers[uint16](t, Uint16, 0, math.MaxUint16)
	expectIntegers[uint32](t, Uint32, 0, math.MaxUint32)
	expectIntegers[uint64](t, Uint64, 0, math.MaxUint64)
}

func expectFloats[T float32 | float64](t *testing.T, typ Type) {
	t.Helper()
	nan, negativeZero := T(math.NaN()), T(math.Copysign(0, -1))
	for op, want := range map[Op]T{Sum: -0.5, Product: -3, Min: -2, Max: 1.5} {
		expect(t, op, typ, 1.5, -2, want)
		expect(t, op, typ, nan, 1, nan)
		expect(t, op, typ, 1, nan, nan)
	}
	expect(t, Min, typ, 0, negativeZero, negativeZero)
	expect(t, Max, typ, negativeZero, 0, 0)
}

func TestKnownFloats(t *testing.T) {
	expectFloats[float32](t, Float32)
	expectFloats[float64](t, Float64)
	expect[complex64](t, Sum, Complex64, 1+2i, 3-5i, 4-3i)
	expect[complex64](t, Product, Complex64, 1+2i, 3-5i, 13+1i)
	expect[uint16](t, Sum, Float16, 0x3c00, 0x4000, 0x4200)  // 1 + 2 = 3
	expect[uint16](t, Sum, Float16, 0x6800, 0x3c00, 0x6800)  // 2048 + 1 rounds to 2048
	expect[uint16](t, Sum, Float16, 0x6801, 0x3c00, 0x6802)  // 2050 + 1 rounds to 2052
	expect[uint16](t, Sum, BFloat16, 0x3f80, 0x4000, 0x4040) // 1 + 2 = 3
	expect[uint16](t, Sum, BFloat16, 0x4380, 0x3f80, 0x4380) // 256 + 1 rounds to 256
	expect[uint16](t, Sum, BFloat16, 0x4381, 0x3f80, 0x4382) // 258 + 1 rounds to 260
}

func TestKernelsDoNotAllocate(t *testing.T) {
	buf := aligned(blockSize + 8)
	forEachPair(t, func(t *testing.T, op Op, typ Type) {
		Equal(t, "allocations", Allocations(10, func() { For(op, typ)(buf, buf, buf) }), 0)
	})
}

func BenchmarkKernels(b *testing.B) {
	for op, typ := range pairs {
		for _, n := range []int{8, 8 << 10} {
			b.Run(fmt.Sprintf("%v/%v/%d/fastest", op, typ, n), benchmark(For(op, typ), n))
			b.Run(fmt.Sprintf("%v/%v/%d/portable", op, typ, n), benchmark(portable[op][typ], n))
		}
	}
}

func benchmark(kernel Func, n int) func(*testing.B) {
	return func(b *testing.B) {
		dst, x, y := aligned(n), aligned(n), aligned(n)
		for i := range n {
			x[i], y[i] = 0x3c, 0x3d // These are normal numbers in every float format.
		}
		b.SetBytes(int64(n))
		for b.Loop() {
			kernel(dst, x, y)
		}
	}
}
