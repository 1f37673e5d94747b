//go:build !linux

package sys

import (
	"sync/atomic"
	"syscall"
)

// YieldCPU does nothing here.
func YieldCPU() {}

// CPU returns -1: it is unknown here.
func CPU() int { return -1 }

// Nap does nothing here.
func Nap() {}

// FutexWait returns at once: processes share no memory here.
func FutexWait(*atomic.Uint32, uint32) {}

// FutexWakeAll does nothing here.
func FutexWakeAll(*atomic.Uint32) {}

// MaxDescriptors returns 0: the limit is unknown here.
func MaxDescriptors() uint64 { return 0 }

// MaxMappings returns 0: the limit is unknown here.
func MaxMappings() uint64 { return 0 }

// NameLimit returns err.
func NameLimit(err error) error { return err }

// OutOfDescriptors reports false: no descriptor is kept spare here.
func OutOfDescriptors(error) bool { return false }

// CheckDescriptor returns nil: no reserve is kept here.
func CheckDescriptor(int) error { return nil }

// CheckConn returns nil, likewise.
func CheckConn(syscall.Conn) error { return nil }

// CheckRoom returns nil, likewise.
func CheckRoom(int) error { return nil }

// SpareFD returns -1.
func SpareFD() (int, error) { return -1, nil }

// HangupConn does nothing here.
func HangupConn(syscall.Conn) {}

// Readable reports true: it is unknown here.
func Readable(syscall.Conn) bool { return true }

// Undelivered reports false: it is unknown here.
func Undelivered(syscall.Conn) bool { return false }

// Disconnected reports false: it is unknown here.
func Disconnected(syscall.Conn) bool { return false }
