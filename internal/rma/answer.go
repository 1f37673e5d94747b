package rma

import (
	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/wire"
)

// An answer waits for room in the link, which is so always read, whether or not the peer reads its own.
type answer[P any] struct {
	// kind is that of the frame, or else Get or Notice for a request that is only served when its turn has come.
	kind  wire.Kind
	value uint64 // the frame's A; the offset of a Get; the notice
	n     int    // the frame's B; the length of a Get
	old   []byte // the payload of a Result

	region *Region[P]
	last   bool
}

func (l *Link[P]) owe(kind wire.Kind) *answer[P] {
	a := l.answers.Push()
	a.kind, a.value, a.n, a.old = kind, 0, 0, a.old[:0]
	return a
}

// acknowledge owes an Ack, which is one frame with those just before it.
func (l *Link[P]) acknowledge() {
	if n := l.answers.Len(); n == 0 || l.answers.At(n-1).kind != wire.Ack {
		l.owe(wire.Ack)
	}
	l.answers.At(l.answers.Len()-1).value++
}

// answer writes the oldest answer, and reports whether it could.
func (l *Link[P]) answer() bool {
	a := l.answers.At(0)
	switch {
	case a.kind == wire.Get && a.region.open:
		return l.answerGet(a)
	case a.kind == wire.Get:
		a.kind, a.value, a.n = wire.Fail, uint64(wire.NoRegion), 0
	case a.kind == wire.Notice && l.ep.deliver(l, a.value):
		a.kind, a.value = wire.Ack, 1
	case a.kind == wire.Notice && l.err != nil:
		a.kind, a.value = wire.Fail, uint64(wire.Closing)
	case a.kind == wire.Notice:
		return false
	}
	payload, ok := l.reserve(wire.Header{Kind: a.kind, A: a.value, B: uint64(a.n)}, len(a.old))
	if ok {
		copy(payload, a.old)
		l.paid(a, len(payload))
	}
	return ok
}

func (l *Link[P]) answerGet(a *answer[P]) bool {
	payload, ok := l.reserve(wire.Header{Kind: wire.Result}, a.n)
	if ok {
		a.region.each(int(a.value), a.n, func(span []byte, at int) { l.fill(payload[at:], span) })
		if a.last {
			a.region.count(caps.Get)
		}
		l.paid(a, a.n)
	}
	return ok
}

// paid commits the frame of the oldest answer, which has n bytes.
func (l *Link[P]) paid(a *answer[P], n int) {
	l.commit(n)
	if l.owed--; a.kind == wire.Ack {
		l.owed -= int(a.value) - 1
	}
	a.region = nil
	l.answers.Pop()
}
