package rma

import (
	"errors"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// An answer is queued until the link has room, so that reading never waits for writing.
type answer[P any] struct {
	// kind is that of the frame, or else Get or Notice for a request that is only served when its turn has come.
	kind  wire.Kind
	value uint64 // the frame's A; the offset of a Get; the notice
	n     int64  // the frame's B; the length of a Get, or of a notice's Put
	old   []byte // the payload of a Result

	region *Region[P]
	last   bool
	run    uint64  // of a Get, in the sequence
	pin    *pin[P] // that an Attached waits for
}

// These stand for a Fail frame with wire.BadMemory or wire.BadFile.
const (
	badMemory wire.Fault = 0xff - iota
	badFile
)

// fail makes a the answer that refuses its request.
func (a *answer[P]) fail(fault wire.Fault) {
	a.kind, a.value, a.n = wire.Fail, uint64(fault), 0
	switch fault {
	case badMemory:
		a.value, a.n = uint64(wire.Beyond), wire.BadMemory
	case badFile:
		a.value, a.n = uint64(wire.Beyond), wire.BadFile
	}
}

func (l *Link[P]) owe(kind wire.Kind) *answer[P] {
	a := &l.discarded
	if !l.muted {
		a = l.answers.Push()
	}
	a.kind, a.value, a.n, a.old = kind, 0, 0, a.old[:0]
	return a
}

// acknowledge owes an Ack, which is one frame with those just before it.
func (l *Link[P]) acknowledge() {
	if n := l.answers.Len(); n > 0 && !l.muted && l.answers.At(n-1).kind == wire.Ack {
		l.answers.At(n-1).value++
	} else {
		l.owe(wire.Ack).value = 1
	}
}

// answer writes the oldest answer, and reports whether it could.
func (l *Link[P]) answer() bool {
	a := l.answers.At(0)
	if a.kind == wire.Get {
		l.use(a.region)
	}
	switch {
	case a.pin != nil:
		return l.answerWithGrant(a)
	case a.kind == wire.Get && !a.region.open:
		a.fail(wire.NoRegion)
	case a.kind == wire.Get && a.run == l.sequence.failedGet:
		a.fail(l.brokenFault(a.region))
	case a.kind == wire.Get:
		return l.answerGet(a)
	case a.kind == wire.Notice && l.ep.deliver(l, a.value, a.n):
		a.kind, a.value, a.n, l.notices = wire.Ack, 1, 0, l.notices-1
	case a.kind == wire.Notice && l.err != nil:
		a.kind, a.value, a.n, l.notices = wire.Fail, uint64(wire.Closing), 0, l.notices-1
	case a.kind == wire.Notice:
		return false
	}
	ok := l.write(wire.Header{Kind: a.kind, A: a.value, B: uint64(a.n)}, a.old)
	if ok {
		l.popAnswer(a)
	}
	return ok
}

// answerWithGrant takes the key only when its frame can be written, so that no Revoke gets ahead of it.
func (l *Link[P]) answerWithGrant(a *answer[P]) bool {
	if a.pin.exposing {
		return false
	}
	a.old = a.pin.grant(a.old[:0])
	a.pin.granted = l.write(wire.Header{Kind: a.kind, A: a.value, B: uint64(a.n)}, a.old)
	if !a.pin.granted {
		return false
	}
	l.popAnswer(a)
	return true
}

// answerGet leaves a Get that faults for the next call of answer.
func (l *Link[P]) answerGet(a *answer[P]) bool {
	ok, err := l.writeResult(a.region, int64(a.value), int(a.n))
	if err != nil {
		l.sequence.failedGet = a.run
		l.reportFault(a.region, caps.Get, err)
	}
	if !ok {
		return err != nil
	}
	sys.Barrier() // or on arm64 the next Get could read before this one
	sys.AddAlone(&l.served[gets], uint64(a.n))
	if a.last {
		l.count(a.region, caps.Get, nil)
	}
	l.popAnswer(a)
	return true
}

func (l *Link[P]) writeResult(r *Region[P], off int64, n int) (ok bool, err error) {
	h := wire.Header{Kind: wire.Result}
	if r.file != nil {
		return l.writeFromFile(h, r.file, r.base+off, n)
	}
	switch span := r.span(int(off), n); {
	case len(span) == n && r.cannotFault(span):
		return l.write(h, span), nil
	case len(span) == n:
		return l.writeFrom(h, span)
	}
	return l.assemble(h, n, func(payload []byte) error {
		return r.each(int(off), n, func(span []byte, at int) error { return sys.CopyFrom(payload[at:], span) })
	})
}

func (l *Link[P]) writeFromFile(h wire.Header, file *sys.File, off int64, n int) (ok bool, err error) {
	if l.reader.waiting() {
		return false, nil
	}
	ok, err = l.assemble(h, n, func(payload []byte) error { return l.reader.read(l, file, payload, off) })
	if errors.Is(err, sys.ErrUncached) {
		return false, nil
	}
	return ok, err
}

// popAnswer forgets the oldest answer.
func (l *Link[P]) popAnswer(a *answer[P]) {
	l.owed--
	if a.kind == wire.Ack {
		l.owed -= int(a.value) - 1
	}
	a.region, a.pin = nil, nil
	l.reader.reset()
	l.answers.Pop()
}
