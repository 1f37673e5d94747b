package coll

import (
	"errors"
	"fmt"

	"github.com/weft/weft/internal/node"
	"github.com/weft/weft/internal/reduce"
)

// ErrMismatch marks the error of ranks whose calls differ.
var ErrMismatch = errors.New("the ranks disagree")

// Recoverable reports whether a Comm can go on after an error.
func Recoverable(err error) bool { return errors.Is(err, ErrMismatch) || errors.Is(err, ErrInvalid) }

// A description is the part of a call that all ranks must have in common.
type description struct {
	kind   Kind
	typ    reduce.Type
	op     reduce.Op
	fault  fault
	root   int
	length uint64 // in bytes, of a rank's vector or block
	counts uint64 // a hash
}

// A fault is why a rank's call cannot run.
type fault uint8

const (
	invalidArguments fault = iota + 1
	wrongCount             // it expects length values from the rank in root, which sends counts
)

func (call *Call) describe(size int) description {
	d := description{kind: call.Kind, typ: call.Type, op: call.Op, root: call.Root}
	switch call.Kind {
	case Broadcast, Scatter, ReduceScatter:
		d.length = uint64(len(call.Dst))
	case AllGatherV:
		d.length, d.counts = uint64(len(call.Dst)), hashOf(call.DstCounts)
	case AllToAll:
		d.length = uint64(len(call.Src) / size)
	case AllToAllV:
	default:
		d.length = uint64(len(call.Src))
	}
	return d
}

// hashOf is the same in every process. Each step is a bijection, so counts that differ in one place never collide.
func hashOf(counts []int) (h uint64) {
	for _, count := range counts {
		h = (h + uint64(count) + 1) * 0x9e3779b97f4a7c15
		h ^= h >> 32
	}
	return h
}

func (d description) signature() node.Signature {
	return node.Signature{uint64(d.kind) | uint64(d.typ)<<8 | uint64(d.op)<<16 | uint64(d.fault)<<24 | uint64(d.root)<<32, d.length, d.counts}
}

func descriptionOf(s node.Signature) description {
	return description{Kind(s[0]), reduce.Type(s[0] >> 8), reduce.Op(s[0] >> 16), fault(s[0] >> 24), int(s[0] >> 32), s[1], s[2]}
}

func (d description) String() string {
	switch {
	case d.fault == wrongCount:
		return fmt.Sprintf("%v for %d values from rank %d, which sends it %d", d.kind, d.length, d.root, d.counts)
	case d.fault != 0:
		return fmt.Sprintf("%v with invalid arguments", d.kind)
	case d.kind == Barrier, d.kind == Split:
		return d.kind.String()
	case d.kind == AllToAllV:
		return fmt.Sprintf("%v of %v values", d.kind, d.typ)
	}
	text := fmt.Sprintf("%v of %d %v values", d.kind, d.length/uint64(max(d.typ.Size(), 1)), d.typ)
	if d.kind.reduces() {
		text += fmt.Sprintf(" by %v", d.op)
	}
	if d.kind.hasRoot() {
		text += fmt.Sprintf(" with root %d", d.root)
	}
	return text
}

// A verdict is what is known of the calls of some ranks. Those of the two that it names differ, unless all are the same.
type verdict struct {
	first, other         node.Signature
	firstRank, otherRank uint64
}

func (v *verdict) agreed() bool { return v.first == v.other }

// merge returns the verdict on the ranks of both.
func merge(a, b *verdict) verdict {
	switch {
	case !a.agreed():
		return *a
	case !b.agreed():
		return *b
	}
	return verdict{a.first, b.first, a.firstRank, b.firstRank}
}

func (v *verdict) err() error {
	if v.agreed() {
		return nil
	}
	first, other := descriptionOf(v.first).String(), descriptionOf(v.other).String()
	if first == other {
		other = "it with other counts"
	}
	return fmt.Errorf("%w: rank %d called %s, and rank %d called %s", ErrMismatch, v.firstRank, first, v.otherRank, other)
}

func (c *Comm) verdictOf(m *node.Mismatch) verdict {
	return verdict{m.First, m.Other, uint64(c.neighbours()[0]), uint64(c.neighbours()[m.Rank])}
}

// An Interruption is the error of a collective that its context or an abort has ended.
type Interruption struct {
	Awaited int // a rank for which this one was waiting, or this one
}

func (i *Interruption) Error() string {
	return fmt.Sprintf("interrupted while waiting for rank %d", i.Awaited)
}

// explain turns the errors of the host, which numbers its ranks by itself, into those of the group.
func (c *Comm) explain(err error) error {
	if err == nil {
		return nil
	}
	if m, ok := errors.AsType[*node.Mismatch](err); ok {
		v := c.verdictOf(m)
		return v.err()
	}
	if i, ok := errors.AsType[*node.Interruption](err); ok {
		return &Interruption{c.neighbours()[i.Awaited]}
	}
	return err
}
