package framing

import (
	"slices"
	"sync"

	"github.com/weft/weft/internal/wire"
)

// A pool has the buffers of links that are idle. Unlike a sync.Pool it loses none to the garbage collector, which
// would make a steady exchange allocate.
type pool struct {
	size, maxSpare int

	mu    sync.Mutex
	spare [][]byte
}

// A small buffer holds any frame but a long piece. A large one also has room for what TLS adds to that.
var (
	small = pool{size: flushAt + wire.MaxPayload + 4<<10, maxSpare: 64}
	large = pool{size: flushAt + MaxPiece + 32<<10, maxSpare: 4}
)

// Grow makes room for n more bytes in a buffer, which may be nil.
func Grow(buf *[]byte, n int) {
	n += len(*buf)
	if n <= cap(*buf) {
		return
	}
	from := &small
	if n > small.size {
		from = &large
	}
	grown := slices.Grow(append(from.get(), *buf...), n-len(*buf))
	Free(buf)
	*buf = grown
}

// Free takes a buffer away from its holder, if that has one.
func Free(holder *[]byte) {
	small.put(*holder)
	large.put(*holder)
	*holder = nil
}

// get returns an empty buffer.
func (p *pool) get() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.spare) - 1
	if last < 0 {
		return make([]byte, 0, p.size)
	}
	buf := p.spare[last]
	p.spare = p.spare[:last]
	return buf
}

// put keeps a buffer if it is one of p's.
func (p *pool) put(buf []byte) {
	if cap(buf) != p.size {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.spare) < p.maxSpare {
		p.spare = append(p.spare, buf[:0])
	}
}
