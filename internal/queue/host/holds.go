package host

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// A hold is something that a client has borrowed:
//
//	                    owner  item  block
//	an item               x     x
//	a revoked item        x           if it has one
//	a buffer, or a peek                x
type hold struct {
	owner    *handle
	item     *item
	block    *block
	readOnly bool   // the block is an item's, and cannot be put
	serial   uint32 // of the slot, so that an ID is good once

	prev, next uint32        // among the items of its owner
	since      time.Duration // of the get
	timer      *holdTimer    // if the item's queue has a MaxHold
}

// heldItems is a list of holds, oldest first. Slots move, so it names each by its index plus one.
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

func (t *holds) idOf(slot uint32) uint64 { return uint64(t.slots[slot-1].serial)<<32 | uint64(slot) }

func (t *holds) addItem(it *item, owner *handle, now time.Duration) (id uint64) {
	h, id := t.add()
	h.owner, h.item, h.since = owner, it, now
	t.link(&owner.held, h, uint32(id))
	if q := it.queue; q.MaxHold > 0 {
		h.timer = &holdTimer{holds: t, id: id}
		q.startTimer(h.timer)
	}
	return id
}

func (t *holds) link(items *heldItems, h *hold, slot uint32) {
	h.prev, h.next = items.last, 0
	if items.last == 0 {
		items.first = slot
	} else {
		t.slots[items.last-1].next = slot
	}
	items.last = slot
	items.len++
}

func (t *holds) unlink(items *heldItems, h *hold) {
	if h.prev == 0 {
		items.first = h.next
	} else {
		t.slots[h.prev-1].next = h.next
	}
	if h.next == 0 {
		items.last = h.prev
	} else {
		t.slots[h.next-1].prev = h.prev
	}
	items.len--
}

// find returns nil unless id is held.
func (t *holds) find(id uint64) *hold {
	if index := uint32(id) - 1; uint64(index) < uint64(len(t.slots)) {
		if h := &t.slots[index]; h.serial == uint32(id>>32) && (h.owner != nil || h.block != nil) {
			return h
		}
	}
	return nil
}

// findItem returns the hold on an item that is still the client's, and whose queue is still there.
func (t *holds) findItem(id uint64) (*hold, error) {
	h := t.find(id)
	switch {
	case h == nil || h.owner == nil:
		return nil, codec.ErrNotHeld
	case h.item == nil:
		return nil, h.owner.whyRevoked()
	}
	return h, h.item.queue.ended
}

// leaving returns the item that a put acknowledges, or nil for the ID 0.
func (t *holds) leaving(id uint64) (*item, error) {
	if id == 0 {
		return nil, nil
	}
	h, err := t.findItem(id)
	if err != nil {
		return nil, err
	}
	return h.item, nil
}

// release ends a hold. It reports why an item was no longer the client's, or why its queue has ended.
func (t *holds) release(id uint64, v codec.Verdict) (err error) {
	h := t.find(id)
	if h == nil {
		return codec.ErrNotHeld
	}
	switch owner := h.owner; {
	case h.item != nil:
		t.giveBack(h, v)
		err = owner.queue.ended
	case owner != nil:
		t.unlink(&owner.revoked, h)
		owner.released()
		err = owner.whyRevoked()
	}
	if h.block != nil {
		h.block.release()
	}
	*h = hold{serial: (h.serial + 1) & math.MaxInt32}
	t.free = append(t.free, uint32(id)-1)
	if len(t.free) > keptSlots && len(t.free) == len(t.slots) {
		t.dropSlots()
	}
	return err
}

// giveBack passes the item of a hold to its queue.
func (t *holds) giveBack(h *hold, v codec.Verdict) {
	if h.timer != nil {
		h.timer.stop()
	}
	t.unlink(&h.owner.held, h)
	h.owner.released()
	h.owner.queue.takeBack(h.item, v)
}

// dropSlots has later slots start above every serial so far, so that no old ID is good again.
func (t *holds) dropSlots() {
	for i := range t.slots {
		t.firstSerial = max(t.firstSerial, t.slots[i].serial)
	}
	t.slots, t.free = nil, nil
}

func (t *holds) returnItemsOf(h *handle) {
	for h.holdsAny() {
		t.returnSlot(cmp.Or(h.held.first, h.revoked.first))
	}
}

func (t *holds) returnAll() {
	for slot := uint32(1); len(t.free) < len(t.slots); slot++ {
		t.returnSlot(slot)
	}
	t.dropSlots()
}

func (t *holds) returnSlot(slot uint32) {
	_ = t.release(t.idOf(slot), codec.Returned) // the slot may be free
}

// release goes on after a hold that fails, and reports the first.
func (r *request) release() (err error) {
	v := codec.Verdict(r.id)
	if v < codec.Acknowledged || v > codec.Requeued {
		return codec.ErrMalformed
	}
	for ids := r.args.Rest(); len(ids) >= 8; ids = ids[8:] {
		if failed := r.session.holds.release(binary.LittleEndian.Uint64(ids), v); failed != nil {
			err = cmp.Or(err, failed)
		}
	}
	return err
}
