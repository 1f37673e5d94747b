package rma

import (
	"cmp"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A request is one frame that awaits its answer.
type request[P any] struct {
	op     *op[P]    // nil if that has ended
	expect wire.Kind // the answer, unless it is Fail
	at, n  int       // the part of op.Old that a Result fills
	got    int       // and how much of that has come
}

// maxAwaited bounds the answers that a later request, or a cancel, has to wait out.
const maxAwaited = 16 << 20

func (l *Link[P]) mayRequest() bool {
	return l.requests.Len() < wire.MaxUnanswered && l.awaited < maxAwaited
}

// issue applies or requests the next part of o, and reports whether it could, or o has failed.
func (o *op[P]) issue() bool {
	ok, err := o.issuePart()
	if err != nil {
		o.finish(err)
	}
	return ok || err != nil
}

func (o *op[P]) issuePart() (ok bool, err error) {
	switch lane := o.lane(); {
	case lane == mappingLane:
		return o.applyPart()
	case lane == nicLane:
		return o.movePart()
	case !o.remote.link.mayRequest():
		return false, nil
	case lane == attachLane:
		return o.requestAttach()
	case o.onlyNotice:
		return o.request(wire.Notice, o.Notice, 0, wire.Ack)
	}
	expect := wire.Ack
	if o.Kind == wire.Get || len(o.Old) > 0 {
		expect = wire.Result
	}
	return o.request(o.Kind, uint64(o.Off)+uint64(o.done), o.nextLength(), expect)
}

// nextLength returns how many bytes the next request of o is about.
func (o *op[P]) nextLength() int {
	if o.Kind == wire.Atomic {
		return min(o.size()-o.done, wire.MaxAtomic)
	}
	return min(o.size()-o.done, o.remote.link.link.PieceSize(o.size()))
}

// awaitsAnswers reports whether the next request of o would end it, and has to wait for that reason.
func (o *op[P]) awaitsAnswers() bool { return !o.mayEnd() && o.done+o.nextLength() == o.size() }

// request writes a frame about the next n bytes of o.
func (o *op[P]) request(kind wire.Kind, b uint64, n int, expect wire.Kind) (ok bool, err error) {
	l, part := o.remote.link, o.Part(o.done, n)
	a := wire.Request{
		Slot: o.remote.slot, Op: uint8(o.Work.Op), Type: uint8(o.Type), Length: uint32(n),
		First: !o.continues(), Last: o.done+n == o.size(), Fetch: expect == wire.Result,
	}
	switch h := (wire.Header{Kind: kind, A: a.Pack(), B: b}); {
	case kind == wire.Atomic:
		ok, err = o.writeAtomic(h, part)
	case kind == wire.Notice && l.conn.Has(wire.NoticeLength):
		ok, err = o.writeNotice(h)
	default:
		ok, err = l.writeFrom(h, part.Operand)
	}
	if !ok {
		return false, err
	}
	o.run++
	if a.First {
		o.run = 1
	}
	*l.requests.Push() = request[P]{op: o, expect: expect, at: o.done, n: len(part.Old)}
	l.awaited += len(part.Old)
	o.unanswered++
	o.advance(n)
	return true, nil
}

func (o *op[P]) writeAtomic(h wire.Header, part amo.Arrays) (ok bool, err error) {
	return o.remote.link.assemble(h, wire.AtomicPrefix+len(part.Operand)+len(part.Compare), func(payload []byte) error {
		wire.PutAtomicPrefix(payload, uint64(o.Off), uint64(o.size()))
		operands := payload[wire.AtomicPrefix:]
		return cmp.Or(sys.CopyFrom(operands, part.Operand), sys.CopyFrom(operands[len(part.Operand):], part.Compare))
	})
}

func (o *op[P]) writeNotice(h wire.Header) (ok bool, err error) {
	return o.remote.link.assemble(h, wire.NoticePayload, func(payload []byte) error {
		wire.PutNoticedLength(payload, uint64(o.size()))
		return nil
	})
}

// onAnswer handles the answer to the oldest request.
func (l *Link[P]) onAnswer(h wire.Header, payload []byte) error {
	if l.requests.Len() == 0 {
		return errs.Protocolf("an answer of kind %d to no request", h.Kind)
	}
	r := *l.requests.At(0)
	if !r.answeredBy(h, payload) {
		return errs.Protocolf("a frame of kind %d with %d bytes is no answer to the request", h.Kind, len(payload))
	}
	if h.Kind == wire.Result {
		if r.op != nil && !r.op.deliver(r.at+r.got, payload) {
			r.op = nil
		}
		l.requests.At(0).got += len(payload)
		if h.More {
			return nil
		}
	}
	l.requests.Pop()
	l.awaited -= r.n
	l.answered++
	l.quiet.Reach(&l.conn.Mutex, l.answered)
	if r.expect == wire.Attached {
		if err := l.onAttached(r.op, h, payload); err != nil {
			return err
		}
	}
	if o := r.op; o != nil {
		o.unanswered--
		if h.Kind == wire.Fail {
			o.finish(errOfFail(h))
		} else {
			o.settle()
		}
	}
	return nil
}

// deliver copies what o has read to its buffer. If that faults, it ends o and reports false.
func (o *op[P]) deliver(at int, bytes []byte) bool {
	err := sys.CopyTo(o.Old[at:], bytes)
	if err != nil {
		o.finish(err)
	}
	return err == nil
}

func (r *request[P]) answeredBy(h wire.Header, payload []byte) bool {
	switch h.Kind {
	case wire.Fail:
		return h.A != 0 && h.A < uint64(len(faults))
	case wire.Result:
		return r.continuedBy(h, len(payload)) && h.More == (r.got+len(payload) < r.n)
	case wire.Attached:
		return r.expect == h.Kind && h.B <= maxSize
	}
	return r.expect == h.Kind
}

func (r *request[P]) continuedBy(result wire.Header, n int) bool {
	return r.expect == wire.Result && result.B == uint64(r.got) && n <= r.n-r.got
}
