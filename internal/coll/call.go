package coll

import (
	"errors"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/reduce"
)

// A Kind is one of the collectives. The values go on the wire.
type Kind uint8

// The kinds. Split is an AllGather under its own name.
const (
	Barrier Kind = iota + 1
	Broadcast
	Reduce
	AllReduce
	ReduceScatter
	Gather
	Scatter
	AllGather
	AllGatherV
	AllToAll
	AllToAllV
	Split
)

var kindNames = [...]string{
	Barrier: "Barrier", Broadcast: "Broadcast", Reduce: "Reduce", AllReduce: "AllReduce", ReduceScatter: "ReduceScatter",
	Gather: "Gather", Scatter: "Scatter", AllGather: "AllGather", AllGatherV: "AllGatherV", AllToAll: "AllToAll",
	AllToAllV: "AllToAllV", Split: "Split",
}

func (k Kind) String() string {
	if k == 0 || int(k) >= len(kindNames) {
		return fmt.Sprintf("collective %d", uint8(k))
	}
	return kindNames[k]
}

func (k Kind) hasRoot() bool { return k == Broadcast || k == Reduce || k == Gather || k == Scatter }
func (k Kind) reduces() bool { return k == Reduce || k == AllReduce || k == ReduceScatter }

// A Call is one rank's arguments. Those that its kind does not have are zero. The buffer of a Broadcast is Dst.
type Call struct {
	Kind     Kind
	Type     reduce.Type
	Op       reduce.Op
	Root     int
	Dst, Src []byte

	DstCounts, SrcCounts []int // in values

	// Invalid is what the caller has found wrong, if anything. It checks that Op is defined for Type.
	Invalid error
}

// A refusal is the error of a rank whose own call cannot run.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// check returns what is wrong with a call, as far as one rank can tell.
func (c *Comm) check(call *Call) error {
	var err error
	switch {
	case call.Invalid != nil:
		return refusal{call.Invalid}
	case call.Root < 0 || call.Root >= c.Size():
		err = fmt.Errorf("the root is %d, and the ranks are 0 to %d", call.Root, c.Size()-1)
	default:
		err = call.checkLengths(c.rank, c.Size())
	}
	if err != nil {
		return refusal{fmt.Errorf("%w: %w", weft.ErrOutOfRange, err)}
	}
	return nil
}

func (call *Call) combiner() reduce.Func { return reduce.For(call.Op, call.Type) }

func (call *Call) checkLengths(rank, size int) error {
	dst, src := len(call.Dst), len(call.Src)
	if call.Kind.hasRoot() && rank != call.Root {
		return nil
	}
	switch call.Kind {
	case Reduce, AllReduce:
		return call.needs("dst", dst, 1, src)
	case Gather, AllGather:
		return call.needs("dst", dst, size, src)
	case Scatter, ReduceScatter:
		return call.needs("src", src, size, dst)
	case AllToAll:
		if values := src / call.Type.Size(); values%size != 0 {
			return fmt.Errorf("src has %d values, which is no multiple of the %d ranks", values, size)
		}
		return call.needs("dst", dst, 1, src)
	case AllGatherV:
		if err := call.checkCounts("dst", dst, call.DstCounts, size); err != nil {
			return err
		}
		return call.needs("src", src, call.DstCounts[rank], call.Type.Size())
	case AllToAllV:
		return errors.Join(call.checkCounts("dst", dst, call.DstCounts, size), call.checkCounts("src", src, call.SrcCounts, size))
	}
	return nil
}

// needs checks that a buffer's length is so many times another.
func (call *Call) needs(name string, length, times, other int) error {
	if want := int64(times) * int64(other); int64(length) != want {
		return fmt.Errorf("%s has %d values, and must have %d", name, length/call.Type.Size(), want/int64(call.Type.Size()))
	}
	return nil
}

func (call *Call) checkCounts(name string, length int, counts []int, size int) error {
	if len(counts) != size {
		return fmt.Errorf("there are %d counts for %s, and %d ranks", len(counts), name, size)
	}
	values, sum := length/call.Type.Size(), int64(0)
	for rank, count := range counts {
		if count < 0 || count > values {
			return fmt.Errorf("the count for rank %d is %d, and %s has %d values", rank, count, name, values)
		}
		sum += int64(count)
	}
	if sum != int64(values) {
		return fmt.Errorf("%s has %d values, and its counts add up to %d", name, values, sum)
	}
	return nil
}
