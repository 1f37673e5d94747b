package rpc_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// The limits of a measured server.
const (
	measuredMessage = 2 << 20
	measuredCalls   = 64
	measuredBytes   = 4 << 20
	// measuredBound is the most memory that one client may cost it: 32 MiB of unreceived messages, measuredBytes each for requests and for
	// streams, and some for the calls themselves.
	measuredBound = 48 << 20
)

// A serverLoad is what a measured server holds.
type serverLoad struct {
	Handlers, HeldInline    int64
	Peers, HeldBack         int // Peers counts one that has gone until its last message is dropped
	Goroutines, Descriptors int
	Memory                  int // of the heap and the stacks; only if it was asked for
}

// A meter counts what a server's clients make it hold.
type meter struct {
	handlers, heldInline atomic.Int64

	mu    sync.Mutex
	peers []*weft.Peer
}

// newMeasuredServer returns a server whose methods wait for their caller in every possible way.
func newMeasuredServer(d *weft.Domain, calls int) (*rpc.Server, *meter) {
	m := new(meter)
	server := Must(rpc.NewServer(d, &rpc.ServerConfig{
		MaxMessage: measuredMessage, MaxClientCalls: calls, MaxClientBytes: measuredBytes, Logger: slog.New(slog.DiscardHandler),
		Accept: m.accept, Interceptors: []func(rpc.Handler) rpc.Handler{m.count},
	}))
	long := make([]byte, measuredMessage)
	server.Handle("echo", echo)
	server.Handle("ignore", func(context.Context, *rpc.Request) error { return nil })
	server.Handle("hold", m.hold)
	server.Handle("long", func(ctx context.Context, r *rpc.Request) error { return r.Reply(ctx, rpc.Message{Body: long}) })
	server.Handle("back", func(ctx context.Context, r *rpc.Request) error {
		return r.Caller().Call(ctx, "echo", rpc.Message{}, nil)
	})
	server.Handle("mirror", func(_ context.Context, r *rpc.Request) error {
		s, err := r.Stream()
		for err == nil {
			err = s.RecvFunc(s.Send)
		}
		return err
	})
	return server, m
}

func (m *meter) accept(p *weft.Peer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peers = append(m.peers, p)
	return nil
}

// count also ends the process if a handler panics, which the server would only log.
func (m *meter) count(next rpc.Handler) rpc.Handler {
	return func(ctx context.Context, r *rpc.Request) error {
		m.handlers.Add(1)
		defer func() {
			if p := recover(); p != nil {
				stack := debug.Stack()
				go func() { panic(fmt.Sprintf("%v\n%s", p, stack)) }()
				return
			}
			m.handlers.Add(-1)
		}()
		return next(ctx, r)
	}
}

// hold waits until its context ends, unless the header says "never", or "if inline" and it is not.
func (m *meter) hold(ctx context.Context, r *rpc.Request) error {
	switch string(r.Header) {
	case "never":
		return nil
	case "if inline":
		if !bytes.Contains(debug.Stack(), []byte("runInline")) {
			return nil
		}
		m.heldInline.Add(1)
	}
	<-ctx.Done()
	return ctx.Err()
}

func (m *meter) load() serverLoad {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peers = slices.DeleteFunc(m.peers, func(p *weft.Peer) bool { return p.Err() != nil && p.Stats().Unmatched == 0 })
	l := serverLoad{Handlers: m.handlers.Load(), HeldInline: m.heldInline.Load(), Peers: len(m.peers), Goroutines: runtime.NumGoroutine()}
	for _, p := range m.peers {
		l.HeldBack += p.Stats().HeldBack
	}
	return l
}

func init() { roles["measured server"] = serveMeasured }

// serveMeasured answers each line with its load.
func serveMeasured(args []string) {
	server, m := newMeasuredServer(Must(weft.Open(domainConfig)), measuredCalls)
	Say(Must(server.Listen(args[0])).Addr().String())
	for {
		question, l := Hear(), m.load()
		if question == "memory" {
			var stats runtime.MemStats
			runtime.GC()
			runtime.GC() // a sync.Pool outlasts one
			runtime.ReadMemStats(&stats)
			l.Memory, l.Descriptors = int(stats.HeapAlloc+stats.StackInuse), len(Must(os.ReadDir("/proc/self/fd")))
		}
		Say(string(Must(json.Marshal(l))))
	}
}

// onEveryWayAtOnce is for tests that spend much of their time waiting for other processes. They also run beside each other.
func onEveryWayAtOnce(t *testing.T, test func(*testing.T, way)) {
	t.Parallel()
	onEveryWay(t, func(t *testing.T, way way) {
		t.Parallel()
		test(t, way)
	})
}

// A measured is a server in a process of its own, with a client that behaves well.
type measured struct {
	*testing.T
	*Process
	addr      string
	bystander *rpc.Client
	idle      serverLoad // with that client alone
}

func startMeasured(t *testing.T, way way) *measured {
	m := &measured{T: t, Process: Start(t, "measured server", way.address)}
	m.addr = m.Line()
	m.bystander = newClient(t, m.addr, nil)
	m.expectService()
	m.idle = m.ask("memory")
	return m
}

// subtest runs f against the same server.
func (m *measured) subtest(name string, f func(*measured)) {
	ok := m.Run(name, func(t *testing.T) {
		sub := *m
		sub.T = t
		f(&sub)
	})
	if !ok {
		m.FailNow() // what it has left in the server would fail the others
	}
}

func (m *measured) ask(question string) (l serverLoad) {
	m.Helper()
	m.Tell(question)
	NoError(m, json.Unmarshal([]byte(m.Line()), &l))
	return l
}

// expectService checks that the bystander is served, with a body of each layout.
func (m *measured) expectService() {
	m.Helper()
	for _, size := range []int{64, 40_000, 270_000} {
		expectEcho(m, m.bystander, size)
	}
}

// await keeps the bystander calling meanwhile.
func (m *measured) await(what string, holds func(serverLoad) bool) {
	m.Helper()
	Eventually(m, what, func() bool {
		expectEcho(m, m.bystander, 64)
		return holds(m.ask("load"))
	})
}

func (m *measured) expectBounded() {
	m.Helper()
	m.expectService()
	l := m.ask("memory")
	m.Logf("the client costs %d KiB and %d goroutines", (l.Memory-m.idle.Memory)>>10, l.Goroutines-m.idle.Goroutines)
	if l.Memory > m.idle.Memory+measuredBound || l.Goroutines > m.idle.Goroutines+measuredCalls+16 {
		m.Fatalf("the server holds %+v for one client, and %+v without it", l, m.idle)
	}
}

// awaitAlone waits until nothing of other clients runs or waits in the server.
func (m *measured) awaitAlone() {
	m.Helper()
	m.await("the server has only the bystander", func(l serverLoad) bool {
		return l.Handlers == 0 && l.Peers == 1 && l.Goroutines <= m.idle.Goroutines+2
	})
	m.expectService()
}

// awaitMemoryBack makes no calls, since Weft keeps some buffers until an endpoint is idle.
func (m *measured) awaitMemoryBack() {
	m.Helper()
	var l serverLoad
	defer func() { m.Logf("the server holds %+v, and at first %+v", l, m.idle) }()
	Eventually(m, "the server has given its memory back", func() bool {
		time.Sleep(20 * time.Millisecond) // each question costs the server two collections
		l = m.ask("memory")
		return l.Memory <= m.idle.Memory+2<<20 && l.Descriptors <= m.idle.Descriptors
	})
}
