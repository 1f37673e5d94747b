package weft

import (
	"context"

	"github.com/weft/weft/internal/rma"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// Number is the types on which there are atomics. Each has the same size everywhere, so int is not among them.
type Number interface {
	~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64 | ~complex64
}

// An Op is what an atomic makes of a target value t, given an operand v and a compare operand c. The arithmetic is
// Go's: integers wrap around, and a comparison with NaN is false, except !=.
type Op uint8

// The operations on every [Number].
const (
	OpSum            = Op(amo.Sum)            // t + v
	OpProduct        = Op(amo.Product)        // t * v
	OpLogicalAnd     = Op(amo.LogicalAnd)     // 1 if t != 0 && v != 0, or else 0
	OpLogicalOr      = Op(amo.LogicalOr)      // 1 if t != 0 || v != 0, or else 0
	OpLogicalXor     = Op(amo.LogicalXor)     // 1 if (t != 0) != (v != 0), or else 0
	OpRead           = Op(amo.Read)           // t; it takes no operand, and always fetches
	OpWrite          = Op(amo.Write)          // v
	OpSwap           = Op(amo.Swap)           // v; it always fetches
	OpSwapIfEqual    = Op(amo.SwapIfEqual)    // v if c == t
	OpSwapIfNotEqual = Op(amo.SwapIfNotEqual) // v if c != t
)

// The operations on integers and floats. The compare operand is on the left.
const (
	OpMin                  = Op(amo.Min)                  // v if v < t
	OpMax                  = Op(amo.Max)                  // v if v > t
	OpSwapIfLess           = Op(amo.SwapIfLess)           // v if c < t
	OpSwapIfLessOrEqual    = Op(amo.SwapIfLessOrEqual)    // v if c <= t
	OpSwapIfGreater        = Op(amo.SwapIfGreater)        // v if c > t
	OpSwapIfGreaterOrEqual = Op(amo.SwapIfGreaterOrEqual) // v if c >= t
)

// The operations on integers.
const (
	OpAnd        = Op(amo.And)        // t & v
	OpOr         = Op(amo.Or)         // t | v
	OpXor        = Op(amo.Xor)        // t ^ v
	OpSwapMasked = Op(amo.SwapMasked) // v&c | t&^c
)

// String returns the name of the constant.
func (op Op) String() string { return amo.Op(op).String() }

// Supports reports whether op exists for T, and the capabilities of the two endpoints allow it on p's memory in its
// least form: without fetching, unless it always does. If p is nil, it reports only whether op exists.
func Supports[T Number](p *Peer, op Op) bool {
	return amo.Op(op).Exists(amo.TypeOf[T]()) && (p == nil || p.memory.Allows(rma.AtomicNeeds(amo.Op(op), false)))
}

func atomicWork[T Number](off int64, op Op, operand, compare, old []T) rma.Work {
	return rma.Work{Kind: wire.Atomic, Off: off, Type: amo.TypeOf[T](), Op: amo.Op(op), Arrays: amo.Arrays{
		Operand: sys.AsBytes(operand), Compare: sys.AsBytes(compare), Old: sys.AsBytes(old),
	}}
}

// Atomic does op to consecutive values of r, from the byte offset off, each with its own element of operand and of
// compare. Unless old is empty, it fetches there what they were. The slices that op takes are equally long, of any
// length, and the others empty. When it returns they are free; nil means that the operation has taken effect.
//
// Each value changes atomically, against every other atomic and against the owner's own sync/atomic; the array as
// a whole does not. The offset, and the value's address in the owner's memory, must be multiples of the size of T,
// or the error is [ErrOutOfRange]. An op that does not exist for T gets [errors.ErrUnsupported].
func Atomic[T Number](ctx context.Context, r *Remote, off int64, op Op, operand, compare, old []T) error {
	w := atomicWork(off, op, operand, compare, old)
	return r.inner.Do(ctx, &w)
}

// PostAtomic starts an [Atomic], as [Remote.PostGet] does a Get. The slices are Weft's until it completes.
func PostAtomic[T Number](r *Remote, off int64, op Op, operand, compare, old []T, n Notify) error {
	w := atomicWork(off, op, operand, compare, old)
	return r.inner.Post(&w, n.target())
}

// FetchAdd is [Atomic] with [OpSum] on one value.
func FetchAdd[T Number](ctx context.Context, r *Remote, off int64, delta T) (old T, err error) {
	return rma.Scalar(ctx, &r.inner, off, amo.Sum, delta, 0)
}

// CompareAndSwap is [Atomic] with [OpSwapIfEqual] on one value. It has stored next if old == want.
func CompareAndSwap[T Number](ctx context.Context, r *Remote, off int64, want, next T) (old T, err error) {
	return rma.Scalar(ctx, &r.inner, off, amo.SwapIfEqual, next, want)
}
