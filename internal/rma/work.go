package rma

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/caps"
	"github.com/weft/weft/internal/errs"
	"github.com/weft/weft/internal/rma/amo"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// Work is what an operation is to do. A Put has its bytes in Operand, and a Get its buffer in Old.
type Work struct {
	Kind wire.Kind // Get, Put or Atomic
	Off  int64
	amo.Arrays
	Type amo.Type
	Op   amo.Op

	HasNotice bool
	Notice    uint64
}

func (w *Work) size() int { return max(len(w.Operand), len(w.Old)) }

func (w *Work) needs() caps.Mask {
	switch w.Kind {
	case wire.Get:
		return caps.Get
	case wire.Put:
		return caps.Put
	}
	return AtomicNeeds(w.Op, len(w.Old) > 0)
}

// AtomicNeeds returns what a peer must allow for an atomic.
func AtomicNeeds(op amo.Op, fetch bool) (m caps.Mask) {
	if fetch || op.AlwaysFetches() {
		m = caps.Fetch
	}
	if op.Modifies() {
		m |= caps.Update
	}
	return m
}

// check returns why w is wrong for r, as far as that is known here. It needs no lock.
func (r *Remote[P]) check(w *Work) error {
	if err := r.Unattached(); err != nil {
		return err
	}
	if w.Kind == wire.Atomic {
		if err := w.checkAtomic(); err != nil {
			return err
		}
	}
	if missing := w.needs() &^ r.allowed; missing != 0 {
		return r.denial(missing)
	}
	if !within(uint64(w.Off), uint64(w.size()), uint64(r.size)) {
		return errBeyond(w.Off, int64(w.size()), r.size)
	}
	return nil
}

func (r *Remote[P]) denial(missing caps.Mask) error {
	if err := r.link.caps.Outbound(missing); err != nil {
		return err
	}
	if missing&Read.allows() != 0 {
		return errNoRead
	}
	return errNoWrite
}

func (w *Work) checkAtomic() error {
	op, n := w.Op, w.size()
	switch {
	case !op.Exists(w.Type):
		return fmt.Errorf("%w: there is no atomic %v on %v", errors.ErrUnsupported, op, w.Type)
	case !fits(w.Operand, n, op.Modifies()):
		return w.errArray("operand", w.Operand, op.Modifies())
	case !fits(w.Compare, n, op.Compares()):
		return w.errArray("compare", w.Compare, op.Compares())
	case !fits(w.Old, n, len(w.Old) > 0 || op.AlwaysFetches()):
		return w.errArray("old", w.Old, true)
	case w.Off&int64(w.Type.Size()-1) != 0:
		return fmt.Errorf("%w: an atomic on %v is misaligned at offset %d", errs.ErrOutOfRange, w.Type, w.Off)
	}
	return nil
}

func fits(array []byte, n int, wanted bool) bool {
	return wanted && len(array) == n || !wanted && len(array) == 0
}

func (w *Work) errArray(name string, array []byte, wanted bool) error {
	size, want := w.Type.Size(), 0
	if wanted {
		want = w.size()
	}
	return fmt.Errorf("%w: for this %v, %s needs %d values and has %d", errs.ErrOutOfRange, w.Op, name, want/size, len(array)/size)
}

// apply does n bytes of w, from at, to a mapped region. The error is for the caller's memory.
func (w *Work) apply(region []byte, at, n int) (err error) {
	mem := region[int(w.Off)+at:][:n]
	switch { // The first two cases save a call to applyTo, which is a tenth of the cost of a small Put or Get.
	case w.Kind == wire.Put && sys.OnHeap(w.Operand):
		copy(mem, w.Operand[at:])
	case w.Kind == wire.Get && sys.OnHeap(w.Old):
		copy(w.Old[at:], mem)
	case sys.OnHeap(w.Operand) && sys.OnHeap(w.Old) && sys.OnHeap(w.Compare):
		w.applyTo(mem, at)
	default:
		err = w.applyGuarded(mem, at)
	}
	sys.Barrier()
	return err
}

func (w *Work) applyGuarded(mem []byte, at int) error {
	if err := w.checkOpen(); err != nil {
		return err
	}
	return cmp.Or(sys.Guard(func() { w.applyTo(mem, at) }), w.checkOpen())
}

func (w *Work) checkOpen() error {
	return cmp.Or(sys.CheckOpen(w.Operand), sys.CheckOpen(w.Old), sys.CheckOpen(w.Compare))
}

func (w *Work) applyTo(mem []byte, at int) {
	switch w.Kind {
	case wire.Get:
		copy(w.Old[at:], mem)
	case wire.Put:
		copy(mem, w.Operand[at:])
	default:
		amo.ApplyAll(mem, w.Type, w.Op, w.Part(at, len(mem)))
	}
}

const (
	// cachedStep is how much is copied at a time. Processors take a copy of 1 MiB around their caches, which costs a
	// third of the speed if the whole would have fitted, and doubles it if not.
	cachedStep, uncachedStep = 256 << 10, 2 << 20
	largestCached            = 8 << 20
	// atomicCost is how many bytes could be copied in the time that an atomic takes for one.
	atomicCost = 32
)

// step returns how many of w's bytes are applied between two checks for anything else.
func (w *Work) step() int {
	switch {
	case w.Kind == wire.Atomic:
		return cachedStep / atomicCost
	case w.size() > largestCached:
		return uncachedStep
	}
	return cachedStep
}
