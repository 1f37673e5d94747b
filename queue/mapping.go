package queue

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// A mapping is a pool as a client reaches it: in place if it can, and otherwise by remote memory, through copies.
//
// A client has one for its items and one for its buffers, since closing must do opposite things to them. A consumer that
// is still reading must not get zeros, so the bytes of items are retained. A producer that is still writing must not reach
// memory that the host has lent to another, so those of buffers are not, and Weft unmaps them before the connection ends.
type mapping struct {
	bytes   []byte       // nil if it is not mapped
	remote  *weft.Remote // nil if the host is local
	key     []byte       // of remote
	release func()       // if the bytes are retained
	size    int
	refs    atomic.Int64 // one for conn.mappings, and one for each loan
	copies  sync.Pool    // of *[]byte
}

// A mappingKey names one of a client's mappings.
type mappingKey struct {
	pool       uint64
	forBuffers bool
}

// retain is for a program that may drop its items without ending their loans.
func (m *mapping) retain(bytes []byte, release func()) {
	m.bytes, m.release = bytes, release
	runtime.AddCleanup(m, func(release func()) { release() }, release)
}

func (m *mapping) unref() {
	if m.refs.Add(-1) == 0 {
		m.close()
	}
}

// close may be called again.
func (m *mapping) close() {
	if m.remote != nil {
		_ = m.remote.Close() // it never fails
	}
	if m.release != nil {
		m.release()
	}
}

// mappingOf returns the pool in which a hold lies, with a reference.
func (c *conn) mappingOf(ctx context.Context, key mappingKey, hold uint64) (*mapping, error) {
	if m := c.share(key, nil); m != nil {
		return m, nil
	}
	attached, err := c.line.attach(ctx, c, key, hold)
	if err != nil {
		return nil, err
	}
	attached.refs.Add(1)
	m := c.share(key, attached)
	if m == nil { // the connection has ended
		return attached, nil
	}
	attached.unref()
	return m, nil
}

// share returns the client's mapping with a reference, or nil. If there is none yet, offered takes that place.
func (c *conn) share(key mappingKey, offered *mapping) *mapping {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.mappings[key]
	if m == nil && offered != nil && c.life.Err() == nil {
		m, c.mappings[key] = offered, offered
		m.refs.Add(1)
	}
	if m != nil {
		m.refs.Add(1)
	}
	return m
}

// regionKey returns the key of a pool in which a hold lies.
func (c *conn) regionKey(ctx context.Context, of mappingKey, hold uint64) ([]byte, error) {
	if other := c.share(mappingKey{of.pool, !of.forBuffers}, nil); other != nil {
		defer other.unref()
		return other.key, nil
	}
	k, err := c.begin(codec.OpKey, 0)
	if err != nil {
		return nil, err
	}
	defer c.end(k)
	k.request.Uint64(hold)
	if _, err := c.exchange(ctx, k); err != nil {
		return nil, err
	}
	return bytes.Clone(k.results().Bytes()), nil
}

// forgetPools is for a connection that has ended. A mapping stays while anything in it is borrowed.
func (c *conn) forgetPools() {
	c.mu.Lock()
	keys := slices.Collect(maps.Keys(c.mappings))
	c.mu.Unlock()
	for _, key := range keys {
		c.forget(key)
	}
}

// forget returns the mapping that the client had, or nil.
func (c *conn) forget(key mappingKey) *mapping {
	c.mu.Lock()
	m := c.mappings[key]
	delete(c.mappings, key)
	c.mu.Unlock()
	if m != nil {
		m.unref()
	}
	return m
}

// forgetPool is for a pool in which the client holds nothing. Items of a closed handle may still refer to its mapping.
func (c *conn) forgetPool(id uint64) {
	for _, forBuffers := range [...]bool{false, true} {
		if m := c.forget(mappingKey{id, forBuffers}); m != nil {
			m.close()
		}
	}
}

// explainTransfer is explain for an operation on a pool.
func (c *conn) explainTransfer(err error) error {
	if errors.Is(err, weft.ErrPeerLost) || errors.Is(err, io.EOF) {
		c.fail(lineEnded(err))
	} else if !errors.Is(err, net.ErrClosed) && !errors.Is(err, weft.ErrDenied) {
		return err
	}
	return cmp.Or(c.err(), err)
}

// A loan is a range of a pool that the client holds.
type loan struct {
	mapping *mapping
	offset  int
	bytes   []byte
	copy    *[]byte // behind bytes, if the pool is not mapped
	over    atomic.Bool
}

// borrow leaves it to the caller to fill a copy.
func (c *conn) borrow(ctx context.Context, d *delivery, asBuffer bool) (*loan, error) {
	m, err := c.mappingOf(ctx, mappingKey{d.pool, asBuffer}, d.hold)
	if err != nil {
		return nil, err
	}
	end := d.offset + d.size
	if end > m.size {
		m.unref()
		return nil, codec.ErrMalformed
	}
	l := &loan{mapping: m, offset: d.offset}
	if m.bytes != nil {
		l.bytes = m.bytes[d.offset:end:end]
		return l, nil
	}
	if l.copy, _ = m.copies.Get().(*[]byte); l.copy == nil || cap(*l.copy) < d.size {
		l.copy = new(make([]byte, d.size))
	}
	l.bytes = (*l.copy)[:d.size:d.size]
	return l, nil
}

// write copies data to the loan's place in the pool. Even if that is cancelled, it takes effect before any release that
// is sent later.
func (c *conn) write(ctx context.Context, l *loan, data []byte) error {
	if remote := l.mapping.remote; remote != nil {
		return c.explainTransfer(remote.Put(ctx, int64(l.offset), data))
	}
	return c.client.whileHeld(func() { copy(l.bytes, data) })
}

// read fills buf from the loan's place in the pool. Nil means that the client has held that all the while.
func (c *conn) read(ctx context.Context, l *loan, buf []byte) error {
	if remote := l.mapping.remote; remote != nil {
		return c.explainTransfer(remote.Get(ctx, int64(l.offset), buf))
	}
	return c.client.whileHeld(func() { copy(buf, l.bytes) })
}

// end does nothing for a nil loan, or a second time.
func (l *loan) end() {
	if l != nil && !l.over.Swap(true) {
		l.free()
	}
}

func (l *loan) free() {
	if l.copy != nil {
		l.mapping.copies.Put(l.copy)
	}
	l.mapping.unref()
}

// A delivery is an item or a buffer in a reply.
type delivery struct {
	codec.Record
	hold         uint64
	deliveries   uint32
	pool         uint64 // 0 if the payload is inline
	offset, size int
}

// cut reads a delivery from the start of b.
func (d *delivery) cut(b []byte) (rest []byte, ok bool) {
	if len(b) < 12 {
		return nil, false
	}
	d.hold, d.deliveries, d.pool = binary.LittleEndian.Uint64(b), binary.LittleEndian.Uint32(b[8:]), 0
	inline, rest := d.Cut(b[12:])
	if inline != codec.PayloadPooled {
		return rest, inline >= 0
	}
	from := codec.Decoder{Data: rest}
	d.pool, d.offset, d.size = from.Uint64(), from.Size(), from.Size()
	return from.Rest(), !from.Bad()
}
