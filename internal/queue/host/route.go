package host

import (
	"fmt"
	"slices"

	"github.com/weft/weft/internal/queue/codec"
)

// A move takes an item to other queues, along the routes or as a dead letter. It waits at each among the other puts,
// and meanwhile the item counts in its own queue. That is how back-pressure carries through.
type move struct {
	number     uint64 // among all of the host's, so that a state file keeps their order
	deadLetter bool
	pending    int
	arrived    bool // anywhere
}

// route starts the next item on its way, when the last has arrived.
func (q *store) route() {
	if !q.routing && q.backlog.len > 0 {
		q.routing = true
		q.backlog.pop().moveTo(q.routes, new(move))
	}
}

func (it *item) moveTo(queues []*store, m *move) {
	it.queue.host.lastMove++
	it.move, m.number, m.pending = m, it.queue.host.lastMove, len(queues)
	for _, to := range queues {
		(&request{run: (*request).arrive, moving: it, queue: to}).try()
	}
}

func (r *request) arrive() error {
	to, p := r.queue, &r.moving.payload
	if !to.putters.turnOf(r) || !to.admits(p.size, nil) {
		err := to.putters.park(r)
		r.moving.parkedMoves().put(&r.ofOrigin, r)
		return err
	}
	to.add(to.host.spares.newItem(p))
	return nil
}

func (it *item) parkedMoves() *list[*request] {
	if it.move.deadLetter {
		return &it.queue.parkedDeadLetters
	}
	return &it.queue.parkedOnRoutes
}

// moved is the end of the move to one queue.
func (it *item) moved(arrived bool) {
	q, m := it.queue, it.move
	m.arrived = m.arrived || arrived
	if m.pending--; m.pending > 0 {
		return
	}
	it.move, q.routing = nil, q.routing && m.deadLetter
	switch {
	case m.deadLetter && m.arrived:
		q.retire(it, &q.counts.DeadLettered)
	case m.deadLetter:
		q.retire(it, &q.counts.Exhausted)
	case m.arrived:
		q.retire(it, &q.counts.Routed)
	default:
		q.backlog.restore(it)
		q.host.touch(q)
	}
}

// onward returns the queues to which the host may move q's items.
func (q *store) onward() []*store { return slices.Concat(q.routes, q.deadLetters()) }

// deadLetters returns the dead-letter queue, if there is one.
func (q *store) deadLetters() []*store {
	if q.deadLetter == nil {
		return nil
	}
	return []*store{q.deadLetter}
}

// setOnward is the only way to change q's routes and dead-letter queue, since their ends must know q as a source.
func (q *store) setOnward(routes []*store, deadLetter *store) {
	for _, to := range q.onward() {
		delete(to.sources, q)
	}
	q.routes, q.deadLetter = routes, deadLetter
	for _, to := range q.onward() {
		to.sources[q] = struct{}{}
	}
}

func (q *store) routesExcept(to *store) []*store {
	return slices.DeleteFunc(slices.Clone(q.routes), func(other *store) bool { return other == to })
}

// recall gives up the move that waits at the end of a route, if there is one.
func (q *store) recall(to *store) {
	for r := range q.parkedOnRoutes.all {
		if r.queue == to {
			r.answer(codec.ErrDestroyed)
			return
		}
	}
}

// cutSources is for a queue that takes nothing any more.
func (q *store) cutSources() {
	for from := range q.sources {
		deadLetter := from.deadLetter
		if deadLetter == q {
			deadLetter = nil
		}
		from.setOnward(from.routesExcept(q), deadLetter)
	}
}

// takesAllOf is the check for a queue to which the host is to move items, and cannot refuse one later.
func (q *store) takesAllOf(from string, maxItemSize int) error {
	if q.writeClosed {
		return codec.Because(codec.ErrWriteClosed, fmt.Sprintf("%q is closed for writing", q.name))
	}
	if maxItemSize > q.MaxItemSize {
		return codec.Because(codec.ErrInvalid, fmt.Sprintf("%q takes items of up to %d bytes, and %q only of %d: lower the first's MaxItemSize",
			from, maxItemSize, q.name, q.MaxItemSize))
	}
	return nil
}

// mayLeadTo is the check for a new route.
func (q *store) mayLeadTo(to *store) error {
	if to.leadsTo(q, map[*store]bool{}) {
		return codec.Because(codec.ErrInvalid, fmt.Sprintf("a route from %q to %q would close a cycle", q.name, to.name))
	}
	return to.takesAllOf(q.name, q.MaxItemSize)
}

func (q *store) leadsTo(goal *store, seen map[*store]bool) bool {
	if seen[q] || len(goal.sources) == 0 {
		return q == goal
	}
	seen[q] = true
	return q == goal || slices.ContainsFunc(q.onward(), func(next *store) bool { return next.leadsTo(goal, seen) })
}

// bind adds all the routes or none.
func (r *request) bind() error {
	q := r.queue
	routes := slices.Clone(q.routes)
	for r.args.More() {
		handle, err := r.session.handle(r.args.Uint64(), codec.CanPut)
		if err != nil {
			return err
		}
		to := handle.queue
		if err := q.mayLeadTo(to); err != nil {
			return err
		}
		if !slices.Contains(routes, to) {
			routes = append(routes, to)
		}
		if len(routes) > codec.MaxRoutes {
			return codec.ErrTooManyRoutes
		}
	}
	q.setOnward(routes, q.deadLetter)
	q.host.touch(q)
	return nil
}

// unbind passes over a queue that has been destroyed, whose route went with it.
func (r *request) unbind() error {
	for r.args.More() {
		if to, err := r.session.handle(r.args.Uint64(), 0); err == nil {
			r.queue.setOnward(r.queue.routesExcept(to.queue), r.queue.deadLetter)
			r.queue.recall(to.queue)
		}
	}
	return nil
}
