package weft

import (
	"fmt"

	"github.com/weft/weft/internal/sys"
)

// View returns mem as values of type T, without copying. It is for the bytes of a [Region] or a [Remote], or any
// others, and is valid as long as they are. Its capacity is its length, so append never writes to the memory behind it.
//
// The length of mem must be a multiple of the size of T, and its address a multiple of Go's alignment for T, or the
// error is [ErrOutOfRange]. An allocated region starts aligned for every T. In a 32-bit program, sync/atomic needs
// 64-bit values at multiples of 8, which is more than View checks.
//
// The view of an empty slice is empty. That of nil, which [Remote.Bytes] returns for a region that is not mapped, is nil.
func View[T Number](mem []byte) ([]T, error) {
	size, align := sys.SizeOf[T](), sys.AlignOf[T]()
	switch {
	case mem == nil:
		return nil, nil
	case len(mem) == 0: // its address may have no room for a T
		return []T{}, nil
	case len(mem)%size != 0:
		return nil, fmt.Errorf("%w: the length %d is not a multiple of %d, the size of %T", ErrOutOfRange, len(mem), size, T(0))
	case sys.Misalignment(mem)%align != 0:
		return nil, fmt.Errorf("%w: the address is not a multiple of %d, the alignment of %T", ErrOutOfRange, align, T(0))
	}
	return sys.FromBytes[T](mem), nil
}

// Bytes returns the memory of values, without copying, for a call that takes bytes. It undoes [View], and likewise has
// no spare capacity and keeps nil. Values are little-endian on every system that Weft builds for.
func Bytes[T Number](values []T) []byte { return sys.AsBytes(values) }
