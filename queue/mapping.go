package queue

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/weft/weft"
)

// A mapping is a pool as a client reaches it: in place if it can, and otherwise by remote memory, through copies.
type mapping struct {
	bytes  []byte       // nil if it is not mapped
	remote *weft.Remote // nil if the host is local
	size   int
	refs   atomic.Int64 // one for Client.mappings, and one for each loan
	copies sync.Pool    // of *[]byte
}

func (m *mapping) unref() {
	if m.refs.Add(-1) == 0 && m.remote != nil {
		_ = m.remote.Close() // nothing is in progress on it
	}
}

// mappingOf returns the pool of a delivery, with a reference.
func (c *Client) mappingOf(ctx context.Context, d *delivery) (*mapping, error) {
	c.mu.Lock()
	m := c.mappings[d.pool]
	if m != nil {
		m.refs.Add(1)
	}
	c.mu.Unlock()
	if m != nil {
		return m, nil
	}
	m, err := c.line.attach(ctx, c, d.hold)
	if err != nil {
		return nil, err
	}
	m.refs.Add(1)
	c.mu.Lock()
	defer c.mu.Unlock()
	// If another goroutine was faster, this one serves a single loan.
	if c.mappings[d.pool] == nil && c.life.Err() == nil {
		m.refs.Add(1)
		c.mappings[d.pool] = m
	}
	return m, nil
}

func (c *Client) forgetPool(id uint64) {
	c.mu.Lock()
	m := c.mappings[id]
	delete(c.mappings, id)
	c.mu.Unlock()
	if m != nil {
		m.unref()
	}
}

// explainTransfer is explain for an operation on a pool.
func (c *Client) explainTransfer(err error) error {
	if errors.Is(err, weft.ErrPeerLost) || errors.Is(err, io.EOF) {
		c.fail(lineEnded(err))
	} else if !errors.Is(err, net.ErrClosed) && !errors.Is(err, weft.ErrDenied) {
		return err
	}
	if ended := c.Err(); ended != nil {
		return ended
	}
	return err
}

// A loan is a range of a pool that the client holds.
type loan struct {
	mapping *mapping
	offset  int
	bytes   []byte
	copy    *[]byte // behind bytes, if the pool is not mapped
	over    atomic.Bool
	among   *loans // if it is an item's
}

// loans is those of the items that were got through one handle, and end when that is closed.
type loans struct {
	mu  sync.Mutex
	all map[*loan]struct{}
}

func (s *loans) add(l *loan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[*loan]struct{}{}
	}
	l.among, s.all[l] = s, struct{}{}
}

func (s *loans) remove(l *loan) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.all, l)
}

func (s *loans) end() {
	s.mu.Lock()
	all := s.all
	s.all = nil
	s.mu.Unlock()
	for l := range all {
		l.end()
	}
}

// borrow leaves it to the caller to fill a copy.
func (c *Client) borrow(ctx context.Context, d *delivery) (*loan, error) {
	m, err := c.mappingOf(ctx, d)
	if err != nil {
		return nil, err
	}
	end := d.offset + d.size
	if end > m.size {
		m.unref()
		return nil, errMalformed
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

// end does nothing for a nil loan, or a second time.
func (l *loan) end() {
	if l != nil && !l.over.Swap(true) {
		l.free()
	}
}

func (l *loan) free() {
	if l.among != nil {
		l.among.remove(l)
	}
	if l.copy != nil {
		l.mapping.copies.Put(l.copy)
	}
	l.mapping.unref()
}

// A delivery is an item or a buffer in a reply.
type delivery struct {
	record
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
	inline, rest := d.record.cut(b[12:])
	if inline != payloadPooled {
		return rest, inline >= 0
	}
	from := decoder{data: rest}
	d.pool, d.offset, d.size = from.u64(), from.size(), from.size()
	return from.rest(), !from.bad()
}
