//go:build amd64 || arm64

package verbs

import "github.com/weft/weft/internal/ibv"

// signalEvery is how many work requests share a completion, unless one is awaited. They complete in order, so each
// completion stands for all before it.
const signalEvery = 8

// receiveBit is in the ID of a receive, beside its slot. The ID of any other work request is its number, from 1.
const receiveBit = 1 << 63

// A purpose is what the end of a work request frees.
type purpose uint8

const (
	forNothing purpose = iota
	forPacket
	forMove
)

// A sendQueue numbers the work requests, and gathers them in a chain until they are posted.
type sendQueue struct {
	chain    []ibv.Work
	purposes [sendDepth]purpose

	queued, posted, signalled, retired uint64
	awaited                            bool // the chain has one whose end matters
}

func (q *sendQueue) add(w ibv.Work, why purpose) {
	q.queued++
	w.ID, q.purposes[q.queued%sendDepth] = q.queued, why
	if w.Signal = q.queued-q.signalled >= signalEvery; w.Signal {
		q.signalled = q.queued
	}
	q.chain = append(q.chain, w)
}

// post hands the chain to the device, in one call.
func (p *pair) post() {
	q := &p.work
	if len(q.chain) == 0 || p.err != nil {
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
		switch q.purposes[q.retired%sendDepth] {
		case forPacket:
			p.out.freed++
		case forMove:
			p.moves.ended++
		case forNothing:
		}
	}
}

// arrived reports whether the other end's device has acknowledged everything. If not, a completion will tell.
func (p *pair) arrived() bool {
	q := &p.work
	if p.harvest(); q.signalled < q.queued && p.err == nil {
		if len(q.chain) == 0 {
			p.sendEmpty()
		}
		q.awaited = true
	}
	p.post()
	return q.retired == q.queued
}
