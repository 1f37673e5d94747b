package host

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// A hold is something that a client has borrowed: an item, or else a block.
type hold struct {
	item   *item
	block  *block
	peeked bool   // the block is an item's, and cannot be put
	serial uint32 // of the slot, so that an ID is good once

	prev, next uint32 // among the items of its handle
}

// heldItems is a list of holds, in the order of their gets. Slots move, so it names each by its index plus one.
type heldItems struct {
	first, last uint32
	len         int
}

// holds is one client's. An ID is a slot's serial and its index plus one, in 63 bits.
type holds struct {
	slots       []hold
	free        []uint32
	firstSerial uint32 // of a new slot
}

// keptSlots is the most slots that a client keeps while it holds nothing.
const keptSlots = 8192

var errTooManyHolds = codec.Because(weft.ErrOutOfRange, fmt.Sprintf("a client can hold %d items and buffers", codec.MaxHolds))

func (t *holds) room() int  { return codec.MaxHolds - len(t.slots) + len(t.free) }
func (t *holds) full() bool { return t.room() == 0 }

// add returns an empty hold, which is valid until the next.
func (t *holds) add() (*hold, uint64) {
	var index uint32
	if last := len(t.free) - 1; last >= 0 {
		index, t.free = t.free[last], t.free[:last]
	} else {
		index, t.slots = uint32(len(t.slots)), append(t.slots, hold{serial: t.firstSerial})
	}
	h := &t.slots[index]
	return h, uint64(h.serial)<<32 | uint64(index+1)
}

func (t *holds) addItem(it *item, owner *handle) (id uint64) {
	h, id := t.add()
	held := &owner.held
	h.item, it.holder, h.prev = it, owner, held.last
	if held.last == 0 {
		held.first = uint32(id)
	} else {
		t.slots[held.last-1].next = uint32(id)
	}
	held.last = uint32(id)
	held.len++
	return id
}

func (t *holds) unlinkItem(h *hold) {
	held := &h.item.holder.held
	if h.prev == 0 {
		held.first = h.next
	} else {
		t.slots[h.prev-1].next = h.next
	}
	if h.next == 0 {
		held.last = h.prev
	} else {
		t.slots[h.next-1].prev = h.prev
	}
	held.len--
}

// find returns nil unless id is held.
func (t *holds) find(id uint64) *hold {
	if index := uint32(id) - 1; uint64(index) < uint64(len(t.slots)) {
		if h := &t.slots[index]; h.serial == uint32(id>>32) && (h.item != nil || h.block != nil) {
			return h
		}
	}
	return nil
}

// leaving returns the item that a put acknowledges, or nil for the ID 0.
func (t *holds) leaving(id uint64) (*item, error) {
	if id == 0 {
		return nil, nil
	}
	h := t.find(id)
	if h == nil || h.item == nil {
		return nil, codec.ErrNotHeld
	}
	return h.item, h.item.queue.ended
}

// release reports why the queue of an item has ended, if it has.
func (t *holds) release(id uint64, v codec.Verdict) error {
	h := t.find(id)
	if h == nil {
		return codec.ErrNotHeld
	}
	it, block := h.item, h.block
	if it != nil {
		t.unlinkItem(h)
	}
	*h = hold{serial: (h.serial + 1) & math.MaxInt32}
	t.free = append(t.free, uint32(id)-1)
	if len(t.free) > keptSlots && len(t.free) == len(t.slots) {
		t.dropSlots()
	}
	if it == nil {
		block.release()
		return nil
	}
	q := it.queue
	it.holder.released()
	it.holder = nil
	q.takeBack(it, v)
	return q.ended
}

// dropSlots has later slots start above every serial so far, so that no old ID is good again.
func (t *holds) dropSlots() {
	for i := range t.slots {
		t.firstSerial = max(t.firstSerial, t.slots[i].serial)
	}
	t.slots, t.free = nil, nil
}

func (t *holds) returnItemsOf(h *handle) {
	for h.held.len > 0 {
		t.returnSlot(h.held.first - 1)
	}
}

func (t *holds) returnAll() {
	for i := 0; len(t.free) < len(t.slots); i++ {
		t.returnSlot(uint32(i))
	}
	t.dropSlots()
}

func (t *holds) returnSlot(index uint32) {
	_ = t.release(uint64(t.slots[index].serial)<<32|uint64(index+1), codec.Returned) // the slot may be free
}

// release goes on after a hold that fails, and reports the first.
func (r *request) release() (err error) {
	v := codec.Verdict(r.id)
	if v < codec.Acknowledged || v > codec.Unseen {
		return codec.ErrMalformed
	}
	for ids := r.args.Rest(); len(ids) >= 8; ids = ids[8:] {
		if failed := r.session.holds.release(binary.LittleEndian.Uint64(ids), v); failed != nil {
			err = cmp.Or(err, failed)
		}
	}
	return err
}
