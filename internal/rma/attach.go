package rma

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// An attach is an operation that finishes by itself, whether it is awaited, posted or neither. It takes no place in the
// order of operations, so nothing waits for it.
//
//	beginAttach ──▶ requestAttach ──▶ onAttached ──▶ adopt, if a descriptor came ──▶ endAttach
//
// A file region goes back from adopt to requestAttach once; see file.go.
// All of these run with the connection's lock held, except adopt. A cancel or a Close leads from any step to endAttach.

var errAttaching = errors.New("weft: the Remote is not attached yet")

// Attach makes r the region of the peer that has this key.
func (l *Link[P]) Attach(ctx context.Context, r *Remote[P], key []byte) error {
	secret, err := wire.ParseKey(key)
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	l.conn.Lock()
	defer l.conn.Unlock()
	o, err := l.beginAttach(r, secret)
	if err != nil {
		return err
	}
	defer o.recycle()
	l.transmit(0)
	_, err = o.Wait(ctx, &l.conn.Poller)
	return err
}

// PostAttach starts an Attach, and never waits.
func (l *Link[P]) PostAttach(r *Remote[P], key []byte, t *notify.Target[P]) error {
	secret, err := wire.ParseKey(key)
	if err != nil {
		return err
	}
	l.conn.Lock()
	defer l.conn.Unlock()
	if err := t.Reserve(l.ep.scope.Engine); err != nil {
		return err
	}
	o, err := l.beginAttach(r, secret)
	if err != nil {
		t.Release()
		return err
	}
	o.Post(t)
	l.transmit(0)
	return nil
}

// beginAttach gives r a slot, and queues the request that has the peer put the region there. It needs the lock and writes
// nothing, so a frame handler may call it. transmit or transmitLater follows.
func (l *Link[P]) beginAttach(r *Remote[P], secret wire.Secret) (*op[P], error) {
	switch {
	case l.outbound&^caps.Message == 0 && !r.ofPool:
		return nil, l.caps.Outbound(caps.Get)
	case l.err != nil:
		return nil, l.err
	}
	slot, ok := l.slots.take()
	if !ok {
		return nil, fmt.Errorf("%w: %d regions of this peer are attached, which is the limit", errs.ErrOutOfRange, wire.MaxSlots)
	}
	r.link, r.slot, r.secret, r.attached.Value, r.kept.Value = l, slot, secret, r, r
	r.unattached.Store(&errAttaching)
	o := l.newOp(r, &Work{Kind: wire.Attach})
	o.Operand = r.secret[:]
	o.enlist(&l.blocking[attachLane])
	return o, nil
}

func (o *op[P]) requestAttach() (ok bool, err error) {
	l := o.remote.link
	if l.attaching {
		return false, nil
	}
	var wants uint64
	switch {
	case o.remote.closedWord != nil:
		wants = wire.WantsContents
	case l.ring != nil:
		wants = wire.WantsFile
	case l.nic != nil && l.ep.cfg.Mapping:
		wants = wire.WantsGrant
	}
	if ok, err = o.request(wire.Attach, wants, o.size(), wire.Attached); !ok {
		return false, err
	}
	l.attaching = true
	if l.ring != nil {
		l.ring.AwaitFile()
	}
	return true, nil
}

// onAttached handles the answer to the attach o, which is nil if it has ended, and the descriptor or grant that came with it.
func (l *Link[P]) onAttached(o *op[P], h wire.Header, payload []byte) error {
	var r *Remote[P]
	if o != nil && h.Kind == wire.Attached {
		r = o.remote
		r.size, r.allowed = int64(h.B), Access(h.A).allows()&l.outbound
	}
	err := l.borrow(r, payload)
	fd := -1
	if l.ring != nil {
		fd = l.ring.TakeFile()
	}
	l.attaching = fd >= 0
	switch {
	case fd < 0:
	case r == nil || err != nil || h.A&wire.WithFile == 0:
		go l.adopt(nil, h, fd, nil)
	default:
		o.unanswered++ // so that it does not end before adopt does
		go l.adopt(r, h, fd, r.closedWord)
		r.closedWord = nil
	}
	return err
}

// adopt takes over the descriptor that came with an answer for r, which may be nil. It has a goroutine of its own: mapping can
// take long, and the peer may have sent any file, on which any call may block. The next attach waits for it, so a peer can
// block one such goroutine at most.
func (l *Link[P]) adopt(r *Remote[P], h wire.Header, fd int, closedWord *mapping) {
	var m *mapping
	ofFile := h.A&wire.OfFile != 0
	switch {
	case r == nil || r.ofPool && (ofFile || !sys.MayMapUnasked(h.B)):
	case closedWord != nil:
		m = withContents(closedWord, fd)
	case ofFile:
		m = mapRegion(fd, 0, false)
	default:
		m = mapRegion(fd, h.B, Access(h.A)&Write != 0)
	}
	if m == nil || m.contents == nil {
		sys.CloseFD(fd)
	}
	l.resumeAttach(r, m, ofFile && closedWord == nil).release()
}

// withContents returns m with the file fd. If sys.AdoptFile refuses the file, it releases m and returns nil.
func withContents(m *mapping, fd int) *mapping {
	m.contents = sys.AdoptFile(fd)
	if m.contents == nil {
		m.release()
		return nil
	}
	return m
}

// mapRegion returns nil if the region cannot be mapped, as at a limit. Its operations then go by frames.
func mapRegion(fd int, size uint64, writable bool) *mapping {
	if size > math.MaxInt-2*closedGap {
		return nil
	}
	file, err := sys.MapShared(fd, fileSize(int(size)), writable)
	if err != nil {
		return nil
	}
	return newMapping(file, int(size))
}

// resumeAttach takes the lock after adopt, and returns m unless r has kept it. The goroutine must not refer to a kept mapping
// once the attach has ended: the addresses of a closed Remote are given back only when nothing does.
func (l *Link[P]) resumeAttach(r *Remote[P], m *mapping, needsContents bool) (unused *mapping) {
	l.conn.Lock()
	defer l.conn.Unlock()
	l.attaching = false
	if r != nil && !r.closed {
		o := r.ops.Front()
		o.unanswered--
		switch {
		case m == nil || l.err != nil:
		case needsContents:
			r.closedWord, m, o.done = m, nil, 0
			o.queued.MoveTo(&l.blocking[attachLane])
		default:
			r.mapping, m = m, nil
		}
		o.settle()
	}
	if !l.blocking[attachLane].Empty() {
		l.transmitLater()
	}
	return m
}

// endAttach is the last step of every attach, just before its end is reported. It returns the error to report.
func (r *Remote[P]) endAttach(err error) error {
	l := r.link
	if r.closedWord != nil { // the file never came
		go r.closedWord.release()
		r.closedWord = nil
	}
	if err == nil {
		err = l.err
	}
	if r.ofPool && l.conn.Writable() {
		l.sendKeyFrame(r.secret.Header(wire.PoolOpened))
	}
	if err != nil {
		r.unattached.Store(new(fmt.Errorf("weft: the Remote was never attached: %w", err)))
		r.vacate()
		return err
	}
	l.startCounting()
	l.remotes.Push(&r.attached)
	l.remoteCount++
	if r.mapping != nil {
		r.useMapping()
	}
	r.unattached.Store(nil)
	return nil
}

func (r *Remote[P]) useMapping() {
	l := r.link
	if both := caps.Fetch | caps.Update; r.allowed&both == both && r.mapping.contents == nil {
		r.scalars = uint64(r.size)
	}
	l.ep.mu.Lock()
	l.ep.mapped.Push(&r.kept)
	if l.unlocked == nil {
		l.unlocked = sys.NewTally()
	}
	l.ep.mu.Unlock()
	l.mappings++
	r.share()
	r.usable.Store(r.mapping)
}

// slots hands out the numbers under which regions are attached. The peer is never told that one is free: the next
// attach just replaces what it had there.
type slots struct {
	used int
	free []uint16
}

func (s *slots) take() (slot uint16, ok bool) {
	if last := len(s.free) - 1; last >= 0 {
		slot, s.free = s.free[last], s.free[:last]
		return slot, true
	}
	if s.used == wire.MaxSlots {
		return 0, false
	}
	s.used++
	return uint16(s.used - 1), true
}

func (s *slots) give(slot uint16) { s.free = append(s.free, slot) }
