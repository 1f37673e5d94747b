package sys

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The Go runtime dies if it cannot map memory, so Weft leaves a part of vm.max_map_count free. A need says how large.
type need uint8

const (
	required need = iota // by a link or a region, which leave a sixteenth
	optional             // for a Remote, which works without, and leaves a quarter
)

// mapFile maps size bytes of a file, shared with its other mappings.
func mapFile(fd, size int, writable bool, n need) ([]byte, error) {
	mem, err := tryMapFile(fd, size, writable, n)
	if errors.Is(err, unix.ENOMEM) && closedMappings.reclaim() {
		mem, err = tryMapFile(fd, size, writable, n)
	}
	return mem, nameMappingLimit(os.NewSyscallError("mmap", err))
}

func tryMapFile(fd, size int, writable bool, n need) ([]byte, error) {
	if !mappings.take(n) {
		return nil, unix.ENOMEM
	}
	protection := unix.PROT_READ
	if writable {
		protection |= unix.PROT_WRITE
	}
	start, err := unix.MmapPtr(fd, 0, nil, uintptr(size), protection, unix.MAP_SHARED)
	if err != nil {
		mappings.give()
		return nil, err
	}
	mem := unsafe.Slice((*byte)(start), size)
	leaveOutOfCoreDumps(mem)
	return mem, nil
}

// leaveOutOfCoreDumps keeps a crash from allocating every untouched page, and from writing other processes' data to disk.
func leaveOutOfCoreDumps(mem []byte) { _ = unix.Madvise(mem, unix.MADV_DONTDUMP) }

func unmap(mem []byte) error {
	mappings.give()
	return os.NewSyscallError("munmap", unix.MunmapPtr(unsafe.Pointer(&mem[0]), uintptr(len(mem))))
}

// A mappingCount estimates how many mappings the process has. Only /proc knows, and reading it takes a time in proportion
// to their number. So that is done whenever Weft's own have grown by a quarter.
type mappingCount struct {
	mu          sync.Mutex
	own, others int
	limit       int
	recountAt   int // a value of own
	countedAt   time.Duration
}

var mappings mappingCount

// take counts one more mapping, unless that would leave too few.
func (c *mappingCount) take(n need) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.own >= c.recountAt || !c.hasRoom(n) && (n == required || Now()-c.countedAt > time.Second) {
		c.recount()
	}
	ok := c.hasRoom(n)
	if ok {
		c.own++
	}
	return ok
}

func (c *mappingCount) give() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.own--
	c.recountAt = min(c.recountAt, 2*c.own+2*minRecountStep)
}

func (c *mappingCount) hasRoom(n need) bool {
	free := c.limit - c.own - c.others
	return n == required && free > c.limit/16 || free > c.limit/4
}

const (
	minRecountStep      = 16
	defaultMappingLimit = 65530
)

func (c *mappingCount) recount() {
	c.limit = int(cmp.Or(MaxMappings(), defaultMappingLimit))
	c.others = max(countLines("/proc/self/maps")-c.own, 0)
	c.recountAt, c.countedAt = c.own+max(c.own/4, minRecountStep), Now()
}

// countLines uses little memory, since there may be no mapping left for more. It returns 0 if there is no such file.
func countLines(path string) (lines int) {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }()
	var buf [4096]byte
	for {
		n, err := file.Read(buf[:])
		lines += bytes.Count(buf[:n], []byte{'\n'})
		if err != nil {
			return lines
		}
	}
}

// nextMapping returns about where the kernel puts new mappings, or 0.
func nextMapping() uintptr {
	mem, err := unix.Mmap(-1, 0, 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 0
	}
	defer func() { _ = unix.Munmap(mem) }()
	return Address(mem)
}
