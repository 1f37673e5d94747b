package sys

import (
	"cmp"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	"golang.org/x/sys/unix"
)

// A Shared that has lost its last user is not unmapped at once. Its pages are replaced with zeros, which take no memory,
// and its addresses are kept for a while:
//
//   - The latest few are kept in any case. A goroutine of the program that has lost a race with Close then neither crashes
//     nor writes to whatever is mapped there next, and Weft can tell that a buffer is closed.
//   - One with uncounted users is kept until the garbage collector has shown that they are gone.
type closedSet struct {
	mu     sync.RWMutex
	all    []*closedMapping // by address
	bytes  int64
	length atomic.Int64 // of all, for a look without the lock

	latest      []*Shared // oldest first
	latestBytes int64

	collecting atomic.Bool
	unmapping  sync.Mutex // held from the removal of a mapping until its addresses are free; taken before mu
}

var closedMappings closedSet

type closedMapping struct {
	mem    []byte
	shared weak.Pointer[Shared]
}

const (
	maxLatest      = 64
	maxLatestBytes = min(256<<30, math.MaxInt/8)
	// maxClosed is how many may wait for the garbage collector, to which addresses weigh nothing, before it is started.
	maxClosed = 4096
)

// closedAllowance returns how many bytes of addresses the latest may take, and whether ulimit -v is the reason.
func closedAllowance() (bytes int64, limited bool) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur/128 >= maxLatestBytes {
		return maxLatestBytes, false
	}
	return int64(limit.Cur / 128), true
}

func (c *closedSet) add(s *Shared) {
	m := &closedMapping{s.Bytes, weak.Make(s)}
	c.insert(m) // first, so that whoever has read the zeros finds it
	if !replaceWithZeros(m.mem) {
		c.remove(m)
		return
	}
	runtime.AddCleanup(s, c.unmap, m)
	allowance, limited := closedAllowance()
	switch crowded := c.keep(s, allowance); {
	case crowded && limited: // the program may need the addresses for its very next allocation
		c.collect()
	case crowded && c.collecting.CompareAndSwap(false, true):
		go func() {
			defer c.collecting.Store(false)
			c.collect()
		}()
	}
}

// replaceWithZeros maps a new, empty file over mem. Private memory would count in full against strict overcommit and
// ulimit -d. Without a descriptor for the file, the old pages stay.
//
// It reports false if mmap has failed. The kernel may then have unmapped mem already, and given the addresses to another
// thread, so they must never be touched again.
func replaceWithZeros(mem []byte) (stillMapped bool) {
	fd, err := sizedMemfd("closed", len(mem))
	if err != nil {
		return true
	}
	defer CloseFD(fd)
	_, err = unix.MmapPtr(fd, 0, unsafe.Pointer(&mem[0]), uintptr(len(mem)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_FIXED|unix.MAP_SHARED)
	if err == nil {
		leaveOutOfCoreDumps(mem)
	}
	return err == nil
}

// keep adds s to the latest. It reports whether too many others wait for the garbage collector.
func (c *closedSet) keep(s *Shared, allowance int64) (crowded bool) {
	c.mu.Lock()
	c.latest, c.latestBytes = append(c.latest, s), c.latestBytes+int64(len(s.Bytes))
	c.mu.Unlock()
	c.shrink(maxLatest, allowance)
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.all) > maxClosed || c.bytes-c.latestBytes > allowance
}

// shrink drops the oldest of the latest until they are within these limits.
func (c *closedSet) shrink(count int, bytes int64) {
	var unused []*closedMapping
	c.mu.Lock()
	for len(c.latest) > count || c.latestBytes > bytes {
		s := c.latest[0]
		c.latest, c.latestBytes = slices.Delete(c.latest, 0, 1), c.latestBytes-int64(len(s.Bytes))
		if i, _ := c.search(Address(s.Bytes)); !s.uncounted {
			unused = append(unused, c.all[i])
		}
	}
	c.mu.Unlock()
	for _, m := range unused {
		c.unmap(m)
	}
}

// reclaim gives back all the addresses that it can, and reports whether there were any.
func (c *closedSet) reclaim() bool {
	before := c.length.Load()
	if c.shrink(0, math.MaxInt64); c.length.Load() > 0 {
		c.collect()
	}
	return c.length.Load() < before
}

// collect runs the garbage collector, and does not wait for its cleanups to unmap what it has freed.
func (c *closedSet) collect() {
	runtime.GC()
	c.unmapping.Lock() // a cleanup may be half-way through one
	c.mu.RLock()
	all := slices.Clone(c.all)
	c.mu.RUnlock()
	c.unmapping.Unlock()
	for _, m := range slices.Backward(all) {
		if m.shared.Value() == nil {
			c.unmap(m)
		}
	}
}

// unmap does nothing a second time, but waits for the first.
func (c *closedSet) unmap(m *closedMapping) {
	c.unmapping.Lock()
	defer c.unmapping.Unlock()
	if c.remove(m) {
		_ = unmap(m.mem) // it is mapped
	}
}

func (c *closedSet) search(address uintptr) (index int, found bool) {
	return slices.BinarySearchFunc(c.all, address, func(m *closedMapping, address uintptr) int {
		return cmp.Compare(Address(m.mem), address)
	})
}

func (c *closedSet) insert(m *closedMapping) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, _ := c.search(Address(m.mem))
	c.all, c.bytes = slices.Insert(c.all, i, m), c.bytes+int64(len(m.mem))
	c.length.Add(1)
}

func (c *closedSet) remove(m *closedMapping) (wasThere bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i, found := c.search(Address(m.mem))
	if !found || c.all[i] != m {
		return false
	}
	c.all, c.bytes = slices.Delete(c.all, i, i+1), c.bytes-int64(len(m.mem))
	c.length.Add(-1)
	return true
}

// isClosed reports whether mem starts in a Shared that has lost its last user.
func isClosed(mem []byte) bool {
	c := &closedMappings
	if c.length.Load() == 0 {
		return false
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	i, _ := c.search(Address(mem) + 1)
	return i > 0 && Address(mem)-Address(c.all[i-1].mem) < uintptr(len(c.all[i-1].mem))
}
