package collective_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math/bits"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
	"github.com/weft/weft/internal/coll"
	"github.com/weft/weft/internal/colltest"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rdma"
)

// roles has what the tests' processes do. Other files add theirs in init.
var roles = map[string]Role{}

var (
	driver     weft.Driver
	transports = []string{"shm", "tcp"}
)

func TestMain(m *testing.M) {
	d := Must(rdma.New(nil))
	if bits.UintSize < 64 {
		transports = transports[1:] // there is no shared memory
	}
	if RDMAHost() != "" {
		driver, transports = d, []string{"rdma"}
	}
	Main(m, roles, d)
}

func TestOverRDMA(t *testing.T) {
	if RDMAHost() != "" {
		t.Skip("this run is over RDMA")
	}
	RunInGuest(t, 5*time.Minute, "-test.run=TestResultsAgreeWithTheModel$|TestPeers|TestADeadRank|TestSurvivors")
}

func onEveryTransport(t *testing.T, test func(t *testing.T, transport string)) {
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) { test(t, transport) })
	}
}

// newAddr returns where rank 0 of a new job on this host can listen.
func newAddr() string {
	if bits.UintSize == 64 {
		return "shm://weft-test-" + rand.Text()
	}
	return freePort()
}

func freePort() string {
	l := Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = l.Close() }()
	return l.Addr().String()
}

func configOf(transport, addr string, rank, size int) *collective.Config {
	return &collective.Config{Config: weft.Config{Transports: []string{transport}, RDMA: driver}, Addr: addr, Rank: rank, Size: size}
}

// together runs f for so many ranks at once, and returns their errors.
func together(size int, f func(rank int) error) []error {
	errs := make([]error, size)
	var running sync.WaitGroup
	for rank := range size {
		running.Go(func() { errs[rank] = f(rank) })
	}
	running.Wait()
	return errs
}

// newJob returns the groups of a job whose ranks are all in this process.
func newJob(t *testing.T, transport string, size int) []*collective.Group {
	t.Helper()
	groups, addr := make([]*collective.Group, size), newAddr()
	closeLater(t, groups)
	NoError(t, errors.Join(together(size, func(rank int) (err error) {
		groups[rank], err = collective.Join(Context(t), configOf(transport, addr, rank, size))
		return err
	})...))
	return groups
}

func closeLater(t *testing.T, groups []*collective.Group) {
	t.Cleanup(func() {
		for _, g := range groups {
			if g != nil {
				_ = g.Close()
			}
		}
	})
}

// all has each group do something at once, and ends the test if one fails.
func all(t *testing.T, groups []*collective.Group, f func(ctx context.Context, g *collective.Group) error) {
	t.Helper()
	ctx, cancel := context.WithCancelCause(Context(t))
	defer cancel(nil)
	together(len(groups), func(i int) error {
		if err := f(ctx, groups[i]); err != nil {
			cancel(err)
		}
		return nil
	})
	NoError(t, context.Cause(ctx))
}

// check has a rank compare some cases with the model.
func check(ctx context.Context, g *collective.Group, cases ...colltest.Case) error {
	for _, c := range cases {
		if err := c.Check(g.Rank(), g.Size(), func(call *coll.Call) error { return do(ctx, g, call) }); err != nil {
			return err
		}
	}
	return nil
}

// works checks a short collective and a long one.
func works(ctx context.Context, g *collective.Group) error {
	return check(ctx, g, colltest.Case{Kind: coll.AllGather, Count: 1}, colltest.Case{Kind: coll.AllReduce, Count: 30000})
}

func do(ctx context.Context, g *collective.Group, call *coll.Call) error {
	dst, src := Must(weft.View[uint32](call.Dst)), Must(weft.View[uint32](call.Src))
	switch call.Kind {
	case coll.Broadcast:
		return collective.Broadcast(ctx, g, call.Root, dst)
	case coll.Reduce:
		return collective.Reduce(ctx, g, call.Root, weft.OpSum, dst, src)
	case coll.AllReduce:
		return collective.AllReduce(ctx, g, weft.OpSum, dst, src)
	case coll.ReduceScatter:
		return collective.ReduceScatter(ctx, g, weft.OpSum, dst, src)
	case coll.Gather:
		return collective.Gather(ctx, g, call.Root, dst, src)
	case coll.Scatter:
		return collective.Scatter(ctx, g, call.Root, dst, src)
	case coll.AllGather:
		return collective.AllGather(ctx, g, dst, src)
	case coll.AllGatherV:
		return collective.AllGatherV(ctx, g, dst, call.DstCounts, src)
	case coll.AllToAll:
		return collective.AllToAll(ctx, g, dst, src)
	case coll.AllToAllV:
		return collective.AllToAllV(ctx, g, dst, call.DstCounts, src, call.SrcCounts)
	}
	return fmt.Errorf("there is no %v", call.Kind)
}

// blames ends the test unless err names a rank.
func blames(t *testing.T, err error, rank int, parts ...string) {
	t.Helper()
	ErrorSays(t, err, append(parts, fmt.Sprintf("rank %d: ", rank))...)
	if e, ok := errors.AsType[*collective.RankError](err); !ok || e.Rank != rank {
		t.Fatalf("%q is no RankError of rank %d", err, rank)
	}
}
