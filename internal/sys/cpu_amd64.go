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
// On amd64 that is any plain store, and the compiler keeps accesses to memory in program order. A call into
// assembly would say so more formally, but costs as much as the rest of publishing a frame.
func StoreRelease(w *atomic.Uint64, v uint64) { *(*uint64)(unsafe.Pointer(w)) = v }

// Fence keeps later atomic loads behind earlier calls of StoreRelease. It writes to scratch.
func Fence(scratch *atomic.Uint32) { scratch.Store(0) }

// PrefetchWrite starts fetching cache lines for writing: a positive number of them, from that of w.
//
//go:noescape
func PrefetchWrite(w *atomic.Uint64, lines int)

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
