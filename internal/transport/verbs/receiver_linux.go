//go:build amd64 || arm64

package verbs

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/weft/weft/internal/ibv"
)

// These are in the ID of a receive, beside its slot. The ID of any other work request is its number, from 1.
const receiveBit, sharedBit = 1 << 63, 1 << 62

// A receiver is a receive queue with its buffers. It belongs to one pair, or is shared by those of a group.
type receiver struct {
	shared bool

	mu    sync.Mutex
	queue *ibv.RecvQueue // nil once nothing more may be posted
	slots []slot
	held  int // buffers whose packets are not yet read
	err   error
}

type slot struct {
	buffer []byte
	key    uint32
}

// A packet is what is unread of one.
type packet struct {
	slot int // -1 for a copy
	rest []byte
}

// add posts more buffers.
func (r *receiver) add(mem []byte, key uint32) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for buffer := range slices.Chunk(mem, packetSize) {
		r.slots = append(r.slots, slot{buffer, key})
		r.enqueue(len(r.slots) - 1)
	}
	return r.post()
}

func (r *receiver) enqueue(slot int) {
	id := receiveBit | uint64(slot)
	if r.shared {
		id |= sharedBit
	}
	if r.queue != nil {
		r.queue.Queue(id, r.slots[slot].buffer, r.slots[slot].key)
	}
}

func (r *receiver) post() error {
	if r.queue != nil {
		r.err = cmp.Or(r.err, r.queue.Post())
	}
	return r.err
}

// take returns the packet that has come in a buffer. Links that nobody reads must not use up shared buffers, so once half of
// those are held, it is a copy.
func (r *receiver) take(slot, length int) packet {
	r.mu.Lock()
	defer r.mu.Unlock()
	data := r.slots[slot].buffer[:length]
	if !r.shared || r.held < len(r.slots)/2 {
		r.held++
		return packet{slot, data}
	}
	data = bytes.Clone(data)
	r.enqueue(slot)
	_ = r.post() // flush reports it
	return packet{-1, data}
}

// repost is for a buffer that has nothing to be read.
func (r *receiver) repost(slot int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.enqueue(slot)
	_ = r.post() // flush reports it
}

// release frees the buffer of a packet, to be posted with others. Too many must not wait in a shared queue.
func (r *receiver) release(p packet) {
	if p.slot < 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held--
	r.enqueue(p.slot)
	if r.shared && r.queue != nil && r.queue.Queued() >= sharedChunk/8 {
		_ = r.post() // flush reports it
	}
}

func (r *receiver) flush() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.post()
}

// stop precedes the destruction of the queue.
func (r *receiver) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue = nil
}

// A shared receiver grows by chunks, to have a buffer for every packet that its peers may send, up to a limit. Beyond that a device
// may now and then have to ask for a packet again.
const sharedChunk, maxSharedSlots = 128, 2048

// sharedReceives is a group's receiver, which is made when the first pair asks for it. Its lock is held while memory is registered,
// and so is not for anybody who polls.
type sharedReceives struct {
	receiver receiver

	mu       sync.Mutex
	domain   *ibv.Domain
	queue    *ibv.RecvQueue
	blocks   []*block
	reserved int
}

// reserve provides for so many more packets, until unreserve.
func (s *sharedReceives) reserve(dev *ibv.Device, slots int) (queue *ibv.RecvQueue, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.domain == nil {
		if s.domain, err = dev.NewDomain(); err != nil {
			return nil, err
		}
	}
	if s.queue == nil {
		if s.queue, err = s.domain.NewSharedRecvQueue(maxSharedSlots); err != nil {
			return nil, err
		}
		s.receiver.shared, s.receiver.queue = true, s.queue
	}
	if min(s.reserved+slots, maxSharedSlots) > len(s.blocks)*sharedChunk {
		b, err := newBlock(s.domain, sharedChunk*packetSize)
		if err != nil {
			return nil, err
		}
		s.blocks = append(s.blocks, b)
		if err := s.receiver.add(b.bytes, b.LocalKey); err != nil {
			return nil, err
		}
	}
	s.reserved += slots
	return s.queue, nil
}

func (s *sharedReceives) unreserve(slots int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reserved -= slots
}

// reclaim takes back the buffer of a completion whose pair is gone.
func (s *sharedReceives) reclaim(c *ibv.Completion) {
	if c.ID&sharedBit != 0 {
		s.receiver.repost(int(c.ID &^ (receiveBit | sharedBit)))
	}
}

func (s *sharedReceives) close() {
	if s.queue != nil {
		s.queue.Close()
	}
	for _, b := range s.blocks {
		b.free()
	}
	if s.domain != nil {
		s.domain.Close()
	}
}
