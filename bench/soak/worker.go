//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/queue"
	"github.com/weft/weft/stream"
)

const (
	callers = 3 // in each worker
	// patience is how long a visit may take, with its peer stopped several times.
	patience = time.Minute
)

var ways = [2]string{"shm://", "tcp://127.0.0.1:0"}

// A worker serves the others, and visits them.
type worker struct {
	domain *weft.Domain
	card   card
	items  atomic.Uint64 // how many it has tried to put, and letters and calls
}

// A visit is one connection to another worker, from dialling to closing.
type visit struct {
	*worker
	dice
	ctx  context.Context
	host card
	way  int
	cut  atomic.Bool // the visitor has closed it in the middle
}

var activities = []struct {
	name string
	do   func(*visit) error
}{
	{"messages", (*visit).sendMessages}, {"memory", (*visit).useMemory}, {"tickets", (*visit).drawTickets}, {"tally", (*visit).keepTally},
	{"stream", (*visit).echoStream}, {"queue", (*visit).useQueue}, {"letters", (*visit).sendLetters},
	{"region", (*visit).sendFromRegion}, {"pool", (*visit).sendFromPool}, {"file", (*visit).readFile},
	{"rpc", (*visit).makeCalls}, {"grpc", (*visit).makeGRPCCalls},
}

// check ends the worker, and so the soak.
func check(err error) {
	if err != nil {
		fmt.Println("failed:", err) // at once, since a kill could cut the panic short
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// report writes one line to the supervisor, in one system call.
func report(words ...any) { must(fmt.Println(words...)) }

// work makes visits until its input ends.
func work() error {
	debug.SetTraceback("all")
	w := &worker{domain: must(weft.Open(nil)), card: card{Incarnation: *incarnation, Spared: *slot < spared}}
	w.listen()
	check(w.card.publish(cardPath(*directory, *slot)))
	report("ready")
	var over atomic.Bool
	var visiting sync.WaitGroup
	for i := range uint64(callers) {
		visiting.Go(func() {
			for d := newDice(*seed, *incarnation, i); !over.Load(); {
				w.visit(d.split())
			}
		})
	}
	must(io.Copy(io.Discard, os.Stdin))
	over.Store(true)
	visiting.Wait()
	report("done")
	select {} // it serves the others until it is killed
}

func (w *worker) listen() {
	var server *weft.Endpoint
	server = must(w.domain.NewEndpoint(&weft.EndpointConfig{Accept: func(p *weft.Peer) error {
		go w.serve(server, p)
		return nil
	}}))
	letterbox := must(w.domain.NewEndpoint(nil))
	go w.readLetters(letterbox, newDice(*seed, *incarnation, callers))
	w.card.Tickets = must(w.domain.Alloc(ticketBytes, weft.RemoteRead|weft.RemoteWrite)).Key()
	for i, way := range ways {
		streams := must(stream.Listen(way, nil))
		go serveStreams(streams)
		w.card.Endpoint[i], w.card.Stream[i] = must(server.Listen(way)).Addr().String(), streams.Addr().String()
		w.card.Letterbox[i] = must(letterbox.Listen(way)).Addr().String()
	}
	w.listenForRPC()
	w.listenForGRPC()
	if *slot == anchor {
		host := must(queue.NewHost(w.domain, nil))
		must(host.NewClient().Create(context.Background(), queueName, &queue.Config{MaxItems: 256, MaxBytes: 8 << 20}))
		for i, way := range ways {
			w.card.Queues[i] = must(host.Listen(way)).Addr().String()
		}
	}
}

func (w *worker) visit(d dice) {
	activity, place := activities[d.IntN(len(activities))], d.IntN(*workers)
	if activity.name == "queue" {
		place = anchor
	}
	host, ok := readCard(cardPath(*directory, place))
	if !ok {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	v := &visit{worker: w, dice: d, ctx: ctx, host: host, way: d.IntN(len(ways))}
	what := fmt.Sprintf("%s of worker %d at worker %d, over %s", activity.name, *incarnation, host.Incarnation, ways[v.way])
	defer time.AfterFunc(patience, func() { check(errors.New("hung: " + what)) }).Stop()
	err := activity.do(v)
	reportKinds()
	now, _ := readCard(cardPath(*directory, place))
	switch {
	case err == nil:
		report("visit", activity.name, "whole")
	case errors.Is(err, errCorrupt) || errors.Is(err, weft.ErrProtocol):
		check(fmt.Errorf("%s: %w", what, err))
	case now.Incarnation != host.Incarnation:
		report("visit", activity.name, "killed")
	case v.cut.Load() && errors.Is(err, net.ErrClosed):
		report("visit", activity.name, "closed")
	default:
		check(fmt.Errorf("%s has failed without a cause: %w", what, err))
	}
}

// mayCut now and then closes c soon, from another goroutine. The result closes it in any case.
func (v *visit) mayCut(c io.Closer) (finish func()) {
	after := 2 * patience
	if v.oneIn(5) {
		after = 8 * v.soon()
	}
	cut := time.AfterFunc(after, func() {
		v.cut.Store(true)
		_ = c.Close() // what that drops is not missed
	})
	return func() {
		cut.Stop()
		_ = c.Close()
	}
}
