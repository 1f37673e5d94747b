//go:build !linux

package sys

import (
	"errors"
	"fmt"

	"github.com/weft/weft/internal/errs"
)

// Shared is ordinary memory here, which no other process can map.
type Shared struct{ Bytes []byte }

// maxShared keeps an absurd size from ending the program.
const maxShared = 1 << 40

// NewShared returns size bytes of zeros, and -1 for their descriptor.
func NewShared(size int, _ bool) (s *Shared, fd int, err error) {
	if uint64(size) > maxShared {
		return nil, -1, fmt.Errorf("%w: the limit is %d bytes", errs.ErrOutOfRange, uint64(maxShared))
	}
	return &Shared{AsBytes(make([]uint64, (size+7)/8))[:size]}, -1, nil
}

// MayMapUnasked reports false.
func MayMapUnasked(uint64) bool { return false }

// MapShared fails.
func MapShared(int, int, bool) (*Shared, error) { return nil, errors.ErrUnsupported }

// Retain does nothing: the garbage collector keeps the memory.
func (*Shared) Retain() {}

// Release leaves the memory to the garbage collector.
func (*Shared) Release() {}

func isClosed([]byte) bool { return false }

// nextMapping takes the address space for large where pointers have 64 bits.
func nextMapping() uintptr { return ^uintptr(0) }

// CloseFD has no descriptor to close.
func CloseFD(int) {}
