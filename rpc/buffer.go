package rpc

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft"
)

// A Buffer is memory from a connection's pool. If the Body of a message on that connection is Bytes, or a part of it, a receiver on
// this host can use it where it lies: see [Request.Body], [Client.CallFunc] and [Stream.RecvFunc]. Elsewhere it is ordinary memory.
//
// Do not write to Bytes once it has been sent, since the receiver may still be reading it. Release it, and take another. The other end
// can read the whole pool.
type Buffer struct {
	// Bytes has whatever the buffer held last.
	Bytes []byte

	owner *buffers
	pool  *weft.Pool
	whole []byte
}

// Release gives the buffer back, once no call is using it. The pool hands it out again when its receiver has let go of it. Release must
// be called at most once, and does nothing for the zero Buffer.
func (b Buffer) Release() {
	if b.owner == nil {
		return
	}
	b.owner.remove(b.whole)
	_ = b.pool.Put(b.whole) // it refuses only a second Release
}

// buffers has a connection's pools: one for each power of two, made when it is first needed.
type buffers struct {
	mu    sync.Mutex
	pools map[int]*weft.Pool
	out   [][]byte     // the buffers that the program has, in the order of their addresses
	count atomic.Int32 // of those
}

const (
	minBuffer = 2 * weft.EagerSize
	// A pool has poolSize bytes of addresses, or minPoolBuffers. Only the pages that are touched take memory.
	poolSize       = 64 << 20
	minPoolBuffers = 4
)

func (b *buffers) get(ctx context.Context, c *conn, size int) (Buffer, error) {
	if size < 0 || size > c.theirs.maxMessage {
		return Buffer{}, errorf(ResourceExhausted, tooLarge, "a buffer of %d bytes is not within its receiver's MaxMessage, which is %d",
			size, c.theirs.maxMessage)
	}
	pool, err := b.pool(c.peer, max(minBuffer, size, 1<<bits.Len(uint(max(size, 1)-1))))
	if err != nil {
		return Buffer{}, c.failure(ctx, fmt.Errorf("making a pool: %w", err))
	}
	whole, err := pool.Get(ctx)
	if err != nil {
		return Buffer{}, c.failure(ctx, err)
	}
	b.add(whole)
	return Buffer{whole[:size], b, pool, whole}, nil
}

func (b *buffers) add(whole []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	i, _ := b.search(whole)
	b.out = slices.Insert(b.out, i, whole)
	b.count.Store(int32(len(b.out)))
}

func (b *buffers) remove(whole []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i, found := b.search(whole); found {
		b.out = slices.Delete(b.out, i, i+1)
	}
	b.count.Store(int32(len(b.out)))
}

func (b *buffers) pool(p *weft.Peer, size int) (*weft.Pool, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.pools == nil {
		b.pools = map[int]*weft.Pool{}
	}
	if pool := b.pools[size]; pool != nil {
		return pool, nil
	}
	pool, err := p.NewPool(size, max(poolSize/size, minPoolBuffers))
	if err == nil {
		b.pools[size] = pool
	}
	return pool, err
}

// has reports whether a body that is not empty is a slice of a Buffer.
func (b *buffers) has(body []byte) bool {
	if b.count.Load() == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	_, found := b.search(body)
	return found
}

// search returns the index in out of the buffer in which part starts, or else where that would be.
func (b *buffers) search(part []byte) (index int, found bool) {
	return slices.BinarySearchFunc(b.out, addressOf(part), func(whole []byte, address uintptr) int {
		start := addressOf(whole)
		if address-start < uintptr(len(whole)) {
			return 0
		}
		return cmp.Compare(start, address)
	})
}

// addressOf is for a slice that is not empty.
func addressOf(buf []byte) uintptr { return reflect.ValueOf(&buf[0]).Pointer() }
