package queue

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// A slab has the headers and inline data of the items of one reply. It is used again once the host has confirmed the
// release of each, which it does only once. After any error it is left to the garbage collector.
type slab struct {
	bytes []byte
	items atomic.Int32
}

var slabs [16]sync.Pool // by the power of two of their capacity

func newSlab(content []byte, items int) *slab {
	class := bits.Len(uint(len(content)))
	s, _ := slabs[class].Get().(*slab)
	if s == nil {
		s = &slab{bytes: make([]byte, 0, 1<<class)}
	}
	s.bytes = append(s.bytes[:0], content...)
	s.items.Add(int32(items))
	return s
}

// recycle follows the release of these items.
func recycle(items []Item) {
	for len(items) > 0 {
		s, n := items[0].slab, 1
		for n < len(items) && items[n].slab == s {
			n++
		}
		if items = items[n:]; s != nil && s.items.Add(-int32(n)) == 0 {
			slabs[bits.Len(uint(len(s.bytes)))].Put(s)
		}
	}
}
