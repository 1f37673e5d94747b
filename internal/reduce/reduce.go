// Package reduce holds the element-wise kernels of collective reductions.
//
// Every kernel has a portable version. On amd64 and arm64, most also have a vector version in assembly,
// which takes the whole blocks at the start of the slices and leaves the tail to the portable version.
package reduce

// A Func sets dst[i] = a[i] op b[i] for every element. The slices have the same length, which is a multiple
// of the element's size and may be 0, and are aligned for the element. dst may be exactly a or b, but must
// not overlap them otherwise. A Func does not allocate.
//
// Integers wrap, and the minimum and maximum of floats are those of Go's built-in functions. The result does
// not depend on the addresses of the slices. Only the sign and payload of a NaN may differ between
// processors or builds.
type Func func(dst, a, b []byte)

// For returns the kernel of an operation on a type, or nil if the operation is not defined on the type.
func For(op Op, t Type) Func {
	if op >= opLimit || t >= typeLimit {
		return nil
	}
	return fastest[op][t]
}

// A table has a kernel, or nil, for each operation and type.
type table [opLimit][typeLimit]Func

var fastest = withVectors(portable, vectorKernels())
