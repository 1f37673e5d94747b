package reduce

import "github.com/weft/weft/internal/sys"

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

type ordered interface{ integer | float32 | float64 }

type number interface{ ordered | complex64 }

// portable has a kernel in Go for every defined pair of an operation and a type.
var portable = portableKernels()

func portableKernels() (k table) {
	setInteger[int8](&k, Int8)
	setInteger[uint8](&k, Uint8)
	setInteger[int16](&k, Int16)
	setInteger[uint16](&k, Uint16)
	setInteger[int32](&k, Int32)
	setInteger[uint32](&k, Uint32)
	setInteger[int64](&k, Int64)
	setInteger[uint64](&k, Uint64)
	setOrdered[float32](&k, Float32)
	setOrdered[float64](&k, Float64)
	setNumber[complex64](&k, Complex64)
	k[Sum][Float16], k[Sum][BFloat16] = sumFloat16, sumBFloat16
	return k
}

func setInteger[T integer](k *table, t Type) {
	setOrdered[T](k, t)
	k[And][t], k[Or][t], k[Xor][t] = and[T], or[T], xor[T]
}

func setOrdered[T ordered](k *table, t Type) {
	setNumber[T](k, t)
	k[Min][t], k[Max][t] = minimum[T], maximum[T]
}

func setNumber[T number](k *table, t Type) { k[Sum][t], k[Product][t] = sum[T], product[T] }

// elements is sys.FromBytes for a slice that may be empty. The kernels reslice their operands to the length
// of dst, so that their loops need no bounds checks.
func elements[T number](mem []byte) []T {
	if len(mem) == 0 {
		return nil
	}
	return sys.FromBytes[T](mem)
}

func sum[T number](dst, a, b []byte) {
	d := elements[T](dst)
	x, y := elements[T](a)[:len(d)], elements[T](b)[:len(d)]
	for i := range d {
		d[i] = x[i] + y[i]
	}
}

func product[T number](dst, a, b []byte) {
	d := elements[T](dst)
	x, y := elements[T](a)[:len(d)], elements[T](b)[:len(d)]
	for i := range d {
		d[i] = x[i] * y[i]
	}
}

func minimum[T ordered](dst, a, b []byte) {
	d := elements[T](dst)
	x, y := elements[T](a)[:len(d)], elements[T](b)[:len(d)]
	for i := range d {
		d[i] = min(x[i], y[i])
	}
}

func maximum[T ordered](dst, a, b []byte) {
	d := elements[T](dst)
	x, y := elements[T](a)[:len(d)], elements[T](b)[:len(d)]
	for i := range d {
		d[i] = max(x[i], y[i])
	}
}

func and[T integer](dst, a, b []byte) {
	d := elements[T](dst)
	x, y := elements[T](a)[:len(d)], elements[T](b)[:len(d)]
	for i := range d {
		d[i] = x[i] & y[i]
	}
}

func or[T integer](dst, a, b []byte) {
	d := elements[T](dst)
	x, y := elements[T](a)[:len(d)], elements[T](b)[:len(d)]
	for i := range d {
		d[i] = x[i] | y[i]
	}
}

func xor[T integer](dst, a, b []byte) {
	d := elements[T](dst)
	x, y := elements[T](a)[:len(d)], elements[T](b)[:len(d)]
	for i := range d {
		d[i] = x[i] ^ y[i]
	}
}

func sumFloat16(dst, a, b []byte) {
	d := elements[uint16](dst)
	x, y := elements[uint16](a)[:len(d)], elements[uint16](b)[:len(d)]
	for i := range d {
		d[i] = ToFloat16(FromFloat16(x[i]) + FromFloat16(y[i]))
	}
}

func sumBFloat16(dst, a, b []byte) {
	d := elements[uint16](dst)
	x, y := elements[uint16](a)[:len(d)], elements[uint16](b)[:len(d)]
	for i := range d {
		d[i] = ToBFloat16(FromBFloat16(x[i]) + FromBFloat16(y[i]))
	}
}
