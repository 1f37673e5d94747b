package rma

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"sync/atomic"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/wire"
)

// A Remote is a peer's region, attached.
type Remote[P any] struct {
	link   *Link[P]
	slot   uint16
	secret wire.Secret
	ofPool bool // the engine has attached it, and closes it

	// unattached is why it cannot be used, until its attach has succeeded. The next three fields do not change after that.
	unattached atomic.Pointer[error]

	size    int64     // of a 64-bit peer too
	allowed caps.Mask // by the key and by both endpoints
	scalars uint64    // size, if it is mapped and allows every atomic; or else 0

	mapping    *mapping                // nil if it is not mapped, or closed
	usable     atomic.Pointer[mapping] // the same, for use without the lock; nil too once its link is closing or has ended
	ops        list.List[op[P]]        // in progress
	closed     bool
	closedWord *mapping   // of a file region, between the two requests of its attach
	grant      wire.Grant // for the NIC, until it is let go of

	attached, kept list.Link[Remote[P]] // in its link's list, and in its endpoint's
}

var errRemoteClosed = fmt.Errorf("weft: the Remote is closed: %w", net.ErrClosed)

// Unattached returns why r cannot be used, or nil from the moment that its attach has succeeded.
func (r *Remote[P]) Unattached() error {
	if err := r.unattached.Load(); err != nil {
		return *err
	}
	return nil
}

// Size returns the number of bytes, or 0 unless r was attached.
func (r *Remote[P]) Size() int64 {
	if r.Unattached() != nil {
		return 0
	}
	return r.size
}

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
	r.link.conn.Lock()
	m := r.detach()
	if !r.ops.Empty() {
		r.link.conn.AwaitMoves()
	}
	r.link.conn.Unlock()
	if m != nil {
		r.unmap(m)
	}
}

// closeLocked is Close for a caller that has the lock.
func (r *Remote[P]) closeLocked() {
	if m := r.detach(); m != nil {
		go r.unmap(m)
	}
}

func (r *Remote[P]) unmap(m *mapping) {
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
	if r.closed {
		return nil
	}
	if r.mapping != nil {
		r.unshare()
	}
	r.usable.Store(nil) // before the mapping turns to zeros
	if r.attached.Linked() {
		l.remotes.Remove(&r.attached)
		l.remoteCount--
	}
	l.ep.mu.Lock()
	l.ep.mapped.Remove(&r.kept)
	l.ep.mu.Unlock()
	for _, o := range slices.Collect(r.ops.All()) {
		o.Abort(errRemoteClosed)
	}
	r.vacate()
	m, r.mapping = r.mapping, nil
	return m
}

// vacate closes r, and gives up its slot and its grant. A second call does nothing.
func (r *Remote[P]) vacate() {
	if !r.closed {
		r.closed = true
		r.releaseKey()
		r.link.slots.give(r.slot)
	}
}
