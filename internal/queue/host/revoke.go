package host

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft/internal/queue/codec"
)

// The host revokes an item whose hold has expired, or whose holder is evicted. The item returns to its queue. But the old
// holder may only be stopped, and may touch the item's bytes again at any time. So its hold stays, with a reference to the
// item's block, until it releases that hold or its connection ends.

// revoke needs a hold on an item.
func (t *holds) revoke(id uint64) {
	h := t.find(id)
	if h.block = h.item.block; h.block != nil {
		h.readOnly = true
		h.block.refs++
	}
	t.giveBack(h, codec.Returned)
	h.item, h.timer = nil, nil
	t.link(&h.owner.revoked, h, uint32(id))
	h.owner.updateStanding()
}

func (h *handle) whyRevoked() error {
	if h.evicted {
		return codec.ErrEvicted
	}
	return codec.ErrHoldExpired
}

// A holdTimer is the time limit of one hold. All timers of a queue run equally long, so its list is sorted by due.
type holdTimer struct {
	holds   *holds
	id      uint64
	due     time.Duration
	running link[*holdTimer]
}

func (t *holdTimer) stop() { t.running.remove() }

// startTimer also restarts one that is running.
func (q *store) startTimer(t *holdTimer) {
	now := clock()
	t.stop()
	t.due = later(now, q.MaxHold)
	q.timers.put(&t.running, t)
	q.setAlarm(t.due, now)
}

// revokeExpired is called by the queue's alarm.
func (q *store) revokeExpired() {
	now, late := clock(), map[*holds]bool{}
	for t := q.timers.first(); t != nil; t = q.timers.first() {
		if t.due > now {
			q.setAlarm(t.due, now)
			break
		}
		q.counts.HoldsExpired++
		late[t.holds] = true
		t.holds.revoke(t.id)
	}
	if len(late) > 0 {
		q.dismissGets(late)
	}
}

// dismissGets has the clients whose holds have expired make their waiting gets again, which a stopped one cannot. Its gets would
// otherwise take the same items, and use up their deliveries.
func (q *store) dismissGets(late map[*holds]bool) {
	for _, r := range slices.Collect(q.getters.all) {
		if _, _, rest := r.args.Flagged(); late[&r.session.holds] && len(rest) > 0 && rest[0] == codec.GetRepeats {
			r.answer(codec.ErrEmpty)
		}
	}
}

// postponeTimers is for a time in which the host has served nobody.
func (q *store) postponeTimers(by time.Duration) {
	for t := range q.timers.all {
		t.due = later(t.due, by)
	}
}

// restartTimer starts the time limit of a hold afresh, if it has one.
func (t *holds) restartTimer(id uint64) error {
	h, err := t.findItem(id)
	if err == nil && h.timer != nil {
		h.item.queue.startTimer(h.timer)
	}
	return err
}

// stopTimer is for a parked request that leads to the acknowledgement of this hold, or 0. The holder has done the work and is only
// held back, so the hold must not expire. Its time starts afresh when the request is answered.
func (r *request) stopTimer(acks uint64) {
	if h := r.session.holds.find(acks); h != nil && h.timer != nil {
		h.timer.stop()
		r.stoppedTimer = acks
	}
}

func (r *request) extend() error { return r.session.holds.restartTimer(r.args.Uint64()) }

// evict ends a client's handles to the queue, and revokes their items. Its connection stays: a stopped client still has the
// pool mapped, so the host could not reuse its memory any sooner.
func (r *request) evict() error {
	q, id := r.queue, string(r.args.Bytes())
	err := codec.Because(codec.ErrNotFound, fmt.Sprintf("%q has no client %.40q", q.name, id))
	for h := range q.handles {
		if h.session.id == id {
			h.evict()
			err = nil
		}
	}
	return err
}

func (h *handle) evict() {
	s := h.session
	h.evicted = true
	failAll(codec.ErrEvicted, &h.forwards)
	for h.held.len > 0 {
		s.holds.revoke(s.holds.idOf(h.held.first))
	}
	h.forget(codec.ErrEvicted)
	h.updateStanding()
	if len(s.evicted) >= codec.MaxHandles { // the client has received the notices of these by now
		clear(s.evicted)
	}
	s.evicted[h.id] = struct{}{}
	s.notify(codec.NoticeDestroyed, h.id, codec.ByEviction)
}
