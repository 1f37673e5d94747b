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
func Recoverable(err error) bool { return errors.Is(err, ErrMismatch) || errors.As(err, new(refusal)) }

// A fault is why a rank's call cannot run.
type fault uint8

const (
	invalidArguments fault = iota + 1
	wrongCount             // it expects Length values from the rank that stands for the root, which sends Counts
)

// callWord returns the first word of a signature.
func callWord(k Kind, t reduce.Type, op reduce.Op, f fault, root int) uint64 {
	return uint64(k) | uint64(t)<<8 | uint64(op)<<16 | uint64(f)<<24 | uint64(root)<<32
}

// signature has the length in bytes of a rank's vector or block, and a hash of the counts.
func (call *Call) signature(size int) node.Signature {
	s := node.Signature{Call: callWord(call.Kind, call.Type, call.Op, 0, call.Root)}
	switch call.Kind {
	case Broadcast, Scatter, ReduceScatter:
		s.Length = uint64(len(call.Dst))
	case AllGatherV:
		s.Length, s.Counts = uint64(len(call.Dst)), hashOf(call.DstCounts)
	case AllToAll:
		s.Length = uint64(len(call.Src) / size)
	case AllToAllV:
	default:
		s.Length = uint64(len(call.Src))
	}
	return s
}

// hashOf is the same in every process. Each step is a bijection, so counts that differ in one place never collide.
func hashOf(counts []int) (h uint64) {
	for _, count := range counts {
		h = (h + uint64(count) + 1) * 0x9e3779b97f4a7c15
		h ^= h >> 32
	}
	return h
}

// describe puts a signature into words.
func describe(s node.Signature) string {
	kind, t, op, root := Kind(s.Call), reduce.Type(s.Call>>8), reduce.Op(s.Call>>16), s.Call>>32
	switch f := fault(s.Call >> 24); {
	case f == wrongCount:
		return fmt.Sprintf("%v for %d values from rank %d, which sends it %d", kind, s.Length, root, s.Counts)
	case f != 0:
		return fmt.Sprintf("%v with invalid arguments", kind)
	case kind == Barrier, kind == Split:
		return kind.String()
	case kind == AllToAllV:
		return fmt.Sprintf("%v of %v values", kind, t)
	}
	text := fmt.Sprintf("%v of %d %v values", kind, s.Length/uint64(max(t.Size(), 1)), t)
	if kind.reduces() {
		text += fmt.Sprintf(" by %v", op)
	}
	if kind.hasRoot() {
		text += fmt.Sprintf(" with root %d", root)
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
	first, other := describe(v.first), describe(v.other)
	if first == other {
		other = "it with other counts"
	}
	return fmt.Errorf("%w: rank %d called %s, and rank %d called %s", ErrMismatch, v.firstRank, first, v.otherRank, other)
}

func (c *Comm) verdictOf(m *node.Mismatch) verdict {
	return verdict{m.First, m.Other, uint64(c.hostRanks()[0]), uint64(c.hostRanks()[m.Rank])}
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
		return &Interruption{c.hostRanks()[i.Awaited]}
	}
	return err
}
