// Package amo is atomic arithmetic on memory. Every path to a region ends here, in the instructions that
// sync/atomic uses, so all are atomic against each other.
//
// Values are passed as their bits, with zeros above them.
package amo

import (
	"math/bits"
	"strconv"

	"github.com/weft/weft/internal/sys"
)

// Number is the types on which there are atomics.
type Number interface {
	ordered | ~complex64
}

type ordered interface {
	integer | ~float32 | ~float64
}

type integer interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// A Type is a Number. The values are those on the wire.
type Type uint8

// The types.
const (
	Int8 Type = iota
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float32
	Float64
	Complex64
)

var (
	names = [...]string{"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64", "complex64"}
	sizes = [16]uint8{1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 8}
)

// TypeOf returns the Type of T. It tells by arithmetic, which the compiler does, where reflection would cost as much as
// an atomic.
func TypeOf[T Number]() Type {
	one, width := T(1), Type(bits.TrailingZeros(uint(sys.SizeOf[T]())))
	switch unit := sys.ToBits(one); {
	case unit == 1 && -one/2 == 0:
		return Int8 + width
	case unit == 1:
		return Uint8 + width
	case width == 2:
		return Float32
	case unit>>32 == 0: // the real part comes first
		return Complex64
	}
	return Float64
}

// Size returns how many bytes a value takes.
func (t Type) Size() int { return int(sizes[t%16]) }

func (t Type) String() string { return names[t] }

// An Op is an operation. The values are those on the wire; weft.Op documents them.
type Op uint8

// The operations.
const (
	_ Op = iota
	Min
	Max
	Sum
	Product
	LogicalAnd
	LogicalOr
	LogicalXor
	And
	Or
	Xor
	Read
	Write
	Swap
	SwapIfEqual
	SwapIfNotEqual
	SwapIfLess
	SwapIfLessOrEqual
	SwapIfGreater
	SwapIfGreaterOrEqual
	SwapMasked
)

// ops has the name of each operation, and the last Type for which it exists.
var ops = [...]struct {
	name string
	upTo Type
}{
	Min: {"Min", Float64}, Max: {"Max", Float64}, Sum: {"Sum", Complex64}, Product: {"Product", Complex64},
	LogicalAnd: {"LogicalAnd", Complex64}, LogicalOr: {"LogicalOr", Complex64}, LogicalXor: {"LogicalXor", Complex64},
	And: {"And", Uint64}, Or: {"Or", Uint64}, Xor: {"Xor", Uint64},
	Read: {"Read", Complex64}, Write: {"Write", Complex64}, Swap: {"Swap", Complex64},
	SwapIfEqual: {"SwapIfEqual", Complex64}, SwapIfNotEqual: {"SwapIfNotEqual", Complex64},
	SwapIfLess: {"SwapIfLess", Float64}, SwapIfLessOrEqual: {"SwapIfLessOrEqual", Float64},
	SwapIfGreater: {"SwapIfGreater", Float64}, SwapIfGreaterOrEqual: {"SwapIfGreaterOrEqual", Float64},
	SwapMasked: {"SwapMasked", Uint64},
}

func (op Op) known() bool { return op != 0 && int(op) < len(ops) }

// String names the operation as package weft does.
func (op Op) String() string {
	if !op.known() {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return "Op" + ops[op].name
}

// Exists reports whether there is such an operation on t. Either may come from a peer.
func (op Op) Exists(t Type) bool { return op.known() && t <= ops[op].upTo }

// Modifies reports whether op takes an operand, and may change its target.
func (op Op) Modifies() bool { return op != Read }

// Compares reports whether op takes a compare operand.
func (op Op) Compares() bool { return op >= SwapIfEqual }

// AlwaysFetches reports whether op has no form that leaves out the old value.
func (op Op) AlwaysFetches() bool { return op == Read || op == Swap }
