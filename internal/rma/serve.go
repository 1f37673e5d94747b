package rma

import (
	"math"
	"slices"
	"sync"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// target is what the peer asks of this end. Nothing that the peer has checked is taken on trust.
type target[P any] struct {
	attached  []*Region[P]  // by slot
	using     *sync.RWMutex // the use count of the region that was served last in this batch, or nil
	answers   list.Queue[answer[P]]
	owed      int // the requests that those are for
	muted     bool
	sequence  sequence
	reader    fileReader[P]      // for the oldest answer
	fetched   []byte             // for the old values of the next atomic
	discarded answer[P]          // stands in for the answers once muted
	notices   int                // among the answers
	stalled   list.Link[Link[P]] // among those that wait for room for a notice
}

// serve handles one request. A request that is refused changes nothing; one that is malformed ends the connection.
func (l *Link[P]) serve(h wire.Header, payload []byte) error {
	req := wire.UnpackRequest(h.A)
	l.sequence.follow(h, req)
	if h.More { // the last part of a Put gets the answer, and is refused if this one is
		l.put(req.Slot, h.B, payload)
		return nil
	}
	if !l.muted {
		l.owed++
	}
	if l.owed > wire.MaxUnanswered {
		return errs.Protocolf("more than %d requests are unanswered", wire.MaxUnanswered)
	}
	if !l.wellFormed(h.Kind, req, len(payload)) {
		return errs.Protocolf("a request of kind %d for %d bytes has a payload of %d", h.Kind, req.Length, len(payload))
	}
	var fault wire.Fault
	switch h.Kind {
	case wire.Attach:
		fault = l.serveAttach(req.Slot, wire.Secret(payload), h.B)
	case wire.Get:
		fault = l.serveGet(req, h.B)
	case wire.Put:
		fault = l.servePut(req, h.B, payload)
	case wire.Atomic:
		fault = l.serveAtomic(req, h.B, payload)
	default:
		fault = l.serveNotice(req.Slot, h.B, wire.NoticedLength(payload))
	}
	if fault != 0 {
		l.owe(wire.Fail).fail(fault)
	}
	sys.Barrier() // or on arm64 the region's other users could see the next Put before this one
	return nil
}

func (l *Link[P]) wellFormed(kind wire.Kind, req wire.Request, payload int) bool {
	n := int(min(req.Length, math.MaxInt32)) // or with 32 bits it could be negative
	switch kind {
	case wire.Attach:
		return payload == len(wire.Secret{})
	case wire.Put:
		return payload <= n
	case wire.Notice:
		return (payload == 0 || payload == wire.NoticePayload) && n <= l.maxPiece
	case wire.Atomic: // one of a later build's may have any operands, and is refused
		op := amo.Op(req.Op)
		operand, compare := operands(op, n)
		return n <= wire.MaxAtomic && payload == wire.AtomicPrefix+operand+compare || !op.Exists(amo.Type(req.Type))
	}
	return payload == 0 && n <= l.maxPiece
}

// operands returns how many bytes of each kind op takes for n bytes of a region.
func operands(op amo.Op, n int) (operand, compare int) {
	if op.Modifies() {
		operand = n
	}
	if op.Compares() {
		compare = n
	}
	return operand, compare
}

// use keeps r as it is until the next call, or the end of the batch. A link uses one region at a time, so it never waits for
// one while a Close waits for it.
func (l *Link[P]) use(r *Region[P]) {
	if l.using != r.users {
		l.EndBatch()
		l.using = r.users
		asUser(l.using).Lock()
	}
}

// asUser returns the lock that one user of a region takes. Peers may reach the same bytes at once, and the race detector would
// report that to the owner, who has done nothing wrong. So with the detector, users take turns.
func asUser(users *sync.RWMutex) sync.Locker {
	if sys.Race {
		return users
	}
	return users.RLocker()
}

// EndBatch implements conn.Memory.
func (l *Link[P]) EndBatch() {
	if l.using != nil {
		asUser(l.using).Unlock()
		l.using = nil
	}
}

// admit returns the region in a slot, in use, if the peer may do these things to n bytes of it from off.
func (l *Link[P]) admit(slot uint16, needs caps.Mask, off, n uint64) (*Region[P], wire.Fault) {
	var r *Region[P]
	if int(slot) < len(l.attached) && l.attached[slot] != nil {
		r = l.attached[slot]
		l.use(r)
	}
	switch {
	case needs&^l.inbound != 0:
		return nil, wire.NoCap
	case r == nil || !r.open:
		return nil, wire.NoRegion
	case needs&^r.access.allows() != 0:
		return nil, wire.NoRight
	case !within(off, n, uint64(r.size)):
		return nil, wire.Beyond
	}
	return r, 0
}

func (l *Link[P]) serveAttach(slot uint16, secret wire.Secret, wants uint64) wire.Fault {
	r := l.ep.regions.find(secret)
	if r != nil {
		l.use(r)
	}
	switch {
	case l.inbound&^caps.Message == 0 && (r == nil || r.only != l):
		return wire.NoCap
	case r == nil || !r.open || r.only != nil && r.only != l:
		return wire.NoRegion
	}
	l.setSlot(slot, r)
	l.startCounting()
	a := l.owe(wire.Attached)
	a.value, a.n = uint64(r.access), r.size
	if l.muted {
		return 0
	}
	if fd, bits := l.passable(r, wants); fd >= 0 && l.ring.SendFile(fd) {
		r.shared.Store(true)
		a.value |= bits
	} else if wants == wire.WantsGrant {
		a.pin = l.lend(r)
	}
	return 0
}

func (l *Link[P]) serveGet(req wire.Request, off uint64) wire.Fault {
	r, fault := l.admit(req.Slot, caps.Get, off, uint64(req.Length))
	if fault == 0 {
		a := l.owe(wire.Get)
		a.region, a.value, a.n, a.last, a.run = r, off, int64(req.Length), req.Last, l.sequence.run
	}
	return fault
}

func (l *Link[P]) put(slot uint16, off uint64, payload []byte) (*Region[P], wire.Fault) {
	r, fault := l.admit(slot, caps.Put, off, uint64(len(payload)))
	if fault == 0 {
		fault = l.modify(r, caps.Put, func() error { return r.write(int64(off), payload) })
	}
	if fault == 0 {
		sys.AddAlone(&l.served[puts], uint64(len(payload)))
	}
	return r, fault
}

func (r *Region[P]) write(off int64, payload []byte) error {
	if r.file != nil {
		return r.file.Write(payload, r.base+off)
	}
	return r.each(int(off), len(payload), func(span []byte, at int) error { return sys.CopyTo(span, payload[at:]) })
}

// modify calls change, unless the operation on r has faulted already.
func (l *Link[P]) modify(r *Region[P], does caps.Mask, change func() error) wire.Fault {
	if l.sequence.writeFailed() {
		return l.brokenFault(r)
	}
	if err := change(); err != nil {
		l.sequence.failedWrite = l.sequence.run
		l.reportFault(r, does, err)
		return l.brokenFault(r)
	}
	return 0
}

func (l *Link[P]) servePut(req wire.Request, off uint64, payload []byte) wire.Fault {
	r, fault := l.put(req.Slot, off, payload)
	if fault != 0 {
		return fault
	}
	if req.Last {
		l.count(r, caps.Put, nil)
	}
	l.acknowledge()
	return 0
}

func (l *Link[P]) serveAtomic(req wire.Request, off uint64, payload []byte) wire.Fault {
	op, t, n := amo.Op(req.Op), amo.Type(req.Type), int(req.Length)
	if !op.Exists(t) {
		return wire.Unsupported
	}
	needs := AtomicNeeds(op, req.Fetch)
	start, total := wire.ReadAtomicPrefix(payload)
	r, fault := l.admit(req.Slot, needs, start, total)
	switch {
	case fault != 0:
		return fault
	case r.file != nil:
		return wire.Unsupported
	case !within(off-start, uint64(n), total):
		return wire.Beyond
	case !r.aligned(int(start), int(total), t.Size()) || (int(off)|n)%t.Size() != 0:
		return wire.Misaligned
	}
	operand, _ := operands(op, n)
	arrays := amo.Arrays{Operand: payload[wire.AtomicPrefix:][:operand], Compare: payload[wire.AtomicPrefix+operand:]}
	if req.Fetch {
		l.fetched = slices.Grow(l.fetched[:0], n)[:n]
		arrays.Old = l.fetched
	}
	if fault := l.modify(r, needs, func() error {
		return r.each(int(off), n, func(span []byte, at int) error {
			return sys.Write(span, func() { amo.ApplyAll(span, t, op, arrays.Part(at, len(span))) })
		})
	}); fault != 0 {
		return fault
	}
	if req.Fetch {
		a := l.owe(wire.Result)
		a.old, l.fetched = l.fetched, a.old
	} else {
		l.acknowledge()
	}
	if req.Last {
		l.count(r, needs, nil)
	}
	return 0
}

func (l *Link[P]) serveNotice(slot uint16, value, length uint64) wire.Fault {
	r, fault := l.admit(slot, caps.Put, 0, length)
	switch {
	case fault != 0:
	case l.sequence.writeFailed():
		return l.brokenFault(r)
	case l.notices == 0 && l.ep.deliver(l, value, int64(length)): // now, so that it is there before a message behind it
		l.acknowledge()
	default:
		a := l.owe(wire.Notice)
		a.value, a.n = value, int64(length)
		l.notices++
	}
	return fault
}
