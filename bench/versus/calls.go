//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/rpc"
)

// calls says how the calls of a trial are made.
type calls struct {
	Library library
	TCP     bool
	Work    time.Duration // for which each handler of package rpc computes
	Beside  nuisance      // of the bystander role
}

type library string

const (
	weftRPC  library = "rpc"
	weftGRPC library = "weftgrpc"
	grpcGo   library = "grpc-go"
)

func callRows() []row {
	all := []row{
		rpcRow("calls", false, 64, 1, 15),
		rpcRow("calls", false, 64, 64, 1.5),
		rpcRow("calls", false, 64<<10, 64, 3),
		rpcRow("calls", false, 1<<20, 8, 2.5),
		rpcRow("calls", true, 64, 1, 2),
		rpcRow("calls", true, 64, 64, 0.7),
		rpcRow("calls", true, 64<<10, 64, 0.9),
		timesAsFast("calls: rpc, 8 B latency", perf.Trial{Test: perf.Latency, Size: 8}, contender{"rpc", halfACall}, ucxCall, target{}),
	}
	all = append(all, grpcRows()...)
	for _, n := range nuisances {
		for _, tcp := range []bool{false, true} {
			all = append(all, besideRow(calls{Library: weftRPC, TCP: tcp, Beside: n}))
		}
	}
	return slices.Concat(all, callSweepRows(), grpcSweepRows())
}

// callSweepRows has the points between the others, where a sudden loss of speed would show.
func callSweepRows() (all []row) {
	const group = "call sweep"
	for _, tcp := range []bool{false, true} {
		for _, callers := range []int{2, 4, 8, 16, 256} {
			all = append(all, rpcRow(group, tcp, 64, callers, 0))
		}
		for _, size := range []perf.Size{1 << 10, 4 << 10, 14 << 10, 17 << 10, 64 << 10, 256 << 10, 257 << 10, 1 << 20} {
			for _, callers := range []int{1, 8, 64} {
				all = append(all, rpcRow(group, tcp, size, callers, 0))
			}
		}
	}
	for _, work := range []time.Duration{5 * time.Microsecond, 15 * time.Microsecond, 50 * time.Microsecond} {
		for _, callers := range []int{1, 64} {
			t, working := perf.Trial{Test: perf.Callers, Size: 64, Callers: callers}, calls{Library: weftRPC, Work: work}
			all = append(all, timesAsFast(fmt.Sprintf("%s, handlers of %v", working.rowName(group, t), work), t,
				working.contender(), contender{"the work alone", working.alone}, target{}))
		}
	}
	return all
}

func rpcRow(group string, tcp bool, size perf.Size, callers int, goal float64) row {
	t, c := perf.Trial{Test: perf.Callers, Size: size, Callers: callers}, calls{Library: weftRPC, TCP: tcp}
	return timesAsFast(c.rowName(group, t), t, c.contender(), baseline("hand-batched socket", c.placement()), target{goal, goal})
}

func (c calls) rowName(group string, t perf.Trial) string {
	name := fmt.Sprintf("%s: %s, %s, %v, %d caller", group, c.Library, c.placement().transport(), t.Size, t.Callers)
	if t.Callers > 1 {
		name += "s"
	}
	return name
}

func (c calls) placement() placement { return placement{tcp: c.TCP} }

func (c calls) contender() contender {
	return contender{string(c.Library), func(ctx context.Context, t perf.Trial) (perf.Result, error) {
		return runCalls[perf.Result](ctx, c, "callers", t)
	}}
}

// alone is what one core would do if a call cost nothing.
func (c calls) alone(context.Context, perf.Trial) (perf.Result, error) {
	return perf.Result{MeanNanos: float64(c.Work), P99Nanos: float64(c.Work), MessagesPerSec: 1 / c.Work.Seconds()}, nil
}

// halfACall is a latency as UCX reports it.
func halfACall(ctx context.Context, t perf.Trial) (perf.Result, error) {
	r, err := calls{Library: weftRPC}.contender().measure(ctx, perf.Trial{Test: perf.Callers, Size: t.Size, Callers: 1})
	return perf.Result{MeanNanos: r.MeanNanos / 2}, err
}

// runCalls runs a server and a client in new processes, and returns what the client printed.
func runCalls[T any](ctx context.Context, c calls, client string, t perf.Trial) (result T, err error) {
	where := c.placement()
	server, err := where.start(ctx, serverSide, role{Name: "call server", Calls: c})
	if err != nil {
		return result, err
	}
	result, err = runRole[T](ctx, where, role{Name: client, Addr: server.Addr, Calls: c, Trial: t, Time: *trialTime})
	return result, errors.Join(err, server.Stop())
}

func withDomain(f func(*weft.Domain) error) error {
	d, err := weft.Open(nil)
	if err != nil {
		return err
	}
	return errors.Join(f(d), d.Close())
}

func (r role) serveCalls(ctx context.Context) error {
	return withDomain(func(d *weft.Domain) error {
		addr, err := r.Calls.listen(d)
		if err == nil {
			perf.Announce(os.Stdout)(addr)
			<-ctx.Done()
		}
		return err
	})
}

func (c calls) listen(d *weft.Domain) (addr string, err error) {
	if c.Library == weftRPC {
		return c.listenRPC(d)
	}
	return c.listenGRPC(d)
}

func (c calls) listenRPC(d *weft.Domain) (addr string, err error) {
	s, err := rpc.NewServer(d, nil)
	if err != nil {
		return "", err
	}
	s.Handle("echo", c.echo)
	l, err := s.Listen(c.placement().address())
	if err != nil {
		return "", err
	}
	return l.Addr().String(), nil
}

func (c calls) echo(ctx context.Context, r *rpc.Request) error {
	if len(r.Header) > 0 {
		return nuisance(r.Header).serve(ctx, r)
	}
	body, err := r.Body(ctx)
	if err != nil {
		return err
	}
	if c.Work > 0 {
		compute(c.Work)
	}
	return r.Reply(ctx, rpc.Message{Body: body})
}

func compute(duration time.Duration) {
	for start := time.Now(); time.Since(start) < duration; {
		continue
	}
}

func (r role) timeCallers(ctx context.Context) (result perf.Result, err error) {
	err = withDomain(func(d *weft.Domain) error {
		call, err := r.Calls.dial(d, r.Addr)
		if err == nil {
			result, err = perf.MeasureCalls(ctx, r.Trial, r.Time, call)
		}
		return err
	})
	return result, err
}

func (c calls) dial(d *weft.Domain, addr string) (perf.Call, error) {
	if c.Library == weftRPC {
		return dialRPC(d, addr)
	}
	return c.dialGRPC(d, addr)
}

func dialRPC(d *weft.Domain, addr string) (perf.Call, error) {
	c, err := rpc.NewClient(d, addr, nil)
	return func(ctx context.Context, _ uint64, request, buf []byte) (int, error) {
		reply := rpc.Message{Body: buf}
		err := c.Call(ctx, "echo", rpc.Message{Body: request}, &reply)
		return len(reply.Body), err
	}, err
}
