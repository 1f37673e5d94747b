package reduce

import (
	"math"
	"testing"
)

// A format is a 16-bit float with so many bits of fraction.
type format struct {
	fraction int
	to       func(float32) uint16
	from     func(uint16) float32
}

func forEachFormat(t *testing.T, test func(*testing.T, format)) {
	t.Run("float16", func(t *testing.T) { test(t, format{10, ToFloat16, FromFloat16}) })
	t.Run("bfloat16", func(t *testing.T) { test(t, format{7, ToBFloat16, FromBFloat16}) })
}

func (f format) infinity() uint16 { return 0x7fff >> f.fraction << f.fraction }

// magnitude is IEEE 754's formula for a finite number. For infinity it gives the next power of two, which is
// what rounding compares with.
func (f format) magnitude(h uint16) float64 {
	exponent, significand := int(h&0x7fff)>>f.fraction, int(h)%(1<<f.fraction)
	if exponent > 0 {
		significand += 1 << f.fraction
	}
	bias := 1<<(14-f.fraction) - 1
	return math.Ldexp(float64(significand), max(exponent, 1)-bias-f.fraction)
}

func (f format) value(h uint16) float64 {
	v := f.magnitude(h)
	if abs := h & 0x7fff; abs > f.infinity() {
		return math.NaN()
	} else if abs == f.infinity() {
		v = math.Inf(1)
	}
	return math.Copysign(v, float64(int16(h)))
}

// expectRounding checks that x rounds to want, and -x to its negative.
func (f format) expectRounding(t *testing.T, x float32, want uint16) {
	if got, negative := f.to(x), f.to(-x); got != want || negative != want|0x8000 {
		t.Fatalf("%x and its negative round to %#04x and %#04x, want %#04x", x, got, negative, want)
	}
}

func TestEvery16BitFloatWidensExactly(t *testing.T) {
	forEachFormat(t, func(t *testing.T, f format) {
		for h := range 1 << 16 {
			if got, want := float64(f.from(uint16(h))), f.value(uint16(h)); !sameFloat(got, want) {
				t.Fatalf("%#04x is %x, want %x", h, got, want)
			}
		}
	})
}

func TestRoundingBetweenAllNeighbours(t *testing.T) {
	forEachFormat(t, func(t *testing.T, f format) {
		infinity := float32(math.Inf(1))
		for h := range f.infinity() {
			low, high := f.magnitude(h), f.magnitude(h+1)
			tie := float32((low + high) / 2)
			f.expectRounding(t, float32(low), h)
			f.expectRounding(t, math.Nextafter32(float32(low), infinity), h)
			f.expectRounding(t, math.Nextafter32(tie, 0), h)
			f.expectRounding(t, tie, h+h%2)
			f.expectRounding(t, math.Nextafter32(tie, infinity), h+1)
			f.expectRounding(t, math.Nextafter32(float32(high), 0), h+1)
		}
		for x := float32(f.magnitude(f.infinity())); x < infinity; x *= 1.5 {
			f.expectRounding(t, x, f.infinity())
		}
		f.expectRounding(t, math.MaxFloat32, f.infinity())
		f.expectRounding(t, infinity, f.infinity())
	})
}

func TestNaNStaysNaN(t *testing.T) {
	forEachFormat(t, func(t *testing.T, f format) {
		for bit := range 23 {
			for _, payload := range []uint32{1 << bit, 2<<bit - 1, 1<<31 | 1<<bit, 1<<31 | (2<<bit - 1)} {
				if h := f.to(math.Float32frombits(0x7f800000 | payload)); !math.IsNaN(f.value(h)) {
					t.Fatalf("the NaN with payload %#x becomes %#04x", payload, h)
				}
			}
		}
	})
}

// sameFloat tells the two zeros apart, and treats all NaNs as equal.
func sameFloat(x, y float64) bool {
	return math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y)
}
