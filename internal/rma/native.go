package rma

import (
	"slices"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/transport"
	"github.com/weft/weft/internal/wire"
)

// On a NIC, Get and Put are reads and writes by the device, with the key that came with the Attach. A key that is wrong
// breaks the link, so each operation is checked here first, and the owner asks for the key back before it ends it.
// Atomics go by frames, since a device's own are not atomic with the processor's.

// native is what a Link has for that.
type native[P any] struct {
	nic       transport.NIC
	borrowed  map[uint64]*Remote[P] // by the ID of their grant
	moves     list.Queue[moving[P]]
	move      transport.Move
	stopping  list.List[op[P]]        // those that have failed or were cancelled, and wait for their moves
	keyFrames list.Queue[wire.Header] // the frames about grants and pools, which are no requests and wait for none

	pins[P]
}

// A moving is a part of an operation that the NIC has.
type moving[P any] struct {
	op *op[P] // nil if that has ended
	at int
}

func (l *Link[P]) connectNIC(link transport.Link) {
	l.nic, _ = link.(transport.NIC)
	if l.nic != nil {
		l.borrowed, l.lent, l.own = map[uint64]*Remote[P]{}, map[uint64]*pin[P]{}, map[*Region[P]]*pin[P]{}
	}
}

// isNative reports whether w is done by the NIC.
func (r *Remote[P]) isNative(w *Work) bool {
	return r.grant.ID != 0 && (w.Kind == wire.Get || w.Kind == wire.Put) && w.size() > 0
}

// movePart has the NIC start on the next part of o. If that has no room, the end of a move brings the next try.
func (o *op[P]) movePart() (ok bool, err error) {
	l, m := o.remote.link, &o.remote.link.move
	if !l.spend(0) {
		return false, nil
	}
	*m = transport.Move{Write: o.Kind == wire.Put, Remote: o.remote.grant.MemoryKey, Echo: wire.Header{Kind: wire.Result}}
	m.Remote.Address += uint64(o.Off) + uint64(o.done)
	if m.Write {
		m.Local = o.Operand[o.done:]
	} else {
		m.Local = o.Old[o.done:]
	}
	m.Within = l.WindowOf(m.Local)
	n, err := l.nic.Move(m)
	*m = (transport.Move{})
	if n == 0 {
		return false, err
	}
	*l.moves.Push() = moving[P]{o, o.done}
	o.unanswered++
	o.advance(n)
	return true, nil
}

func (l *Link[P]) onMoved(bytes []byte) {
	m := *l.moves.At(0)
	l.moves.Pop()
	if o := m.op; o != nil && (o.Kind != wire.Get || o.deliver(m.at, bytes)) {
		o.unanswered--
		o.settle()
	}
}

// abandonMoves makes onMoved ignore the moves of o.
func (l *Link[P]) abandonMoves(o *op[P]) {
	for i := range l.moves.Len() {
		if m := l.moves.At(i); m.op == o {
			m.op = nil
		}
	}
}

// stop finishes o after its moves, when its buffer is free and it changes nothing more.
func (o *op[P]) stop(err error) {
	l, first := o.remote.link, o.remote.link.stopping.Empty()
	if o.stopped == nil {
		o.stopped = err
		o.queued.MoveTo(&l.stopping)
	}
	if first {
		l.conn.AfterMoves(l.finishStopped)
	}
}

func (l *Link[P]) finishStopped() {
	for _, o := range slices.Collect(l.stopping.All()) {
		o.finish(o.stopped)
	}
	l.transmitLater() // others may have waited for them
}

// borrow takes the grant that may have come with the answer to an Attach, for r unless that is nil.
func (l *Link[P]) borrow(r *Remote[P], payload []byte) error {
	if len(payload) == 0 {
		return nil
	}
	grant, ok := wire.ReadGrant(payload)
	if !ok || l.nic == nil || !l.ep.cfg.Mapping || grant.ID == 0 || l.borrowed[grant.ID] != nil {
		return errs.Protocolf("the answer to an attach has %d bytes that are no new key", len(payload))
	}
	if r == nil {
		l.sendKeyFrame(wire.Header{Kind: wire.Release, A: grant.ID})
	} else {
		r.grant, l.borrowed[grant.ID] = grant, r
	}
	return nil
}

// releaseKey ends r's use of its key, if it has one. Later operations go by frames. One that the NIC has all of runs to its end:
// the owner may be closing the region just because it has seen that arrive.
func (r *Remote[P]) releaseKey() {
	l, id := r.link, r.grant.ID
	if id == 0 {
		return
	}
	inUse := false
	for _, o := range slices.Collect(r.ops.All()) {
		inUse = inUse || o.native
		if o.native && o.done < o.size() {
			o.finish(errs.ErrNoRegion)
		}
	}
	r.grant = wire.Grant{}
	delete(l.borrowed, id)
	release := func() { l.sendKeyFrame(wire.Header{Kind: wire.Release, A: id}) }
	if inUse {
		l.conn.AfterMoves(release)
	} else if l.link != nil {
		release()
	}
}

// onKeyFrame passes over an ID that it does not know: the two frames can cross.
func (l *Link[P]) onKeyFrame(h wire.Header) {
	if r := l.borrowed[h.A]; h.Kind == wire.Revoke && r != nil {
		r.releaseKey()
	} else if p := l.lent[h.A]; h.Kind == wire.Release && p != nil {
		p.drop()
	}
}

func (l *Link[P]) sendKeyFrame(h wire.Header) {
	*l.keyFrames.Push() = h
	l.transmitLater()
}

func (l *Link[P]) writeKeyFrame() bool {
	ok := l.write(*l.keyFrames.At(0), nil)
	if ok {
		l.keyFrames.Pop()
	}
	return ok
}
