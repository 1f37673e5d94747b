package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/colltest"
	"github.com/weft/weft/internal/node"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
)

// modelCases has lengths on both sides of each threshold, and ones that fill a host's slots and the window of segments several times.
func modelCases(size int) []colltest.Case {
	counts := []int{0, 1, 8, 9}
	for _, threshold := range []int{coll.Defaults.ShortBlock, coll.Defaults.Short / size, coll.Defaults.Short, coll.Defaults.Tree} {
		counts = append(counts, threshold/4, threshold/4+1)
	}
	if Repeated() {
		counts = []int{0, 9, coll.Defaults.ShortBlock/4 + 1, coll.Defaults.Tree/4 + 1}
	}
	cases := colltest.Cases(size, counts, 1<<15)
	for i, kind := range colltest.Kinds {
		c := colltest.Case{Kind: kind, Count: 3*node.Capacity/4 + 5, Root: i % size, Placement: colltest.Placement((i + size) % 2), Seed: uint64(i)}
		if size == 2 && !Repeated() {
			c.Count = (2*coll.Window+1)*coll.Defaults.Segment/4 + 5
		}
		if colltest.HasBlocks(kind) {
			c.Count /= size
		}
		cases = append(cases, c)
	}
	return cases
}

func TestResultsAgreeWithTheModel(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		for _, size := range []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 32} {
			if size == 32 && sys.Race {
				continue
			}
			t.Run(strconv.Itoa(size), func(t *testing.T) {
				all(t, newJob(t, transport, size), func(ctx context.Context, g *collective.Group) error { return check(ctx, g, modelCases(size)...) })
			})
		}
	})
}

func init() {
	// This one finds its job in the environment, and says how it reaches each other rank.
	roles["model"] = func([]string) {
		ctx := context.Background()
		g := Must(collective.Join(ctx, nil))
		Must(0, check(ctx, g, modelCases(g.Size())...))
		next := Must(g.Peer(ctx, (g.Rank()+1)%g.Size())).Info().Transport
		Must(0, g.Barrier(ctx))
		Must(0, g.Close())
		Say(next)
	}
}

func TestResultsAgreeWithTheModelBetweenHosts(t *testing.T) {
	placements := []string{"ab", "abb", "aaab", "abaab", "aabbbb", "baababb", "aaaaabbb", "abbabbabb", strings.Repeat("a", 13) + strings.Repeat("b", 19)}
	if Repeated() {
		placements = []string{"abaab"}
	}
	for _, placement := range placements {
		t.Run(placement, func(t *testing.T) {
			ranks := startOnHosts(t, placement, "model")
			for rank, p := range ranks {
				if placement[rank] == placement[(rank+1)%len(ranks)] {
					p.Expect(transports[0])
				} else {
					p.Expect("tcp")
				}
				p.Wait()
			}
		})
	}
}

// startOnHosts starts a rank on host a or b for each letter, as the pods of an Indexed Job.
func startOnHosts(t *testing.T, placement, role string, args ...string) (ranks []*Process) {
	a, b := TwoHosts(t)
	return startOn(t, map[byte]*Host{'a': a, 'b': b}, placement, role, args...)
}

func startOn(t *testing.T, hosts map[byte]*Host, placement, role string, args ...string) (ranks []*Process) {
	for rank := range placement {
		cmd := Command(t, role, args...)
		cmd.Env = append(cmd.Env, fmt.Sprint("JOB_COMPLETION_INDEX=", rank), fmt.Sprint("WEFT_SIZE=", len(placement)),
			"WEFT_ADDR="+hosts[placement[0]].IP+":7000", "WEFT_SECRET=of this job\n")
		ranks = append(ranks, Must(On(hosts[placement[rank]], func() (*Process, error) { return Run(t, cmd), nil })))
	}
	return ranks
}

// reduces checks an operation on three ranks, in a short vector and in one that is long enough for the vector instructions.
func reduces[T weft.Number](t *testing.T, groups []*collective.Group, op weft.Op, want T, values ...T) {
	t.Helper()
	all(t, groups, func(ctx context.Context, g *collective.Group) error {
		for _, count := range []int{1, 10000} {
			buf := slices.Repeat(values[g.Rank():][:1], count)
			if err := collective.AllReduce(ctx, g, op, buf, buf); err != nil {
				return err
			}
			if buf = slices.Compact(buf); len(buf) != 1 || buf[0] != want {
				return fmt.Errorf("%v of the %T values %v is %v, want %v", op, want, values, buf, want)
			}
		}
		return nil
	})
}

func reducesIntegers[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](t *testing.T, groups []*collective.Group) {
	t.Helper()
	a, b, c := T(118), ^T(1), T(7)
	for op, want := range map[weft.Op]T{
		weft.OpSum: a + b + c, weft.OpProduct: a * b * c, weft.OpMin: min(a, b, c), weft.OpMax: max(a, b, c),
		weft.OpAnd: a & b & c, weft.OpOr: a | b | c, weft.OpXor: a ^ b ^ c,
	} {
		reduces(t, groups, op, want, a, b, c)
	}
}

func reducesFloats[T ~float32 | ~float64](t *testing.T, groups []*collective.Group) {
	t.Helper()
	for op, want := range map[weft.Op]T{weft.OpSum: 3.5, weft.OpProduct: -12, weft.OpMin: -2, weft.OpMax: 4} {
		reduces(t, groups, op, want, 1.5, -2, 4)
	}
}

func TestEveryOperationOnEveryType(t *testing.T) {
	type celsius float64
	onEveryTransport(t, func(t *testing.T, transport string) {
		groups := newJob(t, transport, 3)
		for _, test := range []func(*testing.T, []*collective.Group){
			reducesIntegers[int8], reducesIntegers[int16], reducesIntegers[int32], reducesIntegers[int64],
			reducesIntegers[uint8], reducesIntegers[uint16], reducesIntegers[uint32], reducesIntegers[uint64],
			reducesFloats[float32], reducesFloats[float64], reducesFloats[celsius],
		} {
			test(t, groups)
		}
		reduces[complex64](t, groups, weft.OpSum, 3+2i, 1+1i, 2, 1i)
		reduces[complex64](t, groups, weft.OpProduct, -2+2i, 1+1i, 2, 1i)
		half, brain := collective.NewFloat16, collective.NewBFloat16
		reduces(t, groups, weft.OpSum, half(3.5), half(1.5), half(-2), half(4))
		reduces(t, groups, weft.OpSum, brain(3.5), brain(1.5), brain(-2), brain(4))
		Equal(t, "a Float16", half(0.1).Float32(), 0.0999755859375)
		Equal(t, "a BFloat16", brain(0.1).Float32(), 0.10009765625)
	})
}

func TestRanksOfOneHostAreSummedInOrder(t *testing.T) {
	if transports[0] != "shm" {
		t.Skip("there is no shared memory")
	}
	value := func(rank, i int) float32 { return float32(math.Sin(float64(i+rank)) * math.Pow(10, float64(rank))) }
	all(t, newJob(t, "shm", 5), func(ctx context.Context, g *collective.Group) error {
		for _, count := range []int{3, 100000} {
			got, want := make([]float32, count), make([]float32, count)
			for i := range count {
				got[i] = value(g.Rank(), i)
				for rank := range g.Size() {
					want[i] += value(rank, i)
				}
			}
			if err := collective.AllReduce(ctx, g, weft.OpSum, got, got); err != nil || !slices.Equal(got, want) {
				return errors.Join(err, fmt.Errorf("the sums of %d values differ from those of a loop", count))
			}
		}
		return nil
	})
}

func TestRanksThatDisagreeAreToldHowAndGoOn(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		groups, ctx := newJob(t, transport, 3), Context(t)
		sum := func(n int) func(*collective.Group) error {
			return func(g *collective.Group) error {
				return collective.AllReduce(ctx, g, weft.OpSum, make([]float32, n), make([]float32, n))
			}
		}
		for says, odd := range map[string]func(*collective.Group) error{
			"AllReduce of 100000 float32 values by sum": sum(100000),
			"Barrier": func(g *collective.Group) error { return g.Barrier(ctx) },
			"AllReduce of 4 int32 values by sum": func(g *collective.Group) error {
				return collective.AllReduce(ctx, g, weft.OpSum, make([]int32, 4), make([]int32, 4))
			},
			"AllReduce of 4 float32 values by max": func(g *collective.Group) error {
				return collective.AllReduce(ctx, g, weft.OpMax, make([]float32, 4), make([]float32, 4))
			},
			"Broadcast of 4 float32 values with root 2": func(g *collective.Group) error { return collective.Broadcast(ctx, g, 2, make([]float32, 4)) },
			"Split": func(g *collective.Group) error {
				_, err := g.Split(ctx, 0, 0)
				return err
			},
		} {
			calls := []func(*collective.Group) error{sum(4), odd, sum(4)}
			for _, err := range together(3, func(rank int) error { return calls[rank](groups[rank]) }) {
				ErrorIs(t, err, collective.ErrMismatch)
				ErrorSays(t, err, "rank 0 called AllReduce of 4 float32 values by sum", "rank 1 called "+says)
			}
		}
		all(t, groups, works)
	})
}

func TestWrongArgumentsAtOneRankHoldUpNoOther(t *testing.T) {
	onEveryTransport(t, func(t *testing.T, transport string) {
		groups, ctx := newJob(t, transport, 2), Context(t)
		g, ints := groups[0], func(n int) []int32 { return make([]int32, n) }
		for says, call := range map[string]func() error{
			"the root is 2, and the ranks are 0 to 1": func() error { return collective.Broadcast(ctx, g, 2, ints(1)) },
			"the root is -1":                             func() error { return collective.Gather(ctx, g, -1, ints(2), ints(1)) },
			"dst has 2 values, and must have 3":          func() error { return collective.AllReduce(ctx, g, weft.OpSum, ints(2), ints(3)) },
			"dst has 0 values, and must have 3":          func() error { return collective.Reduce(ctx, g, 0, weft.OpSum, nil, ints(3)) },
			"dst has 3 values, and must have 6":          func() error { return collective.AllGather(ctx, g, ints(3), ints(3)) },
			"src has 3 values, and must have 4":          func() error { return collective.Scatter(ctx, g, 0, ints(2), ints(3)) },
			"src has 5 values, and must have 4":          func() error { return collective.ReduceScatter(ctx, g, weft.OpMin, ints(2), ints(5)) },
			"no multiple of the 2 ranks":                 func() error { return collective.AllToAll(ctx, g, ints(3), ints(3)) },
			"there are 1 counts for dst, and 2 ranks":    func() error { return collective.AllGatherV(ctx, g, ints(3), []int{3}, ints(3)) },
			"src has 2 values, and must have 1":          func() error { return collective.AllGatherV(ctx, g, ints(3), []int{1, 2}, ints(2)) },
			"the count for rank 0 is -1":                 func() error { return collective.AllToAllV(ctx, g, ints(1), []int{-1, 2}, nil, []int{0, 0}) },
			"src has 3 values, and its counts add up to": func() error { return collective.AllToAllV(ctx, g, nil, []int{0, 0}, ints(3), []int{1, 1}) },
			"unsupported operation":                      func() error { return collective.AllReduce(ctx, g, weft.OpSwap, ints(1), ints(1)) },
			"of float32 values":                          func() error { return collective.AllReduce[float32](ctx, g, weft.OpXor, nil, nil) },
			"of float16 values":                          func() error { return collective.AllReduce[collective.Float16](ctx, g, weft.OpMax, nil, nil) },
		} {
			other := Go(func() error { return groups[1].Barrier(ctx) })
			err := call()
			ErrorSays(t, err, says)
			Equal(t, "it is out of range or unsupported", errors.Is(err, weft.ErrOutOfRange) != errors.Is(err, errors.ErrUnsupported), true)
			ErrorSays(t, Await(t, other), "rank 0 called", "with invalid arguments")
		}
		all(t, groups, works)
	})
}

func TestCallsAllocateNothingOnceWarm(t *testing.T) {
	if sys.Race {
		t.Skip("the race detector allocates")
	}
	onEveryTransport(t, func(t *testing.T, transport string) {
		groups, ctx := newJob(t, transport, 3), Context(t)
		for _, c := range colltest.Cases(3, []int{2, 20000}, math.MaxInt) {
			all(t, groups, func(_ context.Context, g *collective.Group) error {
				return c.Check(g.Rank(), 3, func(call *coll.Call) error { return repeatWithoutAllocating(ctx, g, call) })
			})
		}
	})
}

// repeatWithoutAllocating ends with the result of a single call. Rank 0 counts for the whole process, and tells the others when to stop.
func repeatWithoutAllocating(ctx context.Context, g *collective.Group, call *coll.Call) (err error) {
	dst, src, more := slices.Clone(call.Dst), slices.Clone(call.Src), []uint8{1}
	repeat := func() {
		if err == nil {
			err = errors.Join(do(ctx, g, call), collective.Broadcast(ctx, g, 0, more))
		}
	}
	allocations := 0
	if g.Rank() == 0 {
		allocations, more[0] = Allocations(10, repeat), 0
		repeat()
	}
	for more[0] == 1 && err == nil {
		repeat()
	}
	if allocations > 0 {
		return fmt.Errorf("10 calls allocate %d times", allocations)
	}
	copy(call.Dst, dst)
	copy(call.Src, src)
	return errors.Join(err, do(ctx, g, call))
}
