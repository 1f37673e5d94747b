package host

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

func randomID() string { return fmt.Sprintf("%016x", rand.Uint64()) }

func (r *request) create() error { return r.createOrAttach(false) }
func (r *request) ensure() error { return r.createOrAttach(true) }

func (r *request) createOrAttach(mayExist bool) error {
	h, name := r.session.host, string(r.args.Bytes())
	s, err := readSettings(&r.args)
	if err := cmp.Or(err, codec.CheckName(name), r.session.checkNewHandle(r.id)); err != nil {
		return err
	}
	q := h.queues[name]
	switch {
	case q == nil:
		q, err = h.create(name, s, r.session)
	case mayExist:
		err = q.compare(s, r.session)
	default:
		err = codec.Because(codec.ErrExists, fmt.Sprintf("%q exists already", name))
	}
	if err == nil {
		r.open(q, codec.AllRights)
	}
	return err
}

func (h *Host) newStore(name, generation string, s settings) (*store, error) {
	if len(h.queues) >= h.cfg.MaxQueues {
		return nil, codec.Because(weft.ErrOutOfRange, fmt.Sprintf("the host has %d queues, which is its limit", len(h.queues)))
	}
	return &store{
		settings: s, host: h, name: name, generation: generation,
		handles: map[*handle]struct{}{}, clients: map[*session]int{}, sources: map[*store]struct{}{},
	}, nil
}

// add makes a queue that has its pool one of the host's.
func (h *Host) add(q *store) {
	q.pool.least = max(q.pool.least, aligned(q.MaxItemSize))
	h.reserved += q.footprint()
	h.queues[q.name] = q
	h.byName.put(&q.amongNames, q.name, 0, q)
}

func (h *Host) create(name string, s settings, creator *session) (*store, error) {
	q, err := h.newStore(name, randomID(), s)
	if err != nil {
		return nil, err
	}
	if q.pool, err = q.choosePool(creator); err != nil {
		return nil, err
	}
	q.pool.queues++
	if err = q.completeItemSize(q.pool.size); err == nil {
		err = q.connectDeadLetter(creator)
	}
	if err != nil {
		q.pool.leave(q)
		return nil, err
	}
	h.add(q)
	return q, nil
}

func (q *store) choosePool(creator *session) (*pool, error) {
	other, err := creator.otherQueue(q.SharePoolID, codec.CanManage)
	switch {
	case err != nil:
		return nil, err
	case other == nil:
		return q.host.ownPool(&q.settings)
	}
	return other.pool, q.host.checkMemory(q.footprint())
}

func (q *store) connectDeadLetter(creator *session) error {
	other, err := creator.otherQueue(q.DeadLetterID, codec.CanPut)
	if other == nil {
		return err
	}
	if err := other.takesAllOf(q.name, q.MaxItemSize); err != nil {
		return err
	}
	q.setOnward(nil, other)
	return nil
}

// otherQueue returns the queue of a handle that settings refer to, or nil for the ID 0.
func (s *session) otherQueue(id uint64, needs codec.Rights) (*store, error) {
	if id == 0 {
		return nil, nil
	}
	h, err := s.handle(id, needs)
	if err != nil {
		return nil, err
	}
	return h.queue, nil
}

// compare returns nil if s would make a queue like q. Equal tokens are what gives the client all rights.
func (q *store) compare(s settings, client *session) error {
	deadLetter, err := client.otherQueue(s.DeadLetterID, codec.CanPut)
	sharer, sharerErr := client.otherQueue(s.SharePoolID, codec.CanManage)
	if err := cmp.Or(err, sharerErr); err != nil {
		return err
	}
	if deadLetter != nil && deadLetter.writeClosed { // closing it has removed it from every queue
		deadLetter = nil
	}
	differs := func(setting string, same bool) error {
		if same {
			return nil
		}
		return codec.Because(codec.ErrExists, fmt.Sprintf("%q exists already, and differs in %s", q.name, setting))
	}
	return cmp.Or(
		differs("Tokens", q.Tokens.Equal(&s.Tokens)),
		differs("MaxItems", s.MaxItems == q.MaxItems), differs("MaxBytes", s.MaxBytes == q.MaxBytes),
		differs("WhenFull", s.WhenFull == q.WhenFull), differs("MaxAge", s.MaxAge == q.MaxAge), differs("MaxHold", s.MaxHold == q.MaxHold),
		differs("MaxDeliveries", s.MaxDeliveries == q.MaxDeliveries), differs("DeadLetter", deadLetter == q.deadLetter),
		differs("SharePool", sharer == nil && q.SharePoolID == 0 || sharer != nil && sharer.pool == q.pool),
		differs("PoolBytes", sharer != nil || s.poolSize() == q.poolSize()),
		differs("MaxItemSize", s.completeItemSize(q.pool.size) == nil && s.MaxItemSize == q.MaxItemSize))
}
