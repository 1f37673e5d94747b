//go:build linux && (amd64 || arm64)

package ibv

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// calls is in stripes, so that queue pairs on different processors seldom share a cache line.
var (
	calls [32]struct {
		atomic.Uint64
		_ [120]byte
	}
	nextStripe atomic.Uint32
)

// Calls returns how many calls into libibverbs this process has made.
func Calls() (n uint64) {
	for i := range calls {
		n += calls[i].Load()
	}
	return n
}

// A caller calls the library without allocating, for one goroutine at a time. What its arguments point to must be pinned.
type caller struct {
	args   [5]uintptr
	stripe uint32
}

func newCaller() caller { return caller{stripe: nextStripe.Add(1) % uint32(len(calls))} }

func (c *caller) call(fn uintptr, args ...uintptr) uintptr {
	calls[c.stripe].Add(1)
	result, _, _ := purego.SyscallN(fn, c.args[:copy(c.args[:], args)]...)
	return result
}

// callErrno also returns errno, which purego does not on Linux.
func (c *caller) callErrno(fn uintptr, args ...uintptr) (uintptr, unix.Errno) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	location, _, _ := purego.SyscallN(lib.errnoLocation)
	errno := at[int32](location)
	*errno = 0
	result := c.call(fn, args...)
	return result, unix.Errno(*errno)
}

// call is for setting up. Its arguments may be Go pointers, converted in the call's own expression.
//
//go:uintptrescapes
func call(fn uintptr, args ...uintptr) uintptr { return new(caller).call(fn, args...) }

// callErrno is call with errno.
//
//go:uintptrescapes
func callErrno(fn uintptr, args ...uintptr) (uintptr, unix.Errno) {
	return new(caller).callErrno(fn, args...)
}

// failure returns the error of a function whose result is 0 or an error number, which some providers negate.
func failure(result uintptr) error {
	if n := int32(result); n != 0 {
		return unix.Errno(max(n, -n))
	}
	return nil
}

// at returns a pointer into the library's memory.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// addressOf returns the address of something pinned.
func addressOf[T any](p *T) uintptr { return uintptr(unsafe.Pointer(p)) }

// Address returns where b starts, as a peer's Work names it. It holds while b is registered.
func Address(b []byte) uint64 { return uint64(addressOf(unsafe.SliceData(b))) }
