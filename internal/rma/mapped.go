package rma

import (
	"cmp"
	"context"
	"runtime"

	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/sys"
)

// The mapped path has no guard against Close, which would cost more than an atomic does. A closed mapping turns
// to private zeros instead of faulting, and each operation looks afterwards whether that may have happened.

// intact reports whether r is mapped, and closed by nobody.
func (r *Remote[P]) intact() bool {
	intact := r.usable.Load() && r.mapping.closed.Load() == 0
	runtime.KeepAlive(r)
	return intact
}

// clear reports whether an operation can use the mapping at once, as no earlier one has to go first.
func (r *Remote[P]) clear() bool { return r.intact() && !r.link.behind.Load() }

// spoilt returns why r is no longer intact.
func (r *Remote[P]) spoilt() error {
	r.link.engine.Lock()
	defer r.link.engine.Unlock()
	return cmp.Or(r.refusal(), errs.ErrNoRegion)
}

// Do does w, and waits until it has taken effect.
func (r *Remote[P]) Do(ctx context.Context, w *Work) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := r.check(w); err != nil {
		return err
	}
	if !r.clear() {
		return r.await(ctx, w, 0)
	}
	size := w.size()
	for at := 0; ; {
		n := min(size-at, w.step())
		w.apply(r.mapping.bytes, at, n)
		sys.Barrier()
		if !r.intact() {
			return r.spoilt()
		}
		if at += n; at == size {
			break
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	if w.HasNotice {
		return r.await(ctx, w, size)
	}
	return nil
}

// Scalar does an atomic that fetches and modifies one value, with an op that exists for every type. The compiler
// makes a copy for each T, in which little is left but the checks and the instruction.
func Scalar[T amo.Number, P any](ctx context.Context, r *Remote[P], off int64, op amo.Op, v, c T) (old T, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if size := uint64(sys.SizeOf[T]()); uint64(off) >= r.scalars&^(size-1) || uint64(off)&(size-1) != 0 ||
		!r.usable.Load() || r.mapping.closed.Load() != 0 || r.link.behind.Load() {
		bits, err := r.awaitScalar(ctx, off, amo.TypeOf[T](), op, sys.ToBits(v), sys.ToBits(c))
		return sys.FromBits[T](bits), err
	}
	if mem := r.mapping.bytes[off:]; op == amo.Sum && amo.HasAdd[T]() {
		old = amo.Add(mem, v)
	} else {
		old = sys.FromBits[T](amo.Apply(mem, amo.TypeOf[T](), op, sys.ToBits(v), sys.ToBits(c)))
	}
	if !r.usable.Load() { // and so r has been alive
		return 0, r.spoilt()
	}
	return old, nil
}

// applyNow does a short posted operation, with the lock. If it reports false, the general way does it or fails it.
func (r *Remote[P]) applyNow(w *Work) bool {
	if w.HasNotice || w.size() > w.step() || !r.clear() {
		return false
	}
	w.apply(r.mapping.bytes, 0, w.size())
	sys.Barrier()
	return true
}

// applyPart does the next part of an operation that had to wait, or is too long for applyNow.
func (o *op[P]) applyPart() bool {
	r, l := o.remote, o.remote.link
	n := min(o.size()-o.done, o.step())
	if !l.spend(n * max(1, cachedStep/o.step())) {
		return false
	}
	if r.mapping.closed.Load() != 0 {
		o.finish(errs.ErrNoRegion)
		return true
	}
	o.apply(r.mapping.bytes, o.done, n)
	sys.Barrier()
	o.advance(n)
	return true
}
