package sys

import (
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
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
	if err := checkSize(size); err != nil {
		return nil, -1, err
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

// checkSize refuses what could never be used, and what would leave the program too few addresses.
func checkSize(size int) error {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		if limit := uint64(info.Totalram+info.Totalswap) * uint64(info.Unit); uint64(size) > limit { //nolint:unconvert // not on every architecture
			return fmt.Errorf("%w: this machine has only %d bytes of memory and swap", errs.ErrOutOfRange, limit)
		}
	}
	if addresses.inUse.Load()+int64(size) > maxAddresses {
		return fmt.Errorf("%w: regions and Remotes take %d TiB of addresses, which is the limit", errs.ErrOutOfRange, maxAddresses>>40)
	}
	return nil
}

// MapShared maps the file behind fd, which may come from anyone, if it is what NewShared makes for this size.
func MapShared(fd, size int, writable bool) (*Shared, error) {
	if err := checkSize(size); err != nil {
		return nil, err
	}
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
	addresses.inUse.Add(int64(size))
	runtime.AddCleanup(s, quarantine, s.Bytes)
	return s, nil
}

// Retire lets go of the file, and puts private zeros in its place.
func (s *Shared) Retire() {
	blank(s.Bytes)
	// Addresses weigh nothing with the garbage collector, which may otherwise not run before they are used up.
	if size := int64(len(s.Bytes)); addresses.retired.Add(size)%collectEvery < size {
		go runtime.GC()
	}
	runtime.KeepAlive(s)
}

// blank maps fresh pages over mem. If the kernel refuses, the old ones stay until mem is unmapped.
func blank(mem []byte) {
	_, _ = unix.MmapPtr(-1, 0, unsafe.Pointer(&mem[0]), uintptr(len(mem)), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
}

const (
	maxAddresses = 32 << 40
	collectEvery = 256 << 30

	quarantineRanges, quarantineBytes = 64, 256 << 30
)

var addresses struct {
	inUse, retired atomic.Int64 // bytes that are mapped, and that were ever retired

	mu          sync.Mutex
	quarantined [][]byte
	bytes       int
}

// quarantine takes the addresses of a Shared that was collected. The garbage collector does not see slices into
// a mapping, and one may be the buffer of an operation that is still ending. So the latest stay valid, which takes
// no memory.
func quarantine(mem []byte) {
	blank(mem)
	a := &addresses
	a.mu.Lock()
	defer a.mu.Unlock()
	a.quarantined, a.bytes = append(a.quarantined, mem), a.bytes+len(mem)
	for len(a.quarantined) > quarantineRanges || a.bytes > quarantineBytes {
		oldest := a.quarantined[0]
		a.quarantined, a.bytes = a.quarantined[1:], a.bytes-len(oldest)
		_ = unix.MunmapPtr(unsafe.Pointer(&oldest[0]), uintptr(len(oldest))) // it was mapped
		a.inUse.Add(-int64(len(oldest)))
	}
}
