//go:build (amd64 || arm64) && !purego && !race

package reduce

// commonKernels returns the vector kernels that both AVX2 and NEON have. Signed and unsigned integers share
// a kernel where their results have the same bits.
func commonKernels() table {
	k := table{
		Sum: {
			Int8: sum8, Int16: sum16, Int32: sum32, Int64: sum64,
			Uint8: sum8, Uint16: sum16, Uint32: sum32, Uint64: sum64,
			Float32: sumF32, Float64: sumF64, Complex64: sumF32, Float16: sumF16, BFloat16: sumBF16,
		},
		Product: {
			Int8: product8, Int16: product16, Int32: product32,
			Uint8: product8, Uint16: product16, Uint32: product32,
			Float32: productF32, Float64: productF64, Complex64: productC64,
		},
		Min: {
			Int8: minI8, Int16: minI16, Int32: minI32, Int64: minI64,
			Uint8: minU8, Uint16: minU16, Uint32: minU32, Uint64: minU64,
			Float32: minF32, Float64: minF64,
		},
		Max: {
			Int8: maxI8, Int16: maxI16, Int32: maxI32, Int64: maxI64,
			Uint8: maxU8, Uint16: maxU16, Uint32: maxU32, Uint64: maxU64,
			Float32: maxF32, Float64: maxF64,
		},
	}
	for t := Int8; t <= Uint64; t++ {
		k[And][t], k[Or][t], k[Xor][t] = andBits, orBits, xorBits
	}
	return k
}

func sum8(dst, a, b []byte)
func sum16(dst, a, b []byte)
func sum32(dst, a, b []byte)
func sum64(dst, a, b []byte)
func sumF32(dst, a, b []byte)
func sumF64(dst, a, b []byte)
func sumF16(dst, a, b []byte)
func sumBF16(dst, a, b []byte)

func product8(dst, a, b []byte)
func product16(dst, a, b []byte)
func product32(dst, a, b []byte)
func productF32(dst, a, b []byte)
func productF64(dst, a, b []byte)
func productC64(dst, a, b []byte)

func minI8(dst, a, b []byte)
func minI16(dst, a, b []byte)
func minI32(dst, a, b []byte)
func minI64(dst, a, b []byte)
func minU8(dst, a, b []byte)
func minU16(dst, a, b []byte)
func minU32(dst, a, b []byte)
func minU64(dst, a, b []byte)
func minF32(dst, a, b []byte)
func minF64(dst, a, b []byte)

func maxI8(dst, a, b []byte)
func maxI16(dst, a, b []byte)
func maxI32(dst, a, b []byte)
func maxI64(dst, a, b []byte)
func maxU8(dst, a, b []byte)
func maxU16(dst, a, b []byte)
func maxU32(dst, a, b []byte)
func maxU64(dst, a, b []byte)
func maxF32(dst, a, b []byte)
func maxF64(dst, a, b []byte)

func andBits(dst, a, b []byte)
func orBits(dst, a, b []byte)
func xorBits(dst, a, b []byte)
