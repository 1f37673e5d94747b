package host

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

func (r *request) create() error {
	h, name, s := r.session.host, string(r.args.Bytes()), settings(r.args.Settings())
	if r.args.Bad() {
		return codec.ErrMalformed
	}
	if slices.ContainsFunc(r.args.Rest(), func(b byte) bool { return b != 0 }) {
		return codec.Because(errors.ErrUnsupported, "the host is too old for one of the settings")
	}
	if err := cmp.Or(codec.CheckName(name), s.check(), r.session.checkNewHandle(r.id)); err != nil {
		return err
	}
	if h.queues[name] != nil {
		return codec.Because(codec.ErrExists, fmt.Sprintf("%q exists already", name))
	}
	if len(h.queues) >= h.cfg.MaxQueues {
		return codec.Because(weft.ErrOutOfRange, fmt.Sprintf("the host has %d queues, which is its limit", len(h.queues)))
	}
	q := &store{
		settings: s, host: h, name: name, generation: fmt.Sprintf("%016x", rand.Uint64()),
		handles: map[*handle]struct{}{}, clients: map[*session]int{}, sources: map[*store]struct{}{},
	}
	if err := q.connect(r.session); err != nil {
		return err
	}
	h.queues[name] = q
	h.byName.put(&q.amongNames, name, 0, q)
	r.open(q, codec.AllRights)
	return nil
}

// connect completes the settings of a new queue, and gives it its pool and its dead-letter queue.
func (q *store) connect(creator *session) (err error) {
	if err := q.completeBounds(); err != nil {
		return err
	}
	if q.pool, err = q.choosePool(creator); err != nil {
		return err
	}
	q.pool.queues++
	if err = q.completeItemSize(q.pool.size); err == nil {
		err = q.connectDeadLetter(creator)
	}
	if err != nil {
		q.pool.leave(q)
		return err
	}
	q.pool.least = max(q.pool.least, aligned(q.MaxItemSize))
	q.host.reserved += q.footprint()
	return nil
}

func (q *store) choosePool(creator *session) (*pool, error) {
	if q.SharePoolID == 0 {
		return q.host.ownPool(&q.settings)
	}
	other, err := creator.handle(q.SharePoolID, codec.CanManage)
	if err != nil {
		return nil, err
	}
	return other.queue.pool, q.host.checkMemory(q.footprint())
}

func (q *store) connectDeadLetter(creator *session) error {
	if q.DeadLetterID == 0 {
		return nil
	}
	other, err := creator.handle(q.DeadLetterID, codec.CanPut)
	if err != nil {
		return err
	}
	if err := other.queue.takesAllOf(q.name, q.MaxItemSize); err != nil {
		return err
	}
	q.setOnward(nil, other.queue)
	return nil
}

func (r *request) attach() error {
	name := string(r.args.Bytes())
	if err := cmp.Or(codec.CheckName(name), r.session.checkNewHandle(r.id)); err != nil {
		return err
	}
	q := r.session.host.queues[name]
	if q == nil {
		return codec.Because(codec.ErrNotFound, fmt.Sprintf("the host has no queue %q", name))
	}
	rights := q.Tokens.Grant(codec.Digest{})
	for r.args.More() {
		opened := q.Tokens.Grant(r.args.Digest())
		if opened == 0 {
			return codec.Because(weft.ErrDenied, fmt.Sprintf("a token is not one of %q", name))
		}
		rights |= opened
	}
	if rights == 0 {
		return codec.Because(weft.ErrDenied, fmt.Sprintf("%q needs a token", name))
	}
	r.open(q, rights)
	return nil
}

func (r *request) destroy() error {
	r.queue.destroy(codec.ErrDestroyed)
	return nil
}

func (r *request) closeWrite() error {
	r.queue.closeWrite()
	return nil
}

func (r *request) status() error {
	r.reply.Bytes(r.queue.status())
	return nil
}

func (r *request) list() error {
	h, last := r.session.host, string(r.args.Bytes())
	for q := h.byName.after(last); q != nil; q = h.byName.after(q.name) {
		status := q.status()
		if !r.reply.Fits(len(status)) {
			break
		}
		r.reply.Bytes(status)
	}
	return nil
}

func (q *store) status() []byte {
	q.expire()
	s := codec.Status{
		Name: q.name, Generation: q.generation,
		MaxItems: q.MaxItems, MaxBytes: q.MaxBytes, MaxItemSize: q.MaxItemSize,
		WhenFull: q.WhenFull.String(), MaxAge: q.MaxAge, MaxDeliveries: q.MaxDeliveries, WriteClosed: q.writeClosed,
		Depth: q.backlog.len, Unacknowledged: q.items - q.backlog.len, Bytes: q.bytes,
		PoolBytes: q.pool.size, PoolFree: q.pool.arena.free,
		Clients: len(q.clients), WaitingPuts: q.putters.len + q.takers.len, WaitingGets: q.getters.len, Counts: q.showCounts(),
	}
	if q.deadLetter != nil {
		s.DeadLetter = q.deadLetter.name
	}
	for _, to := range q.routes {
		s.Routes = append(s.Routes, to.name)
	}
	text, _ := json.Marshal(s) // it has nothing that could fail
	return text
}

// showCounts never lets a count fall, which a monitor would take for a restart. If a delivery is taken back after it was
// shown, the next one makes up for it.
func (q *store) showCounts() codec.Counts {
	gets, redeliveries := max(q.counts.Gets, q.shown.Gets), max(q.counts.Redeliveries, q.shown.Redeliveries)
	q.shown = q.counts
	q.shown.Gets, q.shown.Redeliveries = gets, redeliveries
	return q.shown
}
