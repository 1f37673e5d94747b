//go:build amd64 || arm64

package verbs

import "github.com/weft/weft/internal/ibv"

// signalEvery is how many work requests share a completion, unless one is awaited. They complete in order, so each
// completion stands for all before it.
const signalEvery = 8

// A task is what the end of a work request frees.
type task struct {
	purpose purpose
	span    span     // of a packet
	readKey *readKey // that it ends
}

type purpose uint8

const (
	forNothing purpose = iota // an empty packet
	forPacket
	forMove
	forBind
	forInvalidation
)

// A sendQueue numbers the work requests, and gathers them in a chain until they are posted.
type sendQueue struct {
	chain []ibv.Work
	tasks [sendDepth]task

	queued, posted, signalled, retired uint64
	lastAwaited                        uint64 // the latest move or invalidation
	empties                            int    // that are not yet retired
	awaited                            bool   // the chain has one whose end matters
}

func (q *sendQueue) add(w ibv.Work, t task) {
	q.queued++
	w.ID, w.Signal, q.tasks[q.queued%sendDepth] = q.queued, q.queued-q.signalled >= signalEvery, t
	if w.Signal {
		q.signalled = q.queued
	}
	q.chain = append(q.chain, w)
}

// await is for the latest work request, on which some operation's end depends.
func (q *sendQueue) await() { q.awaited, q.lastAwaited = true, q.queued }

// post hands the chain to the device.
func (p *pair) post() {
	q := &p.work
	if len(q.chain) == 0 || p.cause != nil {
		return
	}
	if q.awaited {
		q.chain[len(q.chain)-1].Signal, q.signalled, q.awaited = true, q.queued, false
	}
	for i := range q.chain {
		p.qp.Queue(&q.chain[i])
	}
	clear(q.chain)
	q.chain, q.posted = q.chain[:0], q.queued
	p.fail(p.qp.Post())
}

func (p *pair) retireUpTo(id uint64) {
	for q := &p.work; q.retired < min(id, q.posted); {
		q.retired++
		t := &q.tasks[q.retired%sendDepth]
		switch t.purpose {
		case forNothing:
			q.empties--
		case forPacket:
			p.out.freed++
			t.span.free()
		case forMove:
			p.moves.ended++
		case forBind:
		case forInvalidation:
			t.readKey.onInvalidated()
		}
		*t = task{}
	}
}

// arrived reports whether the other end's device has acknowledged everything. If not, a completion will tell.
func (p *pair) arrived() bool {
	q := &p.work
	p.poll()
	if q.signalled < q.queued && p.cause == nil {
		if len(q.chain) == 0 {
			p.sendEmpty()
		}
		q.awaited = true
	}
	p.post()
	return q.retired == q.queued
}
