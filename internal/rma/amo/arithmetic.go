package amo

import "github.com/weft/weft/internal/sys"

// An arithmetic returns what op makes of the target t, with operand v and compare operand c.
type arithmetic func(op Op, t, v, c uint64) uint64

var arithmetics = [...]arithmetic{
	Int8: onBits(ofInteger[int8]), Int16: onBits(ofInteger[int16]),
	Int32: onBits(ofInteger[int32]), Int64: onBits(ofInteger[int64]),
	Uint8: onBits(ofInteger[uint8]), Uint16: onBits(ofInteger[uint16]),
	Uint32: onBits(ofInteger[uint32]), Uint64: onBits(ofInteger[uint64]),
	Float32: onBits(ofOrdered[float32]), Float64: onBits(ofOrdered[float64]),
	Complex64: onBits(ofNumber[complex64]),
}

func onBits[T Number](f func(op Op, t, v, c T) T) arithmetic {
	return func(op Op, t, v, c uint64) uint64 {
		return sys.ToBits(f(op, sys.FromBits[T](t), sys.FromBits[T](v), sys.FromBits[T](c)))
	}
}

func ofInteger[T integer](op Op, t, v, c T) T {
	switch op {
	case And:
		return t & v
	case Or:
		return t | v
	case Xor:
		return t ^ v
	case SwapMasked:
		return v&c | t&^c
	}
	return ofOrdered(op, t, v, c)
}

func ofOrdered[T ordered](op Op, t, v, c T) T {
	switch op {
	case Min:
		return choose(v < t, v, t)
	case Max:
		return choose(v > t, v, t)
	case SwapIfLess:
		return choose(c < t, v, t)
	case SwapIfLessOrEqual:
		return choose(c <= t, v, t)
	case SwapIfGreater:
		return choose(c > t, v, t)
	case SwapIfGreaterOrEqual:
		return choose(c >= t, v, t)
	}
	return ofNumber(op, t, v, c)
}

func ofNumber[T Number](op Op, t, v, c T) T {
	switch op {
	case Sum:
		return t + v
	case Product:
		return t * v
	case LogicalAnd:
		return choose[T](t != 0 && v != 0, 1, 0)
	case LogicalOr:
		return choose[T](t != 0 || v != 0, 1, 0)
	case LogicalXor:
		return choose[T]((t != 0) != (v != 0), 1, 0)
	case Write, Swap:
		return v
	case SwapIfEqual:
		return choose(c == t, v, t)
	case SwapIfNotEqual:
		return choose(c != t, v, t)
	}
	return t
}

func choose[T Number](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}
