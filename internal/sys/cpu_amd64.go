//go:build !purego && !race

package sys

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// HasUncachedCopy reports whether CopyUncached differs from copy.
var HasUncachedCopy = cpu.X86.HasAVX2

// StoreRelease stores v after all earlier loads and stores. Unlike w.Store it does not wait for the cache
// line, so a later load may pass it unless Fence stands between them.
//
//go:noescape
func StoreRelease(w *atomic.Uint64, v uint64)

// Fence keeps later atomic loads behind earlier calls of StoreRelease.
func Fence()

// PrefetchWrite starts fetching the cache line of w for writing.
//
//go:noescape
func PrefetchWrite(w *atomic.Uint64)

// Pause tells the processor that the caller is in a spin loop.
func Pause()

// CopyUncached is copy for slices that do not overlap, with stores that go around the caches. They are
// ordered before any later store.
func CopyUncached(dst, src []byte) int {
	n := min(len(dst), len(src))
	if !HasUncachedCopy || n < 4*streamBlock {
		return copyUncachedPortable(dst, src)
	}
	head := copy(dst[:toCacheLine(dst)], src)
	body := (n - head) &^ (streamBlock - 1)
	streamBlocks(&dst[head], &src[head], body)
	copy(dst[head+body:n], src[head+body:])
	return n
}

const streamBlock = 128

// streamBlocks copies n bytes, a positive multiple of streamBlock, to dst, which starts a cache line.
//
//go:noescape
func streamBlocks(dst, src *byte, n int)

// toCacheLine returns how far b is from the start of the next cache line.
func toCacheLine(b []byte) int { return int(-uintptr(unsafe.Pointer(unsafe.SliceData(b))) & 63) }
