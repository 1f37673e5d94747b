package sys

import (
	"sync/atomic"
	"unsafe"
)

// View returns the start of mem as a T, which must hold no pointer. The address must be aligned for it.
func View[T any](mem []byte) *T {
	var t *T
	return (*T)(unsafe.Pointer(unsafe.SliceData(mem[:unsafe.Sizeof(*t)])))
}

// Recast returns the memory of s as a slice of a type that has the same fields.
func Recast[To, From any](s []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}

// Address returns where mem starts, for comparing. It must not be on a stack.
func Address(mem []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(mem))) }

// CopyShort is copy, inlined, for a src of a few words and a dst that is no shorter. It writes the first
// bytes last.
func CopyShort(dst, src []byte) {
	n := len(dst[:len(src)])
	to, from := unsafe.Pointer(unsafe.SliceData(dst)), unsafe.Pointer(unsafe.SliceData(src))
	for ; n&7 != 0; n-- {
		dst[n-1] = src[n-1]
	}
	for ; n > 0; n -= 8 {
		*(*[8]byte)(unsafe.Add(to, n-8)) = *(*[8]byte)(unsafe.Add(from, n-8))
	}
}

// The portable twins of the assembly.

func storeReleasePortable(w *atomic.Uint64, v uint64) { w.Store(v) }

func copyUncachedPortable(dst, src []byte) int { return copy(dst, src) }
