package rpc_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func init() {
	roles["busy client"] = keepBusy
	roles["holding client"] = holdCalls
}

// busySteps are what a busy client does, all at once, so that a signal finds it in the middle of each.
var busySteps = []func(context.Context, *rpc.Client) error{
	func(ctx context.Context, c *rpc.Client) error { return checkedEcho(ctx, c, journalBytes()) },
	func(ctx context.Context, c *rpc.Client) error { return checkedEcho(ctx, c, journalBytes()[:100_000]) },
	func(ctx context.Context, c *rpc.Client) error { return checkedEcho(ctx, c, journalBytes()[:64]) },
	func(ctx context.Context, c *rpc.Client) error {
		return c.Call(ctx, "long", rpc.Message{}, new(rpc.Message))
	},
	func(ctx context.Context, c *rpc.Client) error { return c.Call(ctx, "back", rpc.Message{}, nil) },
	func(ctx context.Context, c *rpc.Client) error {
		b := Must(c.Buffer(ctx, 300_000))
		defer b.Release()
		return checkedEcho(ctx, c, b.Bytes)
	},
	func(ctx context.Context, c *rpc.Client) error {
		s := Must(c.Open(ctx, "mirror", rpc.Message{}))
		for _, size := range []int{64, 100_000, 300_000} {
			Must(0, s.Send(rpc.Message{Body: journalBytes()[:size]}))
			Must(0, s.Recv(new(rpc.Message)))
		}
		return s.Close()
	},
}

func checkedEcho(ctx context.Context, c *rpc.Client, body []byte) error {
	request := rpc.Message{Body: body}
	return c.CallFunc(ctx, "echo", request, func(reply rpc.Message) error {
		if !sameMessage(reply, request) {
			return errors.New("the reply is not the request")
		}
		return nil
	})
}

// keepBusy answers each line once all its goroutines have finished another step. No call of it may fail.
func keepBusy(args []string) {
	c := Must(rpc.NewClient(Must(weft.Open(domainConfig)), args[0], nil))
	c.Handle("echo", echo)
	var pending sync.WaitGroup
	asked := make([]atomic.Bool, 2*len(busySteps))
	for i := range asked {
		go func() {
			for {
				Must(0, busySteps[i%len(busySteps)](context.Background(), c))
				if asked[i].Swap(false) {
					pending.Done()
				}
			}
		}()
	}
	for {
		Hear()
		pending.Add(len(asked))
		for i := range asked {
			asked[i].Store(true)
		}
		pending.Wait()
		Say("busy")
	}
}

func TestClientsThatAreStoppedAndKilledInTheMiddleOfCallsCostOthersNothing(t *testing.T) {
	rounds := Rounds(8)
	if InGuest() {
		rounds = 1
	}
	onEveryWayAtOnce(t, func(t *testing.T, way way) {
		m := startMeasured(t, way)
		for round := range rounds {
			client := Start(t, "busy client", m.addr)
			expectBusy := func() {
				client.Tell("are you busy")
				client.Expect("busy")
			}
			expectBusy()
			client.Stop()
			m.expectBounded()
			client.Continue()
			expectBusy()
			if round%2 == 0 {
				client.Stop()
			}
			client.Kill()
			m.awaitAlone()
		}
		m.awaitMemoryBack()
	})
}

// holdCalls makes calls that last as long as their handlers' contexts.
func holdCalls(args []string) {
	c, ctx := Must(rpc.NewClient(Must(weft.Open(domainConfig)), args[0], nil)), context.Background()
	hold := func(when string, body int) {
		Must(0, c.Call(ctx, "hold", rpc.Message{Header: []byte(when), Body: journalBytes()[:body]}, nil))
	}
	for args[1] == "inline" { // until a handler holds it
		for range 40 {
			hold("never", 0)
		}
		hold("if inline", 0)
	}
	for _, body := range []int{0, 100_000, 1 << 20} {
		go hold("", body)
		go func() { Must(c.Open(ctx, "hold", rpc.Message{Body: journalBytes()[:body]})) }()
	}
	Hear()
}

func TestTheContextsOfHandlersEndWhenTheirClientIsKilled(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		m := startMeasured(t, way)
		m.subtest("calls and streams", func(m *measured) {
			client := Start(m, "holding client", m.addr, "apart")
			Eventually(m, "the handlers wait", func() bool { return m.ask("load").Handlers == 6 })
			client.Kill()
			m.awaitAlone()
		})
		m.subtest("inline", func(m *measured) {
			if InGuest() {
				m.Skip("in the guest no handler may be quick enough to run inline")
			}
			client := Start(m, "holding client", m.addr, "inline")
			Eventually(m, "a handler waits inline", func() bool { return m.ask("load").HeldInline == 1 })
			client.Kill()
			m.awaitAlone()
		})
	})
}
