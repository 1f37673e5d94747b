package host

import (
	"errors"
	"fmt"
	"math"
	"net"
	"runtime"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

const (
	// A pool up to this size is made when it is first used, so that a queue of short items takes no descriptor. A larger
	// pool is made by Create, which can still refuse the settings if that fails.
	mostLazyBytes = 256 << 20
	// A default pool shrinks no further than this.
	leastPoolBytes = 1 << 20
	// spareAddresses is what a pool that has to shrink leaves to the rest of the process.
	spareAddresses = 128 << 20
)

// footprint is the most that the queue takes beside its pool.
func (s *settings) footprint() int64 {
	const perItem = 192 + 2*codec.MaxHeader
	items := int64(s.MaxItems)
	return items*perItem + 2*min(int64(s.MaxBytes), items*codec.InlineSize)
}

// checkMemory refuses a queue that could take the host beyond MaxMemory.
func (h *Host) checkMemory(bytes int64) error {
	if left := int64(h.cfg.MaxMemory) - h.reserved; bytes > left && h.cfg.MaxMemory != math.MaxInt {
		return codec.Because(weft.ErrOutOfRange, fmt.Sprintf("the queue could take %d bytes, and the host has %d left", bytes, left))
	}
	return nil
}

// ownPool returns a new pool for a queue with these settings.
func (h *Host) ownPool(s *settings) (*pool, error) {
	size := s.poolSize()
	if err := h.checkMemory(s.footprint() + int64(size)); err != nil {
		return nil, err
	}
	least := size
	if s.PoolBytes == 0 {
		least = min(size, aligned(max(s.MaxItemSize, leastPoolBytes)))
	}
	p, err := h.makePool(size, least)
	if err != nil {
		return nil, fmt.Errorf("%w; lower PoolBytes, or else MaxItemSize", err)
	}
	return p, nil
}

// makePool returns a pool that may shrink to least bytes.
func (h *Host) makePool(size, least int) (*pool, error) {
	p := h.newPool(size, least)
	// Elsewhere a region is on the Go heap, where an allocation that fails ends the process.
	if size > mostLazyBytes && runtime.GOOS == "linux" {
		if err := p.allocate(); err != nil {
			p.close()
			return nil, err
		}
	}
	return p, nil
}

// allocate makes the pool's region. If the host cannot have one of that size, it halves a default pool until it can.
func (p *pool) allocate() (err error) {
	const access = weft.RemoteRead | weft.RemoteWrite
	d, size := p.host.domain, p.size
	if p.region, err = d.Alloc(size, access); err != nil && size > p.least {
		if spare, err := d.Alloc(spareAddresses, 0); err == nil {
			defer func() { _ = spare.Close() }() // it cannot fail
		}
		for err != nil && size > p.least {
			size = max(aligned(size/2), p.least)
			p.region, err = d.Alloc(size, access)
		}
	}
	if errors.Is(err, net.ErrClosed) { // its domain
		return codec.ErrHostLost
	}
	if err != nil {
		return fmt.Errorf("queue: the host cannot make a pool of %d bytes: %w", size, err)
	}
	if p.host.state != nil {
		bytes, release := p.region.Retain()
		if bytes == nil { // the domain has closed in between
			p.region = nil
			return codec.ErrHostLost
		}
		p.bytes, p.host.retained[p] = bytes, release
	}
	p.resize(size)
	return nil
}

// resize is for a pool from which nothing has been taken.
func (p *pool) resize(size int) {
	p.host.reserved += int64(size - p.size)
	p.size, p.arena = size, arena{}
	p.arena.list(&block{pool: p, size: size})
}
