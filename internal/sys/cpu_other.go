//go:build !amd64 || purego || race

package sys

import "sync/atomic"

// HasUncachedCopy reports whether CopyUncached differs from copy.
var HasUncachedCopy = false

// StoreRelease stores v after all earlier loads and stores.
func StoreRelease(w *atomic.Uint64, v uint64) { storeReleasePortable(w, v) }

// Fence has nothing to do here, where StoreRelease is sequentially consistent.
func Fence(*atomic.Uint32) {}

// PrefetchWrite is a hint that is not given here.
func PrefetchWrite(*atomic.Uint64, int) {}

// Pause is a hint that is not given here.
func Pause() {}

// CopyUncached is copy.
func CopyUncached(dst, src []byte) int { return copyUncachedPortable(dst, src) }
