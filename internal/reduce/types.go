package reduce

import "strconv"

// A Type is the type of the elements. The values go on the wire, so they must not change. 0 is no type.
type Type uint8

// The types of elements.
const (
	Int8 Type = iota + 1
	Uint8
	Int16
	Uint16
	Int32
	Uint32
	Int64
	Uint64
	Float32
	Float64
	Complex64
	Float16
	BFloat16
	typeLimit
)

var types = [typeLimit]struct {
	name string
	size int
}{
	Int8: {"int8", 1}, Uint8: {"uint8", 1},
	Int16: {"int16", 2}, Uint16: {"uint16", 2},
	Int32: {"int32", 4}, Uint32: {"uint32", 4},
	Int64: {"int64", 8}, Uint64: {"uint64", 8},
	Float32: {"float32", 4}, Float64: {"float64", 8},
	Complex64: {"complex64", 8},
	Float16:   {"float16", 2}, BFloat16: {"bfloat16", 2},
}

// Size returns the size of an element in bytes, or 0 if t is not a type.
func (t Type) Size() int {
	if t >= typeLimit {
		return 0
	}
	return types[t].size
}

func (t Type) String() string {
	if t == 0 || t >= typeLimit {
		return "Type(" + strconv.Itoa(int(t)) + ")"
	}
	return types[t].name
}

// An Op combines two elements. The values go on the wire, so they must not change. 0 is no operation.
type Op uint8

// The operations.
const (
	Sum     Op = iota + 1 // on all types
	Product               // on all types but Float16 and BFloat16
	Min                   // on integers, Float32 and Float64
	Max                   // on integers, Float32 and Float64
	And                   // on integers
	Or                    // on integers
	Xor                   // on integers
	opLimit
)

var opNames = [opLimit]string{Sum: "sum", Product: "product", Min: "min", Max: "max", And: "and", Or: "or", Xor: "xor"}

func (op Op) String() string {
	if op == 0 || op >= opLimit {
		return "Op(" + strconv.Itoa(int(op)) + ")"
	}
	return opNames[op]
}
