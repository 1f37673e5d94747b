package tcp

import (
	"sync"

	"github.com/weft/weft/internal/wire"
)

// A pool has the buffers of links that are idle. Unlike a sync.Pool it loses none to the garbage collector, which
// would make a steady exchange allocate.
type pool struct {
	size int

	mu    sync.Mutex
	spare [][]byte
}

const maxSpareBuffers = 32

var (
	inBuffers  = pool{size: wire.MaxPayload + 8<<10}
	outBuffers = pool{size: flushAt + maxPiece + 16<<10} // with room for headers, marks and what TLS adds
)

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

// put takes a buffer away from its holder, if that has one.
func (p *pool) put(holder *[]byte) {
	buf := *holder
	if *holder = nil; cap(buf) != p.size {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.spare) < maxSpareBuffers {
		p.spare = append(p.spare, buf[:0])
	}
}
