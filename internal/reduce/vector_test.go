package reduce

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// pairs yields every operation with every type on which it is defined.
func pairs(yield func(Op, Type) bool) {
	for op := range opLimit {
		for typ := range typeLimit {
			if For(op, typ) != nil && !yield(op, typ) {
				return
			}
		}
	}
}

func forEachPair(t *testing.T, test func(*testing.T, Op, Type)) {
	for op, typ := range pairs {
		t.Run(op.String()+"/"+typ.String(), func(t *testing.T) { test(t, op, typ) })
	}
}

// aligned returns n bytes that are aligned for every type.
func aligned(n int) []byte { return sys.AsBytes(make([]uint64, n/8+1))[:n] }

// partSize is the size of an element, or of either part of a complex number.
func partSize(typ Type) int {
	if typ == Complex64 {
		return 4
	}
	return typ.Size()
}

// isNaN reports whether part is a float that is a NaN.
func isNaN(typ Type, part []byte) bool {
	switch typ {
	case Float16:
		return math.IsNaN(float64(FromFloat16(elements[uint16](part)[0])))
	case BFloat16:
		return math.IsNaN(float64(FromBFloat16(elements[uint16](part)[0])))
	case Float32, Complex64:
		return math.IsNaN(float64(elements[float32](part)[0]))
	default:
		return typ == Float64 && math.IsNaN(elements[float64](part)[0])
	}
}

// firstDifference returns the offset of the first part that differs, or -1. All NaNs are equal.
func firstDifference(typ Type, got, want []byte) int {
	if bytes.Equal(got, want) {
		return -1
	}
	for at, size := 0, partSize(typ); at < len(want); at += size {
		x, y := got[at:at+size], want[at:at+size]
		if !bytes.Equal(x, y) && (!isNaN(typ, x) || !isNaN(typ, y)) {
			return at
		}
	}
	return -1
}

const (
	guardSize = 64
	guardByte = 0xa5
)

// guarded returns a copy of data at an offset from an aligned address, and a check of the bytes around it.
func guarded(data []byte, offset int) (inner []byte, intact func() bool) {
	guard := bytes.Repeat([]byte{guardByte}, guardSize)
	buf := append(aligned(offset + len(data) + 2*guardSize)[:offset], slices.Concat(guard, data, guard)...)[offset:]
	return buf[guardSize:][:len(data)], func() bool { return bytes.HasPrefix(buf, guard) && bytes.HasSuffix(buf, guard) }
}

// run calls a kernel on copies of a and b, and returns the result. The slices start at different multiples
// of offset. into selects dst: 0 for a slice of its own, 1 for a and 2 for b.
func run(t *testing.T, kernel Func, a, b []byte, offset, into int) []byte {
	t.Helper()
	before := [3][]byte{bytes.Repeat([]byte{guardByte}, len(a)), a, b}
	var args [3][]byte
	var intact [3]func() bool
	for i := range args {
		args[i], intact[i] = guarded(before[i], offset*(2*i+1))
	}
	kernel(args[into], args[1], args[2])
	for i := range args {
		if !intact[i]() || i != into && !bytes.Equal(args[i], before[i]) {
			t.Fatalf("%d bytes at offset %d into slice %d: memory outside dst changed", len(a), offset, into)
		}
	}
	return args[into]
}

// compare checks a kernel against its portable version, and that its exact bits do not depend on addresses.
func compare(t *testing.T, op Op, typ Type, a, b []byte) {
	t.Helper()
	size := partSize(typ)
	got, want := run(t, For(op, typ), a, b, 0, 0), run(t, portable[op][typ], a, b, 0, 0)
	if at := firstDifference(typ, got, want); at >= 0 {
		t.Fatalf("byte %d of %d: %x and %x give %x, want %x", at, len(a), a[at:at+size], b[at:at+size], got[at:at+size], want[at:at+size])
	}
	for into := range 3 {
		if offset := size * (2*into + 1); !bytes.Equal(run(t, For(op, typ), a, b, offset, into), got) {
			t.Fatalf("%d bytes at offset %d into slice %d: the result changed", len(a), offset, into)
		}
	}
}

func TestLengthsAroundBlocks(t *testing.T) {
	forEachPair(t, func(t *testing.T, op Op, typ Type) {
		for blocks := range 19 {
			for _, extra := range []int{0, typ.Size(), blockSize - typ.Size()} {
				n := blocks*blockSize + extra
				compare(t, op, typ, Pattern(uint64(n), n), Pattern(uint64(n)+1, n))
			}
		}
	})
}

func TestLengthsAroundChunks(t *testing.T) {
	for _, n := range []int{maxChunk - 4, maxChunk, maxChunk + 4, 2*maxChunk + blockSize + 4} {
		compare(t, Sum, Float32, Pattern(1, n), Pattern(2, n))
	}
}

func TestVectorKernelsGetLimitedChunks(t *testing.T) {
	var lengths []int
	record := func(dst, _, _ []byte) { lengths = append(lengths, len(dst)) }
	buf := aligned(2*maxChunk + blockSize + 1)
	withTail(record, record)(buf, buf, buf)
	if want := []int{maxChunk, maxChunk, blockSize, 1}; !slices.Equal(lengths, want) {
		t.Errorf("the calls had the lengths %v, want %v", lengths, want)
	}
}

// specialValues returns the bits of the edge cases of a part, each with the top bit clear and set.
func specialValues(typ Type) (values []uint64) {
	top := uint64(1) << (8*partSize(typ) - 1)
	values = []uint64{0, 1, 2, top / 2, top - 2, top - 1}
	if fraction, ok := map[Type]int{Float16: 10, BFloat16: 7, Float32: 23, Complex64: 23, Float64: 52}[typ]; ok {
		normal := uint64(1) << fraction
		one, infinity := top/2-normal, top-normal
		values = append(values, normal-1, normal, one, one+1, infinity-1, infinity, infinity+1, infinity+normal/2)
	}
	for _, v := range values {
		values = append(values, v|top)
	}
	return values
}

// bytesOf returns the low size bytes of v in the machine's byte order.
func bytesOf(v uint64, size int) []byte {
	switch size {
	case 1:
		return []byte{byte(v)}
	case 2:
		return sys.AsBytes([]uint16{uint16(v)})
	case 4:
		return sys.AsBytes([]uint32{uint32(v)})
	default:
		return sys.AsBytes([]uint64{v})
	}
}

func TestAllPairsOfSpecialValues(t *testing.T) {
	forEachPair(t, func(t *testing.T, op Op, typ Type) {
		var a, b []byte
		values, size := specialValues(typ), partSize(typ)
		for _, x := range values {
			for _, y := range values {
				a, b = append(a, bytesOf(x, size)...), append(b, bytesOf(y, size)...)
			}
		}
		// The rotation moves every pair to another lane, and those of the tail into a block.
		compare(t, op, typ, a, b)
		last := len(a) - blockSize - size
		compare(t, op, typ, slices.Concat(a[last:], a[:last]), slices.Concat(b[last:], b[:last]))
	})
}

// Random floats rarely have similar exponents, which rounding and cancellation need.
func TestSumsOfEvery16BitFloatAndNearbyValues(t *testing.T) {
	a, b := make([]uint16, 1<<16), make([]uint16, 1<<16)
	for _, distance := range []uint16{1, 0x0123, 0x0c01, 0x8001} {
		for i := range a {
			a[i], b[i] = uint16(i), uint16(i)+distance
		}
		compare(t, Sum, Float16, sys.AsBytes(a), sys.AsBytes(b))
		compare(t, Sum, BFloat16, sys.AsBytes(a), sys.AsBytes(b))
	}
}
