package weft

import (
	"maps"
	"net"
	"slices"
	"sync"
)

// owned is the set of things that their owner's Close must close.
type owned[T comparable] struct {
	mu     sync.Mutex
	items  map[T]struct{}
	closed bool
}

func (o *owned[T]) add(item T) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return net.ErrClosed
	}
	if o.items == nil {
		o.items = map[T]struct{}{}
	}
	o.items[item] = struct{}{}
	return nil
}

func (o *owned[T]) remove(item T) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.items, item)
}

// close returns the items, and admits no more.
func (o *owned[T]) close() []T {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	return slices.Collect(maps.Keys(o.items))
}
