package rma

import (
	"cmp"
	"context"
	"errors"
	"runtime"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/notify"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// The mapped path has no guard against Close, which would cost more than an atomic does. A closed mapping turns
// to zeros instead of faulting, and keeps its addresses for as long as an operation has a pointer to it. Each
// operation checks afterwards whether it may have been closed.

// intact reports whether m, which was r's usable mapping or nil, is closed by nobody.
func (r *Remote[P]) intact(m *mapping) bool {
	intact := m != nil && m.closed.Load() == 0 && r.usable.Load() != nil
	runtime.KeepAlive(m)
	return intact
}

// clear reports whether an operation can use m at once, as no earlier one has to go first.
func (r *Remote[P]) clear(m *mapping) bool { return r.intact(m) && !r.link.behind.Load() }

// closedErr returns why r is no longer intact.
func (r *Remote[P]) closedErr() error {
	r.link.conn.Lock()
	defer r.link.conn.Unlock()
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
	m := r.usable.Load()
	if !r.clear(m) {
		return r.await(ctx, w, 0)
	} else if m.contents != nil {
		return r.doOnFile(ctx, w, m)
	}
	size := w.size()
	for at := 0; ; {
		n := min(size-at, w.step())
		if err := w.apply(m.bytes, at, n); !r.intact(m) {
			return r.closedErr()
		} else if err != nil {
			return err
		}
		at += n
		if at == size {
			break
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	switch {
	case w.HasNotice:
		return r.await(ctx, w, size)
	case w.Kind == wire.Get:
		r.link.unlocked.Add(gets, uint64(size))
	case w.Kind == wire.Put:
		r.link.unlocked.Add(puts, uint64(size))
	}
	return nil
}

// Get is Do for a Get, with a fast path for a short copy between the heap and a mapping.
func (r *Remote[P]) Get(ctx context.Context, off int64, buf []byte) error {
	m := r.usable.Load()
	if !r.copiesAtOnce(m, caps.Get, off, buf) || ctx.Err() != nil {
		return r.Do(ctx, &Work{Kind: wire.Get, Off: off, Arrays: amo.Arrays{Old: buf}})
	}
	copy(buf, m.bytes[off:])
	return r.copied(m, gets, len(buf))
}

// Put is Get in the other direction.
func (r *Remote[P]) Put(ctx context.Context, off int64, buf []byte) error {
	m := r.usable.Load()
	if !r.copiesAtOnce(m, caps.Put, off, buf) || ctx.Err() != nil {
		return r.Do(ctx, &Work{Kind: wire.Put, Off: off, Arrays: amo.Arrays{Operand: buf}})
	}
	copy(m.bytes[off:], buf)
	return r.copied(m, puts, len(buf))
}

func (r *Remote[P]) copiesAtOnce(m *mapping, needs caps.Mask, off int64, buf []byte) bool {
	return r.clear(m) && r.allowed&needs != 0 && len(buf) <= cachedStep && sys.OnHeap(buf) &&
		within(uint64(off), uint64(len(buf)), uint64(len(m.bytes)))
}

// copied ends a Get or Put of n bytes on the fast path.
func (r *Remote[P]) copied(m *mapping, which, n int) error {
	sys.Barrier()
	if !r.intact(m) {
		return r.closedErr()
	}
	r.link.unlocked.Add(which, uint64(n))
	return nil
}

// Scalar does an atomic that fetches and modifies one value, with an op that exists for every type. The compiler
// makes a copy for each T, in which little is left but the checks and the instruction.
func Scalar[T amo.Number, P any](ctx context.Context, r *Remote[P], off int64, op amo.Op, v, c T) (old T, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	m := r.usable.Load()
	if size := uint64(sys.SizeOf[T]()); m == nil || uint64(off) >= r.scalars&^(size-1) || uint64(off)&(size-1) != 0 ||
		m.closed.Load() != 0 || r.link.behind.Load() {
		bits, err := r.awaitScalar(ctx, off, amo.TypeOf[T](), op, sys.ToBits(v), sys.ToBits(c))
		return sys.FromBits[T](bits), err
	}
	if mem := m.bytes[off:]; op == amo.Sum && amo.HasAdd[T]() {
		old = amo.Add(mem, v)
	} else {
		old = sys.FromBits[T](amo.Apply(mem, amo.TypeOf[T](), op, sys.ToBits(v), sys.ToBits(c)))
	}
	if r.usable.Load() != m { // which also keeps m alive until here
		return 0, r.closedErr()
	}
	return old, nil
}

// appliesAtOnce reports whether a posted operation is done in its call, with the lock.
func (r *Remote[P]) appliesAtOnce(w *Work) bool {
	return !w.HasNotice && w.size() <= w.step() && r.clear(r.usable.Load()) && r.mapping.contents == nil
}

// maxLockedCopy is the most that is copied while a target is locked.
const maxLockedCopy = 256

// applyAtOnce does such an operation, for which t is locked and has room.
func (r *Remote[P]) applyAtOnce(w *Work, t *notify.Target[P]) error {
	size := w.size()
	if size > maxLockedCopy {
		t.Unlock()
	}
	err := w.apply(r.mapping.bytes, 0, size)
	if size > maxLockedCopy {
		t.Relock()
	}
	if err != nil {
		t.Release()
		return err
	}
	r.link.countInitiated(w)
	t.Complete(&r.link.conn.Mutex, notify.Message[P]{From: r.link.peer, Len: size}, nil)
	return nil
}

// applyPart does the next part of an operation that had to wait, or is too long to be applied at once.
func (o *op[P]) applyPart() (ok bool, err error) {
	m, l := o.remote.mapping, o.remote.link
	n := min(o.size()-o.done, o.step())
	switch {
	case o.reader.waiting() || !l.spend(n*max(1, cachedStep/o.step())):
		return false, nil
	case m.closed.Load() != 0:
		return false, errs.ErrNoRegion
	}
	if m.contents != nil {
		err = o.readPart(m, n)
	} else {
		err = o.apply(m.bytes, o.done, n)
	}
	if errors.Is(err, sys.ErrUncached) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	o.advance(n)
	return true, nil
}
