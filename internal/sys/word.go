package sys

import (
	"sync/atomic"
	"unsafe"
)

// Word returns the 8 bytes at mem[off:] as an atomic word. The address must be a multiple of 8.
func Word(mem []byte, off int) *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer((*[8]byte)(mem[off:])))
}

// The portable twins of the assembly.

func storeReleasePortable(w *atomic.Uint64, v uint64) { w.Store(v) }

func copyUncachedPortable(dst, src []byte) int { return copy(dst, src) }
