package rma

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// A Remote is a peer's region, attached.
type Remote[P any] struct {
	// These do not change after Attach.
	link    *Link[P]
	slot    uint16
	size    int64     // of a 64-bit peer too
	allowed caps.Mask // by the key and by both endpoints
	scalars uint64    // size, if it is mapped and allows every atomic; or else 0

	mapping *mapping                // nil if it is not mapped, or closed
	usable  atomic.Pointer[mapping] // the same, for use without the lock; nil too once its link is closing or has ended
	ops     list.List[op[P]]        // in progress
	closed  bool
	grant   wire.Grant // for the NIC, until it is let go of

	attached, kept list.Link[Remote[P]] // in its link's list, and in its endpoint's
}

var errRemoteClosed = fmt.Errorf("weft: the Remote is closed: %w", net.ErrClosed)

// Attach makes r the region of the peer that has this key.
func (l *Link[P]) Attach(ctx context.Context, r *Remote[P], key []byte) error {
	secret, err := wire.ParseKey(key)
	if err != nil {
		return err
	}
	r.link, r.attached.Value, r.kept.Value = l, r, r
	grant, err := l.ask(ctx, r, secret)
	if err != nil {
		return err
	}
	r.size, r.allowed = grant.size, grant.access.allows()&l.outbound
	if grant.file >= 0 {
		// What cannot be mapped, as at a limit, can still be reached by frames.
		if file, err := sys.MapShared(grant.file, fileSize(int(r.size)), grant.access&Write != 0); err == nil {
			r.mapping = newMapping(file, int(r.size))
		}
		sys.CloseFD(grant.file)
	}
	if both := caps.Fetch | caps.Update; r.mapping != nil && r.allowed&both == both {
		r.scalars = uint64(r.size)
	}
	if err = l.enlist(r); err != nil {
		r.mapping.release()
	}
	return err
}

// A grant is the answer to an attach.
type grant struct {
	size   int64
	access Access
	file   int // or -1
}

// ask gives r a slot, and has the peer put the region there.
func (l *Link[P]) ask(ctx context.Context, r *Remote[P], secret wire.Secret) (grant, error) {
	if err := ctx.Err(); err != nil {
		return grant{}, err
	}
	if l.outbound&^caps.Message == 0 {
		return grant{}, l.caps.Outbound(caps.Get)
	}
	l.conn.Lock()
	defer l.conn.Unlock()
	if l.err != nil {
		return grant{}, l.err
	}
	var ok bool
	r.slot, ok = l.slots.take()
	if !ok {
		return grant{}, fmt.Errorf("%w: %d regions of this peer are attached, which is the limit", errs.ErrOutOfRange, wire.MaxSlots)
	}
	o := l.newOp(r, &Work{Kind: wire.Attach})
	o.Operand = o.scratch[:copy(o.scratch[:], secret[:])]
	defer o.recycle()
	if err := o.await(ctx); err != nil {
		l.slots.give(r.slot)
		return grant{}, err
	}
	return o.grant, nil
}

func (l *Link[P]) enlist(r *Remote[P]) error {
	l.conn.Lock()
	defer l.conn.Unlock()
	if l.err != nil {
		return l.err
	}
	l.remotes.Push(&r.attached)
	if r.mapping != nil {
		l.ep.mu.Lock()
		l.ep.mapped.Push(&r.kept)
		l.ep.mu.Unlock()
		l.mappings++
		r.usable.Store(r.mapping)
	}
	return nil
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

// Size returns the number of bytes.
func (r *Remote[P]) Size() int64 { return r.size }

// Bytes returns the mapping, or nil.
func (r *Remote[P]) Bytes() []byte {
	r.link.conn.Lock()
	defer r.link.conn.Unlock()
	return r.mapping.bytesOrNil()
}

// Retain is Bytes, and keeps them mapped until release.
func (r *Remote[P]) Retain() (bytes []byte, release func()) {
	r.link.conn.Lock()
	defer r.link.conn.Unlock()
	return r.mapping.bytesOrNil(), r.mapping.retain()
}

// refusal returns why no operation can start.
func (r *Remote[P]) refusal() error {
	if r.closed {
		return errRemoteClosed
	}
	return r.link.err
}

// await is the general way of Do, for work of which done bytes are done.
func (r *Remote[P]) await(ctx context.Context, w *Work, done int) error {
	r.link.conn.Lock()
	defer r.link.conn.Unlock()
	if err := r.refusal(); err != nil {
		return err
	}
	o := r.link.newOp(r, w)
	o.done = done
	defer o.recycle()
	return o.await(ctx)
}

// awaitScalar is the general way of Scalar. The values stay in the operation, so that they need no heap.
func (r *Remote[P]) awaitScalar(ctx context.Context, off int64, t amo.Type, op amo.Op, v, c uint64) (uint64, error) {
	r.link.conn.Lock()
	defer r.link.conn.Unlock()
	o := r.link.newOp(r, &Work{Kind: wire.Atomic, Off: off, Type: t, Op: op})
	defer o.recycle()
	o.Operand, o.Old = o.scalar(0, v), o.scalar(1, 0)
	if op.Compares() {
		o.Compare = o.scalar(2, c)
	}
	err := r.check(&o.Work)
	if err == nil {
		err = r.refusal()
	}
	if err == nil {
		err = o.await(ctx)
	}
	return binary.LittleEndian.Uint64(o.Old[:8]), err
}

// Post starts w, and never waits.
func (r *Remote[P]) Post(w *Work, t *notify.Target[P]) error {
	if err := r.check(w); err != nil {
		return err
	}
	l := r.link
	l.conn.Lock()
	defer l.conn.Unlock()
	err := r.refusal()
	if err == nil {
		err = t.Reserve(l.ep.scope.Engine)
	}
	switch {
	case err != nil:
		return err
	case r.appliesAtOnce(w):
		return r.applyAtOnce(w, t)
	case l.unfinished >= l.ep.cfg.MaxPending:
		t.Release()
		l.conn.PollUnlocked() // the caller may do nothing but try again
		return errs.ErrFull
	}
	l.newOp(r, w).post(t)
	return nil
}

// Close ends the operations on r with net.ErrClosed, and lets go of its mapping.
func (r *Remote[P]) Close() {
	m := r.detach()
	if m == nil {
		return
	}
	m.release()
	l := r.link
	l.conn.Lock()
	defer l.conn.Unlock()
	l.mappings--
	if l.mappings == 0 && l.err != nil {
		l.transmitLater() // goodbye may have waited for this
	}
}

// detach is the part of Close that needs the lock. It returns the mapping, or nil.
func (r *Remote[P]) detach() (m *mapping) {
	l := r.link
	l.conn.Lock()
	defer l.conn.Unlock()
	if r.closed {
		return nil
	}
	r.closed = true
	r.usable.Store(nil) // before the mapping turns to zeros
	l.remotes.Remove(&r.attached)
	l.ep.mu.Lock()
	l.ep.mapped.Remove(&r.kept)
	l.ep.mu.Unlock()
	for o := r.ops.Front(); o != nil; o = r.ops.Front() {
		o.Abort(errRemoteClosed)
	}
	r.releaseKey()
	l.slots.give(r.slot)
	m, r.mapping = r.mapping, nil
	return m
}
