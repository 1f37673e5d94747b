package perf

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
)

// The tests of a job. Their size is that of the vector, or of one rank's block if there are blocks. Roots take turns.
const (
	Barrier       Test = "barrier"
	Broadcast     Test = "broadcast"
	Reduce        Test = "reduce"
	AllReduce     Test = "allreduce"
	ReduceScatter Test = "reducescatter"
	Gather        Test = "gather"
	Scatter       Test = "scatter"
	AllGather     Test = "allgather"
	AllToAll      Test = "alltoall"
)

// Collectives lists them.
var Collectives = []Test{Barrier, Broadcast, Reduce, AllReduce, ReduceScatter, Gather, Scatter, AllGather, AllToAll}

// Collective reports whether t is a test of a job.
func (t Test) Collective() bool { return slices.Contains(Collectives, t) }

// A collectiveRun is one rank's part of a trial, on float32 values in ordinary slices.
type collectiveRun struct {
	Trial
	group    *collective.Group
	count    int // of values in a vector or block
	dst, src []float32
}

// blocks returns how many the dst and src of a test have.
func (t Test) blocks(ranks int) (dst, src int) {
	switch t {
	case ReduceScatter, Scatter:
		return 1, ranks
	case Gather, AllGather:
		return ranks, 1
	case AllToAll:
		return ranks, ranks
	}
	return 1, 1
}

// fits reports whether the vectors of a trial stay within MaxSize.
func (t Trial) fits(ranks int) bool {
	dst, src := t.Test.blocks(ranks)
	return t.Size <= MaxSize/Size(max(dst, src))
}

// MeasureCollective runs a trial at this rank. All ranks get the same result: that of the slowest.
func MeasureCollective(ctx context.Context, g *collective.Group, t Trial, duration time.Duration) (Result, error) {
	if t.Size%4 != 0 || !t.fits(g.Size()) {
		return Result{}, fmt.Errorf("the size must be a multiple of 4 bytes, and the blocks of all %d ranks within %v", g.Size(), MaxSize)
	}
	r := &collectiveRun{Trial: t, group: g, count: int(t.Size / 4)}
	dst, src := t.Test.blocks(g.Size())
	r.dst, r.src = make([]float32, dst*r.count), make([]float32, src*r.count)
	r.fill(0)
	copy(r.dst, r.src)
	if _, err := r.round(ctx, 2); err != nil { // it connects, and touches the pages
		return Result{}, err
	}
	calls, err := warmUp(duration, func(calls int) (time.Duration, error) { return r.round(ctx, calls) })
	if err != nil {
		return Result{}, err
	}
	before := mallocs()
	elapsed, err := r.round(ctx, calls)
	result := newResult(calls, t.Size, elapsed)
	result.Allocations = float64(mallocs()-before) / float64(calls)
	return result, err
}

// round returns how long the slowest rank takes for so many calls.
func (r *collectiveRun) round(ctx context.Context, calls int) (time.Duration, error) {
	if err := r.group.Barrier(ctx); err != nil {
		return 0, err
	}
	start := time.Now()
	for i, root := 0, 0; i < calls; i++ {
		if err := r.checkedCall(ctx, i, root); err != nil {
			return 0, err
		}
		if root++; root == r.group.Size() {
			root = 0
		}
	}
	elapsed := []time.Duration{max(time.Since(start), 1)}
	err := collective.AllReduce(ctx, r.group, weft.OpMax, elapsed, elapsed)
	return elapsed[0], err
}

func (r *collectiveRun) call(ctx context.Context, root int) error {
	switch r.Test {
	case Broadcast:
		return collective.Broadcast(ctx, r.group, root, r.dst)
	case Reduce:
		return collective.Reduce(ctx, r.group, root, weft.OpSum, r.dst, r.src)
	case AllReduce:
		return collective.AllReduce(ctx, r.group, weft.OpSum, r.dst, r.src)
	case ReduceScatter:
		return collective.ReduceScatter(ctx, r.group, weft.OpSum, r.dst, r.src)
	case Gather:
		return collective.Gather(ctx, r.group, root, r.dst, r.src)
	case Scatter:
		return collective.Scatter(ctx, r.group, root, r.dst, r.src)
	case AllGather:
		return collective.AllGather(ctx, r.group, r.dst, r.src)
	case AllToAll:
		return collective.AllToAll(ctx, r.group, r.dst, r.src)
	}
	return r.group.Barrier(ctx)
}

func (r *collectiveRun) checkedCall(ctx context.Context, call, root int) error {
	if !r.Check {
		return r.call(ctx, root)
	}
	r.fill(call)
	copy(r.dst, r.src)
	if err := r.call(ctx, root); err != nil || r.group.Rank() != root && (r.Test == Reduce || r.Test == Gather) {
		return err
	}
	for i, got := range r.dst {
		if want := r.expected(call, root, i); got != want {
			return fmt.Errorf("value %d of call %d is %v at rank %d, and should be %v", i, call, got, r.group.Rank(), want)
		}
	}
	return nil
}

// valueOf is a whole number so small that sums over the largest job are exact.
func valueOf(call, rank, i int) float32 { return float32((call + 7*rank + i) % 251) }

func (r *collectiveRun) fill(call int) {
	for i := range r.src {
		r.src[i] = valueOf(call, r.group.Rank(), i)
	}
}

func (r *collectiveRun) expected(call, root, i int) (sum float32) {
	own := r.group.Rank() * r.count
	switch r.Test {
	case Broadcast:
		return valueOf(call, root, i)
	case Scatter:
		return valueOf(call, root, own+i)
	case Gather, AllGather:
		return valueOf(call, i/r.count, i%r.count)
	case AllToAll:
		return valueOf(call, i/r.count, own+i%r.count)
	case ReduceScatter:
		i += own
	}
	for rank := range r.group.Size() {
		sum += valueOf(call, rank, i)
	}
	return sum
}
