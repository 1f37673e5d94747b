package rpc_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// unusedAddress returns one at which a server has listened.
func unusedAddress(t *testing.T, way way) string {
	w := newWorld(t, way, nil, nil)
	NoError(t, w.server.Close())
	return w.addr
}

// listenAgain replaces the server, which must have stopped listening, with a new one at the same address.
func (w *world) listenAgain() {
	w.server = Must(rpc.NewServer(openDomain(w), nil))
	w.server.Handle("echo", echo)
	Must(w.server.Listen(w.addr))
}

func TestAClientConnectsOnceOnFirstUse(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		var accepted atomic.Int32
		w := newWorld(t, way, &rpc.ServerConfig{Accept: func(*weft.Peer) error { accepted.Add(1); return nil }}, nil)
		expectEcho(w, newClient(w, w.addr, nil), 0)
		Equal(w, "connections", accepted.Load(), 1)
		var results []<-chan error
		for range 16 {
			results = append(results, goCall(w.ctx, w.client, "echo", 0))
		}
		awaitAll(w, results)
		Equal(w, "connections", accepted.Load(), 2)
	})
}

func TestAClientConnectsAgainAfterALossAndRepeatsNoCallThatMayHaveRun(t *testing.T) {
	bothModes(t, func(w *world) {
		g, back := w.handleGate("m"), w.callerOf(w.client)
		var results []<-chan error
		for _, size := range bodySizes {
			results = append(results, goCall(w.ctx, w.client, "m", size))
		}
		s := w.openStream("m")
		var handlers []context.Context
		for range len(bodySizes) + 1 {
			handlers = append(handlers, Await(w, g.entered))
		}
		NoError(w, back.Close())
		errs := []error{s.Recv(new(rpc.Message)), s.Send(rpc.Message{})}
		for _, result := range results {
			errs = append(errs, Await(w, result))
		}
		for _, err := range errs {
			expectFailure(w, err, rpc.Unavailable, false)
			ErrorIs(w, err, weft.ErrPeerLost)
			Equal(w, "the error is io.EOF", errors.Is(err, io.EOF), false)
		}
		for _, ctx := range handlers {
			Await(w, ctx.Done())
		}
		ErrorIs(w, back.Call(w.ctx, "m", rpc.Message{}, nil), net.ErrClosed)
		w.expectAllEchoes()
		Equal(w, "the calls that ran again", len(g.entered), 0)
	})
}

func TestTheBackoffDoublesUpToItsLimitAndStartsAgainAfterASuccess(t *testing.T) {
	cleanly(t, nil, &rpc.ClientConfig{MaxBackoff: 15 * time.Millisecond}, func(w *world) {
		NoError(w, w.server.Close())
		for _, want := range []time.Duration{5, 10, 15, 15} {
			expectFailure(w, w.callWith("echo", 0), rpc.Unavailable, true)
			Equal(w, "the backoff", w.client.Backoff(), want*time.Millisecond)
		}
		w.listenAgain()
		expectEcho(w, w.client, 0)
		Equal(w, "the backoff", w.client.Backoff(), 5*time.Millisecond)
	})
}

func TestWaitForServerKeepsACallUntilThereIsOne(t *testing.T) {
	cleanly(t, nil, &rpc.ClientConfig{WaitForServer: true, MaxBackoff: 20 * time.Millisecond}, func(w *world) {
		NoError(w, w.server.Close())
		ctx, cancel := context.WithCancel(w.ctx)
		cancelled, patient := goCall(ctx, w.client, "echo", 0), goCall(w.ctx, w.client, "echo", wholeBody)
		Eventually(w, "three attempts have failed", func() bool { return w.client.Backoff() == 20*time.Millisecond })
		cancel()
		err := Await(w, cancelled)
		expectFailure(w, err, rpc.Canceled, true)
		ErrorSays(w, err, "after: ", "dial")
		w.listenAgain()
		NoError(w, Await(w, patient))
	})
}

func TestClosingAClientEndsItsWaitForAServer(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		c := newClient(t, unusedAddress(t, way), &rpc.ClientConfig{WaitForServer: true})
		result := goCall(context.Background(), c, "m", 0)
		Eventually(t, "an attempt has failed", func() bool { return c.Backoff() > 0 })
		NoError(t, c.Close())
		err := Await(t, result)
		expectFailure(t, err, rpc.Canceled, true)
		ErrorIs(t, err, net.ErrClosed)
	})
}

func TestAcceptCanRefuseAClient(t *testing.T) {
	cfg := &rpc.ServerConfig{Accept: func(p *weft.Peer) error {
		if p.Info().Name != "friend" {
			return errors.New("friends only\x1b[2J")
		}
		return nil
	}}
	cleanly(t, cfg, nil, func(w *world) {
		err := w.callWith("echo", 0)
		expectFailure(w, err, rpc.PermissionDenied, true)
		ErrorIs(w, err, weft.ErrDenied)
		ErrorSays(w, err, "friends only")
		Harmless(w, err.Error())
		expectEcho(w, newClient(w, w.addr, &rpc.ClientConfig{Name: "friend"}), 0)
	})
}

func TestAServerThatClosesDuringAcceptIsUnavailable(t *testing.T) {
	onEveryWay(t, func(t *testing.T, way way) {
		accepting := make(chan struct{})
		w := newWorld(t, way, &rpc.ServerConfig{Accept: func(p *weft.Peer) error {
			close(accepting)
			<-p.Done()
			return nil
		}}, nil)
		result := goCall(w.ctx, w.client, "echo", 0)
		Await(w, accepting)
		NoError(w, w.server.Close())
		expectFailure(w, Await(w, result), rpc.Unavailable, true)
	})
}

func TestEachEndSeesWhoTheOtherIs(t *testing.T) {
	bothModesWith(t, &rpc.ServerConfig{Name: "server"}, &rpc.ClientConfig{Name: "client"}, func(w *world) {
		peers := make(chan *weft.Peer, 2)
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error {
			peers <- r.From
			peers <- rpc.From(context.WithoutCancel(ctx))
			return nil
		})
		NoError(w, w.callWith("m", 0))
		from := Await(w, peers)
		Equal(w, "the peer of the context", Await(w, peers), from)
		Equal(w, "the caller's name", from.Info().Name, "client")
		Equal(w, "the transport", from.Info().Transport, w.name)
		if w.name == "shm" {
			Equal(w, "the caller's process", from.Info().PID, os.Getpid())
		}
		Equal(w, "the server's name", Must(w.client.Connect(w.ctx)).Info().Name, "server")
		Equal(w, "the peer of another context", rpc.From(w.ctx), nil)
	})
}

func TestClosingAListenerLeavesItsClientsAndTheOtherListeners(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		l := Must(w.server.Listen(w.address))
		c := newClient(w, l.Addr().String(), nil)
		expectEcho(w, c, 0)
		NoError(w, l.Close())
		expectEcho(w, c, 0)
		expectEcho(w, w.client, 0)
	})
}

func TestBadSettingsAreRefused(t *testing.T) {
	d := openDomain(t)
	for _, cfg := range []*rpc.ServerConfig{
		{MaxMessage: -1}, {MaxCalls: -1}, {MaxClientCalls: -1}, {MaxClientCalls: 1<<16 + 1}, {MaxBytes: -1}, {MaxClientBytes: -1},
		{Name: string(make([]byte, 256))},
	} {
		ErrorIs(t, failure(rpc.NewServer(d, cfg)), weft.ErrOutOfRange)
	}
	for _, cfg := range []*rpc.ClientConfig{{MaxMessage: -1}, {MaxCalls: -1}, {MaxCalls: 1<<16 + 1}, {MaxBytes: -1}, {MaxBackoff: -1}} {
		ErrorIs(t, failure(rpc.NewClient(d, "tcp://127.0.0.1:1", cfg)), weft.ErrOutOfRange)
	}
	ErrorSays(t, failure(rpc.NewClient(d, "nonsense://", nil)), "nonsense")
	ErrorSays(t, failure(Must(rpc.NewServer(d, nil)).Listen("nonsense://")), "nonsense")
	NoError(t, d.Close())
	ErrorIs(t, failure(rpc.NewServer(d, nil)), net.ErrClosed)
	ErrorIs(t, failure(rpc.NewClient(d, "tcp://127.0.0.1:1", nil)), net.ErrClosed)
}

func TestTheLargestSettingsWork(t *testing.T) {
	const maxInt, maxInt64 = int(^uint(0) >> 1), 1<<63 - 1
	server := &rpc.ServerConfig{MaxMessage: maxInt, MaxCalls: maxInt, MaxClientCalls: 1 << 16, MaxBytes: maxInt64, MaxClientBytes: maxInt64}
	client := &rpc.ClientConfig{MaxMessage: maxInt, MaxCalls: 1 << 16, MaxBytes: maxInt64, MaxBackoff: maxInt64}
	cleanly(t, server, client, func(w *world) {
		w.expectAllEchoes()
		NoError(w, w.client.Call(lateContext{w.ctx, maxInt64}, "echo", sized(wholeBody), nil))
	})
}

func TestHandlePanicsOnAMistake(t *testing.T) {
	w := newWorld(t, ways[0], nil, nil)
	for method, handler := range map[string]rpc.Handler{"echo": echo, "nil": nil, string(make([]byte, rpc.MaxMethod+1)): echo} {
		func() {
			defer func() { Equal(t, "Handle has panicked", recover() != nil, true) }()
			w.server.Handle(method, handler)
		}()
	}
	expectEcho(t, w.client, 0)
}
