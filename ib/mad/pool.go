package mad

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
)

const (
	// Size is the length of a datagram that is one packet.
	Size = 256
	// MaxSize is that of the longest, which the kernel's port sends as several.
	MaxSize = 64 << 20
)

// The errors of a Pool. One that is closed gives net.ErrClosed.
var (
	ErrExhausted = errors.New("mad: the pool has lent as many datagrams as it may")
	ErrNotLent   = errors.New("mad: the datagram has been returned before, or is not of this pool")
	ErrLeak      = errors.New("mad: datagrams have not been returned")
)

// A Pool lends the datagrams of one subnet, and counts them. It is safe from any goroutine, and does not allocate once it
// has lent as many at a time.
type Pool struct {
	limit int

	mu          sync.Mutex
	spares      []*slot
	outstanding int
	closed      bool
}

// A Datagram is a handle to one that a Pool has lent. It is for one goroutine at a time, and its copies are the same
// datagram. After its return, it has no bytes, port or address.
type Datagram struct {
	slot *slot
	loan uint64
}

type slot struct {
	pool *Pool
	loan atomic.Uint64 // grows with each return, so that an old handle is never taken for the next holder's

	port    Port
	address Address
	bytes   []byte
	own     []byte
}

// NewPool returns a pool that lends up to limit datagrams at a time, or any number if that is not above 0.
func NewPool(limit int) *Pool { return &Pool{limit: limit} }

// Get lends a datagram with size bytes of zeros, which are the pool's again after Put.
func (p *Pool) Get(port Port, a Address, size int) (Datagram, error) {
	if size < 0 || size > MaxSize {
		return Datagram{}, fmt.Errorf("mad: a datagram has up to %d bytes, not %d", MaxSize, size)
	}
	d, err := p.Bare(port, a)
	if err != nil {
		return d, err
	}
	s := d.slot
	if cap(s.own) < size {
		s.own = make([]byte, max(size, Size))
	}
	s.bytes = s.own[:size:size]
	clear(s.bytes)
	return d, nil
}

// Wrap lends a datagram whose bytes are buf. That stays the caller's, and the pool keeps nothing of it after Put.
func (p *Pool) Wrap(port Port, a Address, buf []byte) (Datagram, error) {
	d, err := p.Bare(port, a)
	d.SetBytes(buf)
	return d, err
}

// Bare lends a datagram that has no bytes until [Datagram.SetBytes].
func (p *Pool) Bare(port Port, a Address) (Datagram, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.closed:
		return Datagram{}, fmt.Errorf("mad: the pool is closed: %w", net.ErrClosed)
	case p.limit > 0 && p.outstanding >= p.limit:
		return Datagram{}, ErrExhausted
	}
	var s *slot
	if last := len(p.spares) - 1; last >= 0 {
		s, p.spares = p.spares[last], p.spares[:last]
	} else {
		s = &slot{pool: p}
	}
	p.outstanding++
	s.port, s.address = port, a
	return Datagram{s, s.loan.Load()}, nil
}

// maxKept is the longest buffer that stays with a spare datagram.
const maxKept = 64 << 10

// Put takes back a datagram of any kind, also after Close. A second time it gives [ErrNotLent], and harms nobody who has
// been lent the same memory since.
func (p *Pool) Put(d Datagram) error {
	s := d.slot
	if s == nil || s.pool != p || !s.loan.CompareAndSwap(d.loan, d.loan+1) {
		return ErrNotLent
	}
	if s.port, s.address, s.bytes = nil, (Address{}), nil; cap(s.own) > maxKept {
		s.own = nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.outstanding--; !p.closed {
		p.spares = append(p.spares, s)
	}
	return nil
}

// Outstanding returns how many datagrams are lent.
func (p *Pool) Outstanding() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outstanding
}

// Close has the pool lend no more. If some are still lent, it wraps [ErrLeak] and says how many.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed, p.spares = true, nil; p.outstanding > 0 {
		return fmt.Errorf("%w: %d", ErrLeak, p.outstanding)
	}
	return nil
}

func (d Datagram) lent() bool { return d.slot != nil && d.slot.loan.Load() == d.loan }

// Bytes returns the datagram as it is on the wire. They are valid until its return.
func (d Datagram) Bytes() []byte {
	if !d.lent() {
		return nil
	}
	return d.slot.bytes
}

// SetBytes makes it a wrapper around buf, as [Pool.Wrap] does: buf is not copied.
func (d Datagram) SetBytes(buf []byte) {
	if d.lent() {
		d.slot.bytes = buf
	}
}

// Port returns the port that it belongs to.
func (d Datagram) Port() Port {
	if !d.lent() {
		return nil
	}
	return d.slot.port
}

// Address returns where it goes, or has come from. So a request that is turned into its reply can be sent as it is.
func (d Datagram) Address() Address {
	if !d.lent() {
		return Address{}
	}
	return d.slot.address
}

// SetAddress changes where it goes.
func (d Datagram) SetAddress(a Address) {
	if d.lent() {
		d.slot.address = a
	}
}
