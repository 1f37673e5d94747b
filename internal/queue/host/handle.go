package host

import "github.com/weft/weft/internal/queue/codec"

// A handle is a Queue at the host.
type handle struct {
	id      uint64
	session *session
	queue   *store
	rights  codec.Rights
	held    heldItems
	revoked heldItems // see revoke
	evicted bool
	done    bool // a get of its has come to the end of a closed queue, and it has got nothing since

	// Its parked requests: the gets and waits for an item, and all others.
	reads, writes list[*request]
	// forwards is the parked puts, to any queue, that acknowledge one of its items.
	forwards list[*request]

	standing standing
}

func (r *request) open(q *store, rights codec.Rights) {
	h := &handle{id: r.id, session: r.session, queue: q, rights: rights}
	r.session.handles[r.id], q.handles[h] = h, struct{}{}
	q.clients[r.session]++
	r.reply.Uint8(byte(rights))
	r.reply.Size(q.MaxItemSize)
	r.reply.Bytes([]byte(q.generation))
	r.reply.Uint64(uint64(q.MaxHold))
}

func (h *handle) addParked(r *request) {
	if q := h.queue; r.line == &q.getters || r.line == &q.itemWatchers {
		h.reads.put(&r.ofHandle, r)
		h.updateStanding()
	} else {
		h.writes.put(&r.ofHandle, r)
	}
}

// forget fails the handle's parked requests, and leaves what it has borrowed.
func (h *handle) forget(cause error) {
	s, q := h.session, h.queue
	failAll(cause, &h.reads, &h.writes)
	delete(s.handles, h.id)
	delete(q.handles, h)
	if q.clients[s]--; q.clients[s] == 0 {
		delete(q.clients, s)
	}
	if h.holdsAny() {
		s.orphans[h.id] = h
	}
	s.latest = nil
}

// detach takes back the handle's items, even if its queue is gone.
func (r *request) detach() error {
	s := r.session
	if h := s.handles[r.id]; h != nil {
		h.forget(codec.ErrClosed)
	}
	if h := s.orphans[r.id]; h != nil {
		failAll(codec.ErrNotHeld, &h.forwards)
		s.holds.returnItemsOf(h)
	}
	return nil
}

func (h *handle) holdsAny() bool { return h.held.len > 0 || h.revoked.len > 0 }

// released follows the release of one of the handle's items.
func (h *handle) released() {
	if h.held.len == 0 {
		h.releasedLast()
	}
}

func (h *handle) releasedLast() {
	h.updateStanding()
	if orphans := h.session.orphans; len(orphans) > 0 && !h.holdsAny() {
		delete(orphans, h.id)
	}
}
