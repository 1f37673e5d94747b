//go:build amd64 || arm64

package verbs

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/ibv"
)

// A pair starts with small buffers, so that an idle peer pins little. Traffic gets it large ones, which are registered in the
// background. Those for sending are given back when it is idle again; a receive that is posted cannot be taken back.
const (
	smallPackets, largePackets = 4 * packetSize, dataSlots * packetSize
	smallStaging, largeStaging = 16 << 10, 512 << 10
)

// A block is memory that is registered for this end's device to read and write.
type block struct {
	ibv.Memory
	domain *ibv.Domain
	bytes  []byte
}

func newBlock(d *ibv.Domain, size int) (*block, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	b := &block{domain: d, bytes: bytes}
	if err := d.Register(&b.Memory, bytes, ibv.LocalWrite|ibv.Relaxed); err != nil { // each use ends in a completion
		return nil, errors.Join(err, unix.Munmap(bytes))
	}
	return b, nil
}

func (b *block) free() {
	b.domain.Deregister(&b.Memory)
	_ = unix.Munmap(b.bytes) // it is mapped
}

// A ring hands out spans of a block, which are freed in the same order.
type ring struct {
	bytes      []byte
	key        uint32
	head, tail uint64
}

type span struct {
	ring *ring // nil for none
	end  uint64
}

// start returns where n bytes would go, and whether they fit. Spans begin at cache lines.
func (r *ring) start(n int) (at uint64, fits bool) {
	size := uint64(len(r.bytes))
	at = (r.head + 63) &^ 63
	if left := size - at%size; uint64(n) > left {
		at += left
	}
	return at, at+uint64(n)-r.tail <= size
}

// take returns nil if there is no room.
func (r *ring) take(n int) ([]byte, span) {
	at, fits := r.start(n)
	if !fits {
		return nil, span{}
	}
	r.head = at + uint64(n)
	return r.bytes[at%uint64(len(r.bytes)):][:n], span{r, r.head}
}

func (s span) free() {
	if s.ring != nil {
		s.ring.tail = s.end
	}
}

// rings is the memory of packets that are being sent, and of moves whose own is in no window.
type rings struct {
	*block
	packets, staging ring
}

func newRings(b *block, packets, staging int) *rings {
	return &rings{b, ring{bytes: b.bytes[:packets], key: b.LocalKey}, ring{bytes: b.bytes[packets:][:staging], key: b.LocalKey}}
}

// buffers is the registered memory of a pair.
type buffers struct {
	first, current *rings
	moreReceives   *block
	growing        bool // large rings are being registered
	growFailed     bool // that has failed since the last shrink
	used           bool // since the last shrink
}

// grow starts registering large rings, unless the pair has them.
func (p *pair) grow() {
	b := &p.buffers
	if b.growing || b.growFailed || b.current != b.first || p.cause != nil {
		return
	}
	b.growing = true
	p.background.Go(func() {
		large, err := newBlock(p.domain, largePackets+largeStaging)
		p.mu.Lock()
		defer p.mu.Unlock()
		b.growing, b.growFailed = false, err != nil // the small ones work too
		if err == nil {
			b.current, b.used = newRings(large, largePackets, largeStaging), true
			p.inbox.ringIfArmed()
		}
	})
}

// shrink gives back large rings that were not used since the last call, and reports whether there are none.
func (p *pair) shrink() (done bool) {
	b := &p.buffers
	used := b.used
	b.used, b.growFailed = false, false
	if b.current == b.first || p.cause != nil {
		return !b.growing
	}
	if used || p.moves.queue.Len() > 0 || !p.arrived() {
		return false
	}
	p.background.Go(b.current.free)
	b.current = b.first
	return true
}

// growReceives gives a pair the rest of its receive buffers, and the other end the credit for them.
func (p *pair) growReceives() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause != nil {
		return
	}
	p.background.Go(func() {
		if p.addReceives(recvSlots-firstRecvSlots) != nil { // those that it has work too
			return
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.in.read, p.in.slots = p.in.read+dataSlots-firstDataSlots, recvSlots
		p.replenish()
	})
}

func (p *pair) addReceives(slots int) (err error) {
	if p.inbox.receiver.shared {
		_, err = p.group.shared.reserve(p.device.Device, slots)
		return err
	}
	more, err := newBlock(p.domain, slots*packetSize)
	if err != nil {
		return err
	}
	p.buffers.moreReceives = more
	return p.inbox.receiver.add(more.bytes, more.LocalKey)
}

func (b *buffers) free() {
	if b.current != b.first {
		b.current.free()
	}
	if b.moreReceives != nil {
		b.moreReceives.free()
	}
	if b.first != nil {
		b.first.free()
	}
}
