package wait

import (
	"sync/atomic"

	"github.com/weft/weft/internal/sys"
)

// A Hint is a number that goroutines share without a lock, for uses in which a lost update does no harm. On amd64 it
// costs no more than a plain variable. The zero Hint is 0.
type Hint[T ~int | ~int64] struct{ word atomic.Uint64 }

// Load returns the number.
func (h *Hint[T]) Load() T { return T(h.word.Load()) }

// Store sets the number.
func (h *Hint[T]) Store(v T) { sys.StoreRelease(&h.word, uint64(v)) }

// Add adds to the number, and returns the sum.
func (h *Hint[T]) Add(v T) T {
	v += h.Load()
	h.Store(v)
	return v
}
