package sys

import (
	"sync/atomic"
	"unsafe"
)

// What follows takes memory to be little-endian, as it is on every system that Weft builds for.

// AsBytes returns the memory of s, whose elements must hold no pointer.
func AsBytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*SizeOf[T]())
}

// FromBytes undoes AsBytes. mem must not be empty, and must be aligned for a T.
func FromBytes[T any](mem []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&mem[0])), len(mem)/SizeOf[T]())
}

// AlignOf returns the alignment that Go requires of a T, which is at most 8.
func AlignOf[T any]() int {
	var t T
	return int(unsafe.Alignof(t))
}

// SizeOf returns the size of a T in bytes.
func SizeOf[T any]() int {
	var t T
	return int(unsafe.Sizeof(t))
}

// ToBits returns the bits of v, which has at most 64 and holds no pointer, with zeros above them.
func ToBits[T any](v T) (bits uint64) {
	*(*T)(unsafe.Pointer(&bits)) = v
	return bits
}

// FromBits undoes ToBits.
func FromBits[T any](bits uint64) T { return *(*T)(unsafe.Pointer(&bits)) }

// Misalignment returns how far mem starts behind a multiple of 8.
func Misalignment(mem []byte) int { return int(uintptr(unsafe.Pointer(unsafe.SliceData(mem))) & 7) }

// EnclosingWord returns the aligned word in which mem starts, and at which of its bits. The word may reach beyond
// mem, but never into another page.
//
//go:nocheckptr
func EnclosingWord(mem []byte) (word *atomic.Uint32, shift uint) {
	start := unsafe.Pointer(&mem[0])
	within := uintptr(start) & 3
	return (*atomic.Uint32)(unsafe.Add(start, -int(within))), 8 * uint(within)
}

// AddWord adds v, an integer of 4 or 8 bytes, atomically to the one that starts at word, and returns the sum.
func AddWord[T any](word *byte, v T) T {
	var sum uint64
	if unsafe.Sizeof(v) == 8 {
		sum = atomic.AddUint64((*uint64)(unsafe.Pointer(word)), *(*uint64)(unsafe.Pointer(&v)))
	} else {
		sum = uint64(atomic.AddUint32((*uint32)(unsafe.Pointer(word)), *(*uint32)(unsafe.Pointer(&v))))
	}
	return *(*T)(unsafe.Pointer(&sum))
}

// Barrier keeps every earlier load and store before every later one.
func Barrier() {
	var w atomic.Uint32
	w.Store(0)
	w.Load()
}
