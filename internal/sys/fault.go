package sys

import (
	"runtime/debug"

	"github.com/weft/weft/internal/errs"
)

// A program's buffer may be a mapping that is read-only, whose file has been cut short, or that Weft has closed. Using it
// must fail that one operation, so Weft copies such memory only with the functions here, and never hands it to a link.
// They cost a few nanoseconds, which memory on the Go heap is spared.

// The Go heap grows upward from an address far below those that mmap picks, if the address space is large enough for that.
// If not, heapSize is 0.
var heapStart, heapSize = findHeap()

var heapSample []byte

func findHeap() (start, size uintptr) {
	const arena, most = 64 << 20, uint64(64 << 30)
	heapSample = make([]byte, 1)
	start = Address(heapSample) &^ (arena - 1)
	if uint64(start)+16*most > uint64(nextMapping()) {
		return 0, 0
	}
	return start - arena, uintptr(most & uint64(^uintptr(0)))
}

// OnHeap reports whether mem is certain not to fault, as it is empty or lies on the Go heap.
func OnHeap(mem []byte) bool { return Address(mem)-heapStart < heapSize || len(mem) == 0 }

// Guard runs f, and returns errs.ErrBadMemory if a memory fault ends it. Whatever f has locked or half done then stays so.
func Guard(f func()) (err error) {
	previous, finished := debug.SetPanicOnFault(true), false
	defer func() {
		if debug.SetPanicOnFault(previous); finished {
			return
		}
		cause := recover()
		if _, isFault := cause.(interface{ Addr() uintptr }); !isFault {
			panic(cause)
		}
		err = errs.ErrBadMemory
	}()
	f()
	finished = true
	return nil
}

// CheckOpen returns errs.ErrClosedMemory if mem lies in a region or a Remote that is closed. After a read, nil means
// that the bytes were the real ones.
func CheckOpen(mem []byte) error {
	if !OnHeap(mem) && isClosed(mem) {
		return errs.ErrClosedMemory
	}
	return nil
}

// Read runs f, which reads the program's memory mem.
func Read(mem []byte, f func()) error {
	if err := Guard(f); err != nil {
		return err
	}
	return CheckOpen(mem)
}

// Write runs f, which writes to the program's memory mem. After an error f has not finished.
func Write(mem []byte, f func()) error {
	if err := CheckOpen(mem); err != nil {
		return err
	}
	return Guard(f)
}

// CopyFrom is copy from the program's memory.
func CopyFrom(dst, mem []byte) error {
	if OnHeap(mem) {
		copy(dst, mem)
		return nil
	}
	return Read(mem, func() { copy(dst, mem) })
}

// CopyTo is copy to the program's memory.
func CopyTo(mem, src []byte) error {
	if OnHeap(mem) {
		copy(mem, src)
		return nil
	}
	return Write(mem, func() { copy(mem, src) })
}
