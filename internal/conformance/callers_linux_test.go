package conformance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
)

// callSizes has a size on each side of every change of path.
var callSizes = []int{0, 64, 600, 4 << 10, 4<<10 + 1, weft.EagerSize, weft.EagerSize + 1}

// echoAll answers so many calls, each with its own bytes.
func echoAll(ctx context.Context, e *end, calls int) error {
	buf := make([]byte, weft.EagerSize+1)
	for range calls {
		m, err := e.Recv(ctx, weft.Any(), buf)
		if err == nil {
			err = m.From.Send(ctx, m.Tag, buf[:m.Len])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func makeCalls(ctx context.Context, e *end, tag uint64, calls int) error {
	reply := make([]byte, weft.EagerSize+1)
	for i := range calls {
		request := Pattern(tag+uint64(i), callSizes[(int(tag)+i)%len(callSizes)])
		if err := e.peer.Send(ctx, tag, request); err != nil {
			return err
		}
		m, err := e.Recv(ctx, weft.Match{From: e.peer, Tag: tag}, reply)
		if err != nil {
			return err
		}
		if !bytes.Equal(reply[:m.Len], request) {
			return fmt.Errorf("call %d of caller %d has a reply that is not its own", i, tag)
		}
	}
	return nil
}

func TestManyCallersShareAFewPeers(t *testing.T) {
	const peers, callers = 3, 48
	onEveryTransport(t, func(w *world) {
		calls := when(InGuest(), 4, 40)
		for _, spin := range []time.Duration{0, weft.NoSpin} {
			cfg := &weft.Config{MaxSpin: spin}
			server := w.server(cfg, nil)
			var clients [peers]*end
			for i := range clients {
				clients[i] = server.join(cfg)
			}
			var running sync.WaitGroup
			var failures [callers + peers]error
			for i := range callers {
				running.Go(func() { failures[i] = makeCalls(w.ctx, clients[i%peers], uint64(i), calls) })
			}
			for i := range peers {
				running.Go(func() { failures[callers+i] = echoAll(w.ctx, server, callers*calls/peers) })
			}
			running.Wait()
			NoError(w, errors.Join(failures[:]...))
			Equal(w, "replies counted", server.Stats().MessagesSent, uint64(callers*calls))
		}
	})
}

// A pollCounter is a context that counts the steps of a wait, in each of which Weft asks whether it has ended.
type pollCounter struct {
	context.Context
	polls atomic.Int64
}

func (c *pollCounter) Err() error {
	c.polls.Add(1)
	return c.Context.Err()
}

func TestMaxSpinSaysHowLongAWaitStaysAwake(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		pollsInVain := func(spin time.Duration) int64 {
			ctx := &pollCounter{Context: Briefly(w)}
			c := w.server(nil, nil).join(&weft.Config{MaxSpin: spin})
			_, err := c.Recv(ctx, weft.Any(), nil)
			ErrorIs(w, err, context.DeadlineExceeded)
			return ctx.polls.Load()
		}
		// A wait also parks when other threads want its processor, and polls again if a frame of the handshake is late.
		Eventually(w, "a wait has parked at once", func() bool { return pollsInVain(weft.NoSpin) <= 3 })
		Eventually(w, "a wait has stayed awake", func() bool { return pollsInVain(20*time.Millisecond) > when[int64](InGuest(), 10, 500) })
	})
}

// Only the race detector can tell whether Weft's own copies race, and it needs two goroutines of the owner that poll.
func TestTwoPeersReachTheSameRegisteredBytes(t *testing.T) {
	onEveryTransport(t, func(w *world) {
		owner, data := w.server(nil, nil), Pattern(1, 4<<10)
		region := Must(owner.domain.Register(bytes.Clone(data), weft.RemoteRead|weft.RemoteWrite))
		var clients, pollers sync.WaitGroup
		var done atomic.Bool
		var failures [2]error
		for i := range failures {
			remote, got := Must(owner.join(nil).peer.Attach(w.ctx, region.Key())), make([]byte, len(data))
			clients.Go(func() {
				for n := when(InGuest(), 5, 300); n > 0 && failures[i] == nil; n-- {
					failures[i] = errors.Join(remote.Put(w.ctx, 0, data), remote.Get(w.ctx, 0, got))
				}
				if !bytes.Equal(got, data) {
					w.Errorf("peer %d has read other bytes than both have written", i)
				}
			})
			pollers.Go(func() {
				for ; !done.Load(); runtime.Gosched() {
					owner.Probe(weft.Any())
				}
			})
		}
		clients.Wait()
		done.Store(true)
		pollers.Wait()
		NoError(w, errors.Join(failures[:]...))
	})
}
