package reduce

import "math"

// A float16 has a sign, 5 bits of exponent and 10 of fraction. A bfloat16 is the upper half of a float32.
const (
	sign16     = 0x8000
	infinity16 = 0x7c00
	quiet16    = 0x0200 // the bit that makes a float16 NaN quiet
	normal16   = 0x0400 // the smallest normal float16
	quietB16   = 0x0040 // the bit that makes a bfloat16 NaN quiet

	sign32     = 1 << 31
	infinity32 = 0x7f800000

	extraBits = 23 - 10          // how much longer a float32's fraction is than a float16's
	extraBias = (127 - 15) << 23 // how much larger its exponent's bias is, in the exponent's position
)

// ToFloat16 returns the IEEE 754 half-precision number nearest to f, with ties to even. A NaN stays a NaN.
func ToFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	sign, abs := uint16(bits>>16)&sign16, bits&^sign32
	switch {
	case abs > infinity32:
		return sign | infinity16 | quiet16 | uint16(abs>>extraBits)&(normal16-1)
	case abs >= normal16<<extraBits+extraBias:
		return sign | uint16(min(shiftRounded(abs-extraBias, extraBits), infinity16))
	default:
		// The last bit of 0.5 is worth 2^-24, like that of a subnormal float16, so the addition rounds.
		return sign | uint16(math.Float32bits(math.Float32frombits(abs)+0.5))
	}
}

// FromFloat16 returns the value of an IEEE 754 half-precision number, which is exact.
func FromFloat16(h uint16) float32 {
	sign, abs := uint32(h&sign16)<<16, uint32(h&^sign16)
	switch {
	case abs >= infinity16:
		abs = abs<<extraBits | infinity32
	case abs >= normal16:
		abs = abs<<extraBits + extraBias
	default:
		abs = math.Float32bits(float32(abs) * 0x1p-24)
	}
	return math.Float32frombits(sign | abs)
}

// ToBFloat16 returns the bfloat16 nearest to f, with ties to even. A NaN stays a NaN.
func ToBFloat16(f float32) uint16 {
	bits := math.Float32bits(f)
	if bits&^sign32 > infinity32 {
		return uint16(bits>>16) | quietB16
	}
	return uint16(shiftRounded(bits, 16))
}

// FromBFloat16 returns the value of a bfloat16, which is exact.
func FromBFloat16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }

// shiftRounded returns bits>>n, rounded to nearest with ties to even. A carry out of a float's fraction
// increments its exponent, which gives the right result.
func shiftRounded(bits uint32, n uint) uint32 { return (bits + 1<<(n-1) - 1 + bits>>n&1) >> n }
