package rpc_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func (w *world) goShutdown() <-chan error {
	server := w.server
	return Go(func() error { return server.Shutdown(w.ctx) })
}

// awaitRefusal returns the error of the first call that fails.
func (w *world) awaitRefusal() (err error) {
	Eventually(w, "a call fails", func() bool {
		err = w.callWith("echo", 0)
		return err != nil
	})
	return err
}

func TestShutdownRefusesNewCallsAndWaitsForTheOthers(t *testing.T) {
	bothModes(t, func(w *world) {
		g := w.handleGate("unused")
		w.server.Handle("m", func(ctx context.Context, r *rpc.Request) error { return errors.Join(g.pass(ctx, r), echo(ctx, r)) })
		w.server.Handle("stream", echoStream)
		s := w.openStream("stream")
		w.expectStreamEcho(s, sized(1))
		var results []<-chan error
		for _, size := range bodySizes {
			results = append(results, goCall(w.ctx, w.client, "m", size))
			Await(w, g.entered)
		}
		done := w.goShutdown()
		expectFailure(w, w.awaitRefusal(), rpc.Unavailable, true)
		ErrorIs(w, failure(w.server.Listen(w.address)), net.ErrClosed)
		g.open()
		awaitAll(w, results)
		w.expectStreamEcho(s, sized(wholeBody))
		Equal(w, "Shutdown has returned", len(done), 0)
		NoError(w, s.CloseSend())
		NoError(w, Await(w, done))
		w.expectEnd(s)
		NoError(w, w.server.Shutdown(w.ctx))
	})
}

func TestShutdownLeavesTheHandlersRunningIfItsContextEnds(t *testing.T) {
	bothModes(t, func(w *world) {
		g := w.handleGate("m")
		result := goCall(w.ctx, w.client, "m", 0)
		handlers := Await(w, g.entered)
		ErrorIs(w, w.server.Shutdown(Briefly(w)), context.DeadlineExceeded)
		NoError(w, handlers.Err())
		NoError(w, w.server.Close())
		Await(w, handlers.Done())
		expectFailure(w, Await(w, result), rpc.Unavailable, false)
	})
}

func TestCallsThatWaitDuringShutdownGoToTheNextServer(t *testing.T) {
	client := &rpc.ClientConfig{WaitForServer: true, MaxBackoff: 5 * time.Millisecond, MaxCalls: 3}
	cleanly(t, &rpc.ServerConfig{MaxCalls: 1}, client, func(w *world) {
		g := w.handleGate("m")
		running := goCall(w.ctx, w.client, "m", 0)
		Await(w, g.entered)
		var waiting []<-chan error
		for _, size := range bodySizes {
			waiting = append(waiting, goCall(w.ctx, w.client, "echo", size))
		}
		w.awaitWaiting(w.server, 1)
		w.awaitWaiting(w.client, 2)
		old := w.server
		ErrorIs(w, old.Shutdown(Briefly(w)), context.DeadlineExceeded)
		w.listenAgain()
		awaitAll(w, waiting)
		g.open()
		NoError(w, Await(w, running))
		NoError(w, old.Shutdown(w.ctx))
	})
}

// A callLog knows how often each call has run.
type callLog struct {
	runs sync.Map // of *atomic.Int32, by the number in the header
	next atomic.Uint64
}

func (l *callLog) handle(ctx context.Context, r *rpc.Request) error {
	runs, _ := l.runs.Load(binary.LittleEndian.Uint64(r.Header))
	if runs.(*atomic.Int32).Add(1); r.Len%2 == 1 {
		return nil // without reading the body
	}
	return echo(ctx, r)
}

// callUntilFailure checks each outcome against the runs. After an orderly end, a call that fails must be one that was not delivered.
func (l *callLog) callUntilFailure(ctx context.Context, c *rpc.Client, size int, orderly bool) error {
	for {
		n, runs := l.next.Add(1), new(atomic.Int32)
		l.runs.Store(n, runs)
		err := c.Call(ctx, "m", rpc.Message{Header: binary.LittleEndian.AppendUint64(nil, n), Body: make([]byte, size)}, nil)
		switch ran, refused := runs.Load(), errors.Is(err, rpc.ErrNotDelivered); {
		case err == nil && ran == 1:
			continue
		case errors.Is(err, rpc.Unavailable) && (refused && ran == 0 || !refused && !orderly && ran <= 1):
			return nil
		default:
			return fmt.Errorf("a call of %d bytes has run %d times, and has the error %w", size, ran, err)
		}
	}
}

func TestErrNotDeliveredIsTrueForCallsThatRaceWithTheEndOfTheServer(t *testing.T) {
	rounds := Rounds(24)
	if InGuest() {
		rounds = 2
	}
	onEveryWay(t, func(t *testing.T, way way) {
		for round := range rounds {
			w, log, orderly := newWorld(t, way, nil, nil), new(callLog), round%3 != 1
			w.server.Handle("m", log.handle)
			w.server.SetQuick(round%2 == 0)
			var results []<-chan error
			for i := range 8 {
				c := w.client
				if i < 2 {
					c = newClient(w, w.addr, nil) // which may still be connecting
				}
				results = append(results, Go(func() error { return log.callUntilFailure(w.ctx, c, bodySizes[i%4]+i/4, orderly) }))
			}
			Eventually(w, "calls are made", func() bool { return log.next.Load() > uint64(7+round%4*10) })
			if orderly {
				NoError(w, w.server.Shutdown(w.ctx))
			}
			NoError(w, w.server.Close())
			awaitAll(w, results)
			w.awaitClean()
		}
	})
}

func openLingering(t testing.TB, linger time.Duration) *weft.Domain {
	cfg := *cmp.Or(domainConfig, new(weft.Config))
	cfg.Linger = linger
	d := Must(weft.Open(&cfg))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// serveWithLinger replaces the server and the client, and returns the server's domain.
func (w *world) serveWithLinger(linger time.Duration) *weft.Domain {
	d := openLingering(w, linger)
	w.server = Must(rpc.NewServer(d, nil))
	w.addr = Must(w.server.Listen(w.address)).Addr().String()
	w.client = newClient(w, w.addr, nil)
	return d
}

func TestAHandlerThatCloseInterruptsGivesItsCallerNeitherCanceledNorASuccess(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		d := w.serveWithLinger(50 * time.Millisecond)
		g := w.handleGate("fail")
		w.server.Handle("succeed", func(ctx context.Context, r *rpc.Request) error {
			_ = g.pass(ctx, r)
			return nil
		})
		s, result := w.openStream("succeed"), goCall(w.ctx, w.client, "fail", 0)
		Await(w, g.entered)
		peer := rpc.From(Await(w, g.entered))
		// Nobody receives this tag, so the connection stays open for the whole Linger.
		NoError(w, peer.PostSendMessage(weft.Outgoing{Tag: 7, Sync: true}, weft.Notify{Counter: d.NewCounter()}))
		NoError(w, w.server.Close())
		expectFailure(w, Await(w, result), rpc.Unavailable, false)
		expectFailure(w, s.Recv(new(rpc.Message)), rpc.Unavailable, false)
	})
}

func TestClosingTheClientOrItsDomainEndsItsCallsAndTheirHandlers(t *testing.T) {
	for _, wholeDomain := range []bool{false, true} {
		cleanly(t, nil, nil, func(w *world) {
			g, d := w.handleGate("m"), openDomain(w)
			w.client = Must(rpc.NewClient(d, w.addr, nil))
			s := w.openStream("m")
			short, long := goCall(context.Background(), w.client, "m", 0), goCall(context.Background(), w.client, "m", wholeBody)
			handlers := []context.Context{Await(w, g.entered), Await(w, g.entered), Await(w, g.entered)}
			if wholeDomain {
				_ = d.Close() // it may report what the calls have lost
			} else {
				NoError(w, w.client.Close())
			}
			for _, err := range []error{Await(w, short), Await(w, long), s.Send(sized(1)), s.Recv(new(rpc.Message))} {
				expectFailure(w, err, rpc.Canceled, false)
				ErrorIs(w, err, net.ErrClosed)
			}
			for _, ctx := range handlers {
				Await(w, ctx.Done())
			}
			expectFailure(w, w.callWith("m", 0), rpc.Canceled, true)
			ErrorIs(w, failure(w.client.Buffer(w.ctx, 1)), net.ErrClosed)
		})
	}
}

func TestClosingTheDomainOfAServerEndsItsCalls(t *testing.T) {
	cleanly(t, nil, nil, func(w *world) {
		d := openDomain(w)
		w.server = Must(rpc.NewServer(d, nil))
		g := w.handleGate("m")
		w.client = newClient(w, Must(w.server.Listen(w.address)).Addr().String(), nil)
		w.server.SetQuick(true)
		result := goCall(w.ctx, w.client, "m", 0)
		handlers := Await(w, g.entered)
		_ = d.Close() // it may report what the calls have lost
		Await(w, handlers.Done())
		expectFailure(w, Await(w, result), rpc.Unavailable, false)
		NoError(w, w.server.Shutdown(w.ctx))
	})
}

func TestAnUnreadStreamDelaysNeitherCloseNorShutdownAndLosesNothing(t *testing.T) {
	messages := []rpc.Message{patterned(1, 0, rpc.MaxPieces), patterned(2, 0, piecesBody)} // with a mark between them
	cleanly(t, nil, nil, func(w *world) {
		w.serveWithLinger(2 * Patience)
		g := w.handleGate("gate")
		w.server.Handle("send", streamHandler(func(ctx context.Context, s *rpc.Stream) error {
			g.entered <- ctx
			return sendAll(s, messages...)
		}))
		w.client = Must(rpc.NewClient(openLingering(w, 2*Patience), w.addr, nil))
		s := w.openStream("gate")
		NoError(w, sendAll(s, messages...))
		Await(w, g.entered)
		NoError(w, Await(w, Go(w.client.Close)))
		NoError(w, s.Close())

		w.client = newClient(w, w.addr, nil)
		s = w.openStream("send")
		Await(w, g.entered)
		NoError(w, Await(w, w.goShutdown()))
		for _, m := range messages {
			w.expectNext(s, m)
		}
		w.expectEnd(s)
	})
}
