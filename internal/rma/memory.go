package rma

import (
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// memory is one or more buffers, addressed as if each followed the one before.
type memory struct {
	bufs [][]byte // none is empty
	ends []int    // the offset behind each

	// For values of 2, 4 and 8 bytes and each buffer: the offset up to which those from there on are aligned. It is
	// worked out for the first atomic, by any of the links that use the memory.
	alignedUpTo [3]atomic.Pointer[[]int]
}

func (m *memory) add(b []byte) {
	if len(b) > 0 {
		m.ends = append(m.ends, m.size()+len(b))
		m.bufs = append(m.bufs, slices.Clip(b))
	}
}

func (m *memory) size() int {
	if len(m.ends) == 0 {
		return 0
	}
	return m.ends[len(m.ends)-1]
}

// within reports whether n bytes from off lie within size. A negative number is huge here, and nothing overflows.
func within(off, n, size uint64) bool { return off <= size && n <= size-off }

// span returns as many of n bytes from off as lie in one buffer. They are within m.
func (m *memory) span(off, n int) []byte {
	if n == 0 {
		return nil
	}
	i := m.index(off)
	rest := m.bufs[i][len(m.bufs[i])-(m.ends[i]-off):]
	return rest[:min(n, len(rest))]
}

// index returns the buffer in which off lies.
func (m *memory) index(off int) (i int) {
	if off >= m.ends[0] {
		i, _ = slices.BinarySearch(m.ends, off+1)
	}
	return i
}

// each calls f with each span of n bytes from off, and how far into those it starts, up to the first error.
func (m *memory) each(off, n int, f func(span []byte, at int) error) (err error) {
	for at := 0; at < n && err == nil; {
		span := m.span(off+at, n-at)
		err = f(span, at)
		at += len(span)
	}
	return err
}

// aligned reports whether n bytes from off are whole values of a size, each aligned and in one buffer.
func (m *memory) aligned(off, n, size int) bool {
	if (off|n)%size != 0 || size == 1 || n == 0 {
		return (off|n)%size == 0
	}
	upTo := &m.alignedUpTo[bits.TrailingZeros(uint(size))-1]
	if upTo.Load() == nil {
		upTo.Store(new(m.findAligned(size)))
	}
	return off+n <= (*upTo.Load())[m.index(off)]
}

func (m *memory) findAligned(size int) []int {
	upTo := make([]int, len(m.bufs))
	for i, b := range slices.Backward(m.bufs) {
		switch start := m.ends[i] - len(b); {
		case (sys.Misalignment(b)-start)%size != 0:
			upTo[i] = start
		case i+1 < len(upTo) && m.ends[i]%size == 0:
			upTo[i] = upTo[i+1]
		default:
			upTo[i] = m.ends[i]
		}
	}
	return upTo
}

// The file of an allocated region has its bytes, and then, in cache lines of its own, a word that is 0 until the
// owner closes the region.
const closedGap = 128

func closedAt(size int) int { return (size + closedGap - 1) &^ (closedGap - 1) }

func fileSize(size int) int { return closedAt(size) + closedGap }

// maxSize is far beyond any memory, and keeps fileSize from overflowing.
const maxSize = 1 << 56

// A mapping is the file of an allocated region, in the owner or in a peer.
type mapping struct {
	file   *sys.Shared
	bytes  []byte
	closed *atomic.Uint64

	contents *sys.File // of a file region, whose mapping has no bytes
}

func newMapping(file *sys.Shared, size int) *mapping {
	return &mapping{file: file, bytes: file.Bytes[:size:size], closed: sys.View[atomic.Uint64](file.Bytes[closedAt(size):])}
}

// serves reports whether w can be done through m. A file is only ever read.
func (m *mapping) serves(w *Work) bool { return m.contents == nil || w.Kind == wire.Get }

func (m *mapping) bytesOrNil() []byte {
	if m == nil || m.contents != nil {
		return nil
	}
	return m.bytes
}

// retain keeps the file mapped until release is called. The caller has the lock, and m may be nil.
func (m *mapping) retain() (release func()) {
	if m == nil {
		return func() {}
	}
	file := new(atomic.Pointer[sys.Shared]) // so that release, if it is kept, does not keep the addresses
	file.Store(m.file)
	m.file.Retain()
	return func() {
		if f := file.Swap(nil); f != nil {
			f.Release()
		}
	}
}

// release can take long, and needs no lock. m may be nil.
func (m *mapping) release() {
	if m != nil {
		m.file.Release()
		m.contents.Close()
	}
}
