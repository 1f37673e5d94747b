package weft

import (
	"context"

	"github.com/weft/weft/internal/rma"
)

// A Pool is buffers for messages to one peer. If that is on this host, it maps them all for reading, and no other peer can.
// It then copies a large message straight from its buffer, or, with [Outgoing.Lend], borrows it with no copy at all. To any
// other peer the buffers are sent as ordinary memory is.
type Pool struct{ inner rma.Pool[*Peer] }

// NewPool returns a pool of count buffers, of size bytes each and aligned to 64. It takes a descriptor, and its pages take memory
// once they are touched. A peer can have 64 pools.
func (p *Peer) NewPool(size, count int) (*Pool, error) {
	pool := new(Pool)
	return made(pool, "new pool", p.memory.NewPool(&pool.inner, size, count))
}

// Get waits until a buffer is free, and returns it with whatever it held last. The first call also waits for a peer on this host
// to map the pool. Once the pool is closed or the connection has ended, it fails as a send would.
func (p *Pool) Get(ctx context.Context) ([]byte, error) { return p.inner.Get(ctx) }

// Put gives back the buffer in which buf starts. It need not wait for sends of that buffer to the pool's own peer: the buffer is free
// again only once those have ended, and the peer has discarded what it has borrowed. Any other operation on it must have ended.
//
// Memory that is not from Get, or was put back already, gets [ErrOutOfRange].
func (p *Pool) Put(buf []byte) error { return p.inner.Put(buf) }

// Close ends the calls of Get with [net.ErrClosed]. The buffers that the program has stay valid until it puts them back or closes
// the domain, and the last one to be free frees the pool. The end of the connection does the same, and ends every loan.
func (p *Pool) Close() error {
	p.inner.Close()
	return nil
}
