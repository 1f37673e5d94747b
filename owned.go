package weft

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"
)

// owned is the set of things that their owner's Close must close.
type owned[T comparable] struct {
	mu     sync.Mutex
	items  map[T]uint64 // to the order in which they were added
	added  uint64
	closed bool
}

func (o *owned[T]) add(item T) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return net.ErrClosed
	}
	if o.items == nil {
		o.items = map[T]uint64{}
	}
	o.added++
	o.items[item] = o.added
	return nil
}

func (o *owned[T]) remove(item T) (found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	_, found = o.items[item]
	delete(o.items, item)
	return found
}

// list returns the items, oldest first.
func (o *owned[T]) list() []T {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.SortedFunc(maps.Keys(o.items), func(a, b T) int { return cmp.Compare(o.items[a], o.items[b]) })
}

// close returns the items, and admits no more.
func (o *owned[T]) close() []T {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	return slices.Collect(maps.Keys(o.items))
}
