package rma

import (
	"context"
	"fmt"
	"math"
	"net"
	"slices"

	"github.com/weft/weft/internal/conn"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/progress"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A Pool is buffers in a read-only region that only one link can attach. On a ring, the peer's engine attaches it when it gets
// the secret in a PoolOpen frame. The connection's lock guards a pool.
type Pool[P any] struct {
	link         *Link[P]
	region       Region[P]
	bytes        []byte
	size, stride int

	buffers []buffer[P]
	free    []*buffer[P] // the one that was used last, and is likely to be cached, is at the end
	changed progress.Cond

	announced  bool // a PoolOpen was sent
	unanswered bool
	closed     bool
}

// A buffer is free while it has no user. The program is one, and so is each message that lends it.
type buffer[P any] struct {
	pool   *Pool[P]
	offset int
	users  int
	taken  bool // by the program
}

const (
	bufferAlign    = 64
	maxPoolBuffers = 1 << 20
)

var (
	errPoolClosed = fmt.Errorf("weft: the Pool is closed: %w", net.ErrClosed)
	errNotTaken   = fmt.Errorf("%w: the buffer is not from this Pool, or was put back already", errs.ErrOutOfRange)
)

// NewPool makes p a pool of count buffers.
func (l *Link[P]) NewPool(p *Pool[P], size, count int) error {
	if size < 1 || count < 1 || count > maxPoolBuffers || size > math.MaxInt/2/count-bufferAlign {
		return fmt.Errorf("%w: a pool cannot have %d buffers of %d bytes", errs.ErrOutOfRange, count, size)
	}
	p.link, p.size, p.stride, p.region.only = l, size, (size+bufferAlign-1)&^(bufferAlign-1), l
	if err := l.ep.regions.Alloc(&p.region, p.stride*count, Read); err != nil {
		return err
	}
	p.bytes, p.buffers, p.free = p.region.Bytes(), make([]buffer[P], count), make([]*buffer[P], count)
	for i := range p.buffers {
		p.buffers[i] = buffer[P]{pool: p, offset: i * p.stride}
		p.free[count-1-i] = &p.buffers[i]
	}
	err := l.addPool(p)
	if err != nil {
		p.region.Close()
	}
	return err
}

func (l *Link[P]) addPool(p *Pool[P]) error {
	l.conn.Lock()
	defer l.conn.Unlock()
	if l.err != nil {
		return l.err
	}
	s := l.startSharing()
	if len(s.pools) == wire.MaxPools {
		return fmt.Errorf("%w: %d pools for this peer are open or in use, which is the limit", errs.ErrOutOfRange, wire.MaxPools)
	}
	s.pools = append(s.pools, p)
	if l.ring != nil && l.conn.Has(wire.MessageOptions) {
		p.announced, p.unanswered = true, true
		l.sendKeyFrame(p.region.secret.Header(wire.PoolOpen))
		l.transmit(0)
	}
	return nil
}

// Get waits for a free buffer, and at first for the peer to have mapped the pool.
func (p *Pool[P]) Get(ctx context.Context) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	on := p.link.conn
	on.Lock()
	defer on.Unlock()
	for p.refusal() == nil && (len(p.free) == 0 || p.unanswered) {
		if err := on.Poller.WaitOpen(ctx, &on.Mutex, &p.changed); err != nil {
			return nil, err
		}
	}
	if err := p.refusal(); err != nil {
		return nil, err
	}
	b := p.free[len(p.free)-1]
	p.free, b.users, b.taken = p.free[:len(p.free)-1], 1, true
	return p.bytes[b.offset:][:p.size:p.size], nil
}

// refusal returns why no buffer is handed out any more. After the end of the connection the peer may still be reading those
// that it has borrowed.
func (p *Pool[P]) refusal() error {
	if p.closed {
		return errPoolClosed
	}
	return p.link.err
}

// Put ends the program's use of the buffer in which buf starts.
func (p *Pool[P]) Put(buf []byte) error {
	on := p.link.conn
	on.Lock()
	b := p.takenAround(buf[:min(1, cap(buf))])
	if b == nil {
		on.Unlock()
		return errNotTaken
	}
	b.taken = false
	b.dropUser()
	p.unlockAndFree()
	return nil
}

// takenAround returns the buffer that has all of buf if the program has taken it, and otherwise nil.
func (p *Pool[P]) takenAround(buf []byte) *buffer[P] {
	offset := sys.Address(buf) - sys.Address(p.bytes)
	if len(buf) == 0 || offset >= uintptr(len(p.bytes)) {
		return nil
	}
	if b := &p.buffers[int(offset)/p.stride]; b.taken && len(buf) <= b.offset+p.size-int(offset) {
		return b
	}
	return nil
}

func (b *buffer[P]) dropUser() {
	if b.users--; b.users == 0 {
		p := b.pool
		p.free = append(p.free, b)
		p.changed.Signal(&p.link.conn.Mutex)
	}
}

// Lend implements conn.Mapped.
func (l *Link[P]) Lend(buf []byte) conn.Loan {
	for _, p := range l.ownPools() {
		if b := p.takenAround(buf); b != nil {
			b.users++
			return b
		}
	}
	return nil
}

// Return implements conn.Loan.
func (b *buffer[P]) Return() {
	b.dropUser()
	b.pool.freeLater()
}

// Close hands out no more buffers. The memory is freed once all are back.
func (p *Pool[P]) Close() {
	on := p.link.conn
	on.Lock()
	p.closed = true
	p.changed.Broadcast(&on.Mutex)
	p.unlockAndFree()
}

// retire reports, once, that nobody can use the pool any more. Its region is then for the caller to close, without the lock.
func (p *Pool[P]) retire() bool {
	l := p.link
	if p.refusal() == nil || len(p.free) < len(p.buffers) || p.unanswered || !slices.Contains(l.sharing.pools, p) {
		return false
	}
	l.sharing.pools = slices.DeleteFunc(l.sharing.pools, func(other *Pool[P]) bool { return other == p })
	if p.announced && l.conn.Writable() {
		l.sendKeyFrame(p.region.secret.Header(wire.PoolClose))
	}
	return true
}

func (p *Pool[P]) unlockAndFree() {
	retired := p.retire()
	p.link.conn.Unlock()
	if retired {
		p.region.Close()
	}
}

func (p *Pool[P]) freeLater() {
	if p.retire() {
		go p.region.Close()
	}
}

// onAnswer follows the peer's PoolOpened, or what rules that out.
func (p *Pool[P]) onAnswer() {
	p.unanswered = false
	p.changed.Broadcast(&p.link.conn.Mutex)
	p.freeLater()
}

// onPoolFrame passes over a secret that it does not know.
func (l *Link[P]) onPoolFrame(h wire.Header) error {
	s, secret := l.startSharing(), h.Secret()
	switch r := s.peerPools[secret]; {
	case h.Kind == wire.PoolOpen:
		return l.attachPool(secret)
	case h.Kind == wire.PoolOpened:
		if i := slices.IndexFunc(s.pools, func(p *Pool[P]) bool { return p.region.secret == secret }); i >= 0 {
			s.pools[i].onAnswer()
		}
	case r != nil:
		delete(s.peerPools, secret)
		r.closeLocked()
	}
	return nil
}

// attachPool starts mapping a pool of the peer's. The end of that attach sends the answer.
func (l *Link[P]) attachPool(secret wire.Secret) error {
	s := l.sharing
	// An honest peer has at most one unanswered PoolOpen for each of its pools, and this end two frames for each of its own.
	if len(s.peerPools) == wire.MaxPools || s.peerPools[secret] != nil || l.keyFrames.Len() > 4*wire.MaxPools {
		return errs.Protocolf("more than %d pools, or the same one twice", wire.MaxPools)
	}
	if l.ring != nil {
		r := &Remote[P]{ofPool: true}
		if _, err := l.beginAttach(r, secret); err == nil {
			s.peerPools[secret] = r
			l.transmitLater()
			return nil
		}
	}
	l.sendKeyFrame(secret.Header(wire.PoolOpened))
	return nil
}

// refusePools follows Refuse.
func (l *Link[P]) refusePools() {
	for _, p := range slices.Clone(l.ownPools()) {
		p.onAnswer()
	}
}

func (l *Link[P]) ownPools() []*Pool[P] {
	if l.sharing == nil {
		return nil
	}
	return l.sharing.pools
}
