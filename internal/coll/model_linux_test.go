package coll_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/colltest"
	"github.com/weft/weft/internal/reduce"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// With these, a few kilobytes pass every threshold.
var low = coll.Thresholds{Short: 192, Tree: 512, ShortBlock: 24, Segment: 128, Share: 1024}

const lowCapacity = 512

var layouts = map[string]func(rank int) int{
	"one host":    func(int) int { return 0 },
	"a host each": func(rank int) int { return rank },
	"uneven":      func(rank int) int { return int(math.Sqrt(float64(rank))) },
	"in turn":     func(rank int) int { return rank % 3 },
	"last alone":  func(rank int) int { return rank / 4 },
}

func inEveryLayout(t *testing.T, sizes []int, test func(t *testing.T, hosts []int)) {
	for name, host := range layouts {
		for _, size := range sizes {
			t.Run(fmt.Sprint(name, "/", size), func(t *testing.T) { test(t, spread(size, host)) })
		}
	}
}

func TestResultsAgreeWithTheModel(t *testing.T) {
	sizes := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 13, 32}
	if Repeated() {
		sizes = []int{2, 7}
	}
	inEveryLayout(t, sizes, func(t *testing.T, hosts []int) {
		cases := colltest.Cases(len(hosts), []int{0, 1, 6, 7, 8, 9, 48, 49, 128, 129, 700, 5003}, 6400)
		newSimulation(hosts, low, lowCapacity).run(t, func(ctx context.Context, r *simulatedRank) error {
			for _, c := range cases {
				if err := c.Check(r.rank, len(hosts), r.do(ctx)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func TestFloatingPointSumsHaveTheSameBitsAtAllRanksAndInEveryRun(t *testing.T) {
	inEveryLayout(t, []int{2, 3, 7, 9}, func(t *testing.T, hosts []int) {
		for _, count := range []int{1, 40, 3000} {
			var results [][]byte
			for range 2 {
				sums := make([][]byte, len(hosts))
				newSimulation(hosts, low, lowCapacity).run(t, func(ctx context.Context, r *simulatedRank) error {
					sums[r.rank] = sys.AsBytes(roughValues(r.rank, count))
					return r.Do(ctx, &coll.Call{Kind: coll.AllReduce, Type: reduce.Float32, Op: reduce.Sum, Dst: sums[r.rank], Src: sums[r.rank]})
				})
				results = append(results, sums...)
			}
			Equal(t, "different results", len(slices.CompactFunc(results, bytes.Equal)), 1)
		}
	})
}

// roughValues returns numbers whose sum depends on the order, and NaNs that differ in their bits.
func roughValues(rank, count int) []float32 {
	r, values := rand.New(rand.NewPCG(1, uint64(rank))), make([]float32, count)
	for i := range values {
		if values[i] = float32(math.Ldexp(r.NormFloat64(), r.IntN(20))); i%7 == 6 {
			values[i] = math.Float32frombits(0x7fc00001 + uint32(rank))
		}
	}
	return values
}

func TestRanksThatDisagreeAllGetAnErrorAndCanGoOn(t *testing.T) {
	calls := func(size int) (calls []coll.Call) {
		for _, n := range []int{0, 8, 2000} {
			vector, blocks := func() []byte { return Pattern(1, n) }, func() []byte { return Pattern(2, n*size) }
			calls = append(calls,
				coll.Call{Kind: coll.AllReduce, Type: reduce.Int32, Op: reduce.Sum, Dst: vector(), Src: vector()},
				coll.Call{Kind: coll.AllReduce, Type: reduce.Int32, Op: reduce.Max, Dst: vector(), Src: vector()},
				coll.Call{Kind: coll.AllReduce, Type: reduce.Float32, Op: reduce.Sum, Dst: vector(), Src: vector()},
				coll.Call{Kind: coll.Broadcast, Type: reduce.Int32, Dst: vector()},
				coll.Call{Kind: coll.Broadcast, Type: reduce.Int32, Root: 1, Dst: vector()},
				coll.Call{Kind: coll.Gather, Type: reduce.Int32, Dst: blocks(), Src: vector()},
				coll.Call{Kind: coll.AllToAll, Type: reduce.Int32, Dst: blocks(), Src: blocks()},
			)
		}
		return append(calls, coll.Call{Kind: coll.Barrier})
	}
	inEveryLayout(t, []int{2, 5, 7}, func(t *testing.T, hosts []int) {
		size := len(hosts)
		newSimulation(hosts, low, lowCapacity).run(t, func(ctx context.Context, r *simulatedRank) error {
			calls := calls(size)
			for i := range len(calls) * len(calls) {
				odd, usual, call := i%size, calls[i/len(calls)], calls[i%len(calls)]
				if i/len(calls) == i%len(calls) {
					continue
				}
				if r.rank != odd {
					call = usual
				}
				before := slices.Clone(call.Dst)
				err := r.Do(ctx, &call)
				if !errors.Is(err, coll.ErrMismatch) || !strings.Contains(err.Error(), fmt.Sprint("rank ", odd, " called")) || !bytes.Equal(call.Dst, before) {
					return fmt.Errorf("pair %d, in which rank %d differs, gives rank %d: %w", i, odd, r.rank, err)
				}
			}
			return colltest.Case{Kind: coll.AllReduce, Count: 1000}.Check(r.rank, size, r.do(ctx))
		})
	})
}

func TestCountsThatDisagreeAreAnErrorAtAllRanks(t *testing.T) {
	inEveryLayout(t, []int{3, 6}, func(t *testing.T, hosts []int) {
		size := len(hosts)
		newSimulation(hosts, low, lowCapacity).run(t, func(ctx context.Context, r *simulatedRank) error {
			even, counts := slices.Repeat([]int{2}, size), slices.Repeat([]int{2}, size)
			if r.rank == 2 {
				counts[0], counts[1] = 1, 3
			}
			err := r.Do(ctx, &coll.Call{Kind: coll.AllToAllV, Type: reduce.Uint8, Dst: make([]byte, 2*size), DstCounts: counts, Src: make([]byte, 2*size), SrcCounts: even})
			if !errors.Is(err, coll.ErrMismatch) || !strings.Contains(err.Error(), "rank 2 called AllToAllV for 1 values from rank 0, which sends it 2") {
				return fmt.Errorf("AllToAllV at rank %d: %w", r.rank, err)
			}
			err = r.Do(ctx, &coll.Call{Kind: coll.AllGatherV, Type: reduce.Uint8, Dst: make([]byte, 2*size), DstCounts: counts, Src: make([]byte, 2)})
			if !errors.Is(err, coll.ErrMismatch) || !strings.Contains(err.Error(), "called it with other counts") {
				return fmt.Errorf("AllGatherV at rank %d: %w", r.rank, err)
			}
			return nil
		})
	})
}

func TestVectorsShorterThanAWordAreComplete(t *testing.T) {
	inEveryLayout(t, []int{1, 2, 3}, func(t *testing.T, hosts []int) {
		size := len(hosts)
		newSimulation(hosts, low, lowCapacity).run(t, func(ctx context.Context, r *simulatedRank) error {
			for n := 1; n < 4; n++ {
				for kind, blocks := range slices.All([][2]int{
					coll.AllReduce: {1, 1}, coll.ReduceScatter: {1, size}, coll.Scatter: {1, size}, coll.AllGather: {size, 1}, coll.AllToAll: {size, size},
				}) {
					if blocks[0] == 0 {
						continue
					}
					call := &coll.Call{Kind: coll.Kind(kind), Type: reduce.Uint8, Op: reduce.Max, Dst: make([]byte, n*blocks[0]), Src: bytes.Repeat([]byte{7}, n*blocks[1])}
					if err := r.Do(ctx, call); err != nil || bytes.Count(call.Dst, []byte{7}) != len(call.Dst) {
						return errors.Join(err, fmt.Errorf("%v of %d bytes gives %v", call.Kind, n, call.Dst))
					}
				}
			}
			return nil
		})
	})
}
