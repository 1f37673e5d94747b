package rpc_test

import (
	"fmt"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sys"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func init() {
	roles["echo server"] = func(args []string) {
		s := Must(rpc.NewServer(Must(weft.Open(domainConfig)), nil))
		s.Handle("echo", echo)
		Say(Must(s.Listen(args[0])).Addr().String())
		Hear()
	}
}

func skipUnlessAllocationsCount(t *testing.T) {
	if sys.Race || InGuest() {
		t.Skip("the race detector allocates, and an emulated device takes too long")
	}
}

// forEachSizeOfCall gives check the allocations of the whole process during a batch of calls.
func forEachSizeOfCall(t *testing.T, c *rpc.Client, check func(size, calls, allocations int)) {
	const calls = 10
	ctx := Context(t)
	for _, size := range bodySizes {
		request, reply := patterned(1, 8, size), patterned(1, 8, size)
		check(size, calls, Allocations(calls, func() {
			NoError(t, c.Call(ctx, "echo", request, &reply))
		}))
		check(size, calls, Allocations(calls, func() {
			NoError(t, c.CallFunc(ctx, "echo", request, func(rpc.Message) error { return nil }))
		}))
	}
}

func TestAClientAllocatesNothingForACall(t *testing.T) {
	skipUnlessAllocationsCount(t)
	onEveryWay(t, func(t *testing.T, way way) {
		c := newClient(t, Start(t, "echo server", way.address).Line(), nil)
		forEachSizeOfCall(t, c, func(size, _, allocations int) {
			Equal(t, fmt.Sprintf("allocations with %d bytes", size), allocations, 0)
		})
	})
}

func TestAServerAllocatesAtMostTwiceForACall(t *testing.T) {
	skipUnlessAllocationsCount(t)
	bothModes(t, func(w *world) {
		forEachSizeOfCall(w.T, w.client, func(size, calls, allocations int) {
			if allocations > 2*calls {
				w.Errorf("%d calls with %d bytes have made %d allocations", calls, size, allocations)
			}
		})
	})
}
