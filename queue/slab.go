package queue

import (
	"sync/atomic"

	"github.com/weft/weft/internal/queue/codec"
)

// A slab has the headers and inline data of the items of one reply. Its call uses it again if the host has by then
// confirmed the release of each, which it does only once. Otherwise it is left to the garbage collector.
type slab struct {
	bytes []byte
	items atomic.Int32
}

func (k *call) keepResults(items int) *slab {
	if k.slab == nil || k.slab.items.Load() != 0 {
		k.slab = new(slab)
	}
	s := k.slab
	s.bytes = append(s.bytes[:0], k.reply[codec.ReplyStart:]...)
	s.items.Add(int32(items))
	return s
}
