package sys

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
)

// Shared is a mapped memfd that goroutines use without a lock, even while another retires it. Bytes does not fault
// for as long as the Shared is reachable.
type Shared struct{ Bytes []byte }

// NewShared returns size bytes of zeros, and the descriptor by which others can map them: for writing only if
// writable. The descriptor is -1 if the kernel cannot keep them from that.
func NewShared(size int, writable bool) (s *Shared, fd int, err error) {
	if limit := totalMemory(); uint64(size) > limit {
		return nil, -1, fmt.Errorf("%w: this machine has only %d bytes of memory and swap", errs.ErrOutOfRange, limit)
	}
	if fd, err = sizedMemfd("weft-region", size); err != nil {
		return nil, -1, err
	}
	seals := sizeSeals
	if !writable {
		seals |= unix.F_SEAL_FUTURE_WRITE // mappings that exist by then stay writable
	}
	if s, err = mapShared(fd, size, true); err != nil || seal(fd, seals) != nil {
		CloseFD(fd)
		fd = -1
	}
	return s, fd, err
}

func totalMemory() uint64 {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return 1 << 62
	}
	return (uint64(info.Totalram) + uint64(info.Totalswap)) * uint64(info.Unit) //nolint:unconvert // their types differ with the architecture
}

// MapShared maps the file behind fd, which may come from anyone, if it is what NewShared makes for this size.
func MapShared(fd, size int, writable bool) (*Shared, error) {
	if _, err := checkMemfd(fd, size); err != nil {
		return nil, err
	}
	return mapShared(fd, size, writable)
}

func mapShared(fd, size int, writable bool) (*Shared, error) {
	protection := unix.PROT_READ
	if writable {
		protection |= unix.PROT_WRITE
	}
	start, err := unix.MmapPtr(fd, 0, nil, uintptr(size), protection, unix.MAP_SHARED)
	if err != nil {
		return nil, nameMappingLimit(os.NewSyscallError("mmap", err))
	}
	s := &Shared{unsafe.Slice((*byte)(start), size)}
	runtime.AddCleanup(s, quarantine.add, s.Bytes)
	return s, nil
}

// Retire lets go of the file, and puts private zeros in its place.
func (s *Shared) Retire() {
	blank(s.Bytes)
	runtime.KeepAlive(s)
}

// blank maps fresh pages over mem. If the kernel refuses, the old ones stay until mem is unmapped.
func blank(mem []byte) {
	_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(&mem[0]), uintptr(len(mem)), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
}

// The garbage collector does not see slices into a mapping, and one may be the buffer of an operation that is
// still ending. So the addresses of the latest Shareds that it has collected stay valid, which takes no memory.
var quarantine addresses

const quarantineLength = 64

type addresses struct {
	mu     sync.Mutex
	ranges [quarantineLength][]byte
	next   int
}

func (a *addresses) add(mem []byte) {
	blank(mem)
	a.mu.Lock()
	oldest := a.ranges[a.next]
	a.ranges[a.next], a.next = mem, (a.next+1)%quarantineLength
	a.mu.Unlock()
	if oldest != nil {
		_ = unix.MunmapPtr(unsafe.Pointer(&oldest[0]), uintptr(len(oldest))) // it was mapped
	}
}
