package sys

import (
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/errs"
)

// Shared is the mapped memfd of a region. It counts its users, and stays as it is until the last has called Release.
// The garbage collector never ends it, since it cannot see the slices that point into it.
type Shared struct {
	Bytes []byte
	users atomic.Int64
	// uncounted says that goroutines also use it without being counted, for as long as they can reach it.
	uncounted bool
}

// NewShared returns size bytes of zeros with one user, and the descriptor by which others can map them: for writing only
// if writable. The descriptor is -1 if the kernel cannot keep them from that.
func NewShared(size int, writable bool) (s *Shared, fd int, err error) {
	if err := checkSize(size); err != nil {
		return nil, -1, err
	}
	if fd, err = sizedMemfd("weft-region", size); err != nil {
		return nil, -1, err
	}
	if fd, err = OutsideReserve("memfd_create", fd, nil); err != nil {
		return nil, -1, err
	}
	seals := sizeSeals
	if !writable {
		seals |= unix.F_SEAL_FUTURE_WRITE // mappings that exist by then stay writable
	}
	if s, err = mapShared(fd, size, true, required); err != nil || seal(fd, seals) != nil {
		CloseFD(fd)
		fd = -1
	}
	return s, fd, err
}

const maxAddresses = 32 << 40

// openBytes is the size of all that have users.
var openBytes atomic.Int64

// checkSize refuses what could never be used, and what would leave the program too few addresses.
func checkSize(size int) error {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		if limit := (uint64(info.Totalram) + uint64(info.Totalswap)) * uint64(info.Unit); uint64(size) > limit { //nolint:unconvert // not on every architecture
			return fmt.Errorf("%w: this machine has only %d bytes of memory and swap", errs.ErrOutOfRange, limit)
		}
	}
	if openBytes.Load()+int64(size) > maxAddresses {
		return fmt.Errorf("%w: regions and Remotes take %d TiB of addresses, which is the limit", errs.ErrOutOfRange, maxAddresses>>40)
	}
	return nil
}

// MayMapUnasked reports whether size more bytes, which the program has not asked for, would leave it most of its addresses.
func MayMapUnasked(size uint64) bool {
	allowed, limit := uint64(maxAddresses/4), unix.Rlimit{Cur: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(unix.RLIMIT_AS, &limit)
	return uint64(openBytes.Load())+size <= min(allowed, limit.Cur/8)
}

// MapShared maps the file behind fd, which may come from anyone, if it is what NewShared makes for this size. Even after
// the last Release, its Bytes do not fault for as long as the Shared is reachable.
func MapShared(fd, size int, writable bool) (*Shared, error) {
	if err := checkSize(size); err != nil {
		return nil, err
	}
	if _, err := checkMemfd(fd, size); err != nil {
		return nil, err
	}
	s, err := mapShared(fd, size, writable, optional)
	if err == nil {
		s.uncounted = true
	}
	return s, err
}

func mapShared(fd, size int, writable bool, n need) (*Shared, error) {
	mem, err := mapFile(fd, size, writable, n)
	if err != nil {
		return nil, err
	}
	s := &Shared{Bytes: mem}
	s.users.Store(1)
	openBytes.Add(int64(size))
	return s, nil
}

// Retain adds a user. The caller is one.
func (s *Shared) Retain() { s.users.Add(1) }

// Release removes a user. After the last, this process no longer reaches the file. That can take long.
func (s *Shared) Release() {
	if s.users.Add(-1) == 0 {
		openBytes.Add(-int64(len(s.Bytes)))
		closedMappings.add(s)
	}
}
