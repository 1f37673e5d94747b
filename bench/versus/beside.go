//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/rpc"
)

// A nuisance is a call that could hold up others. It has their connection and their method, so the server cannot see it coming.
type nuisance string

const (
	sleeping   nuisance = "a handler that sleeps"
	spinning   nuisance = "a handler that spins"
	spinningOn nuisance = "a handler that spins for long"
	slowStream nuisance = "a stream that is not read"
	hugeBody   nuisance = "a body of 64 MiB"
)

var nuisances = []nuisance{sleeping, spinning, spinningOn, slowStream, hugeBody}

const (
	nuisanceTime   = 5 * time.Millisecond
	longTime       = 100 * time.Millisecond
	nuisanceRounds = 100
	// quietCalls come between two nuisances, and let the method count as quick again.
	quietCalls = 500
)

// besideTimes has the times of all calls that were made during a nuisance, and of the longest during each.
type besideTimes struct{ All, Longest trips }

func besideRow(c calls) row {
	name := fmt.Sprintf("calls: rpc, %s, beside %s", c.placement().transport(), c.Beside)
	return row{name, func(ctx context.Context) ([]line, error) {
		times, err := runCalls[besideTimes](ctx, c, "bystander", perf.Trial{})
		if err != nil {
			return nil, err
		}
		l := line{weft: times.All.String(), peer: "the longest during each: " + times.Longest.String()}
		if c.Beside != slowStream && c.Beside != hugeBody {
			l.target, l.verdict = "p99 ≤ "+perf.FormatNanos(float64(answerGoal)), verdict(times.All.p99() <= answerGoal)
		}
		return []line{l}, nil
	}}
}

func (n nuisance) serve(ctx context.Context, r *rpc.Request) error {
	switch n {
	case sleeping:
		time.Sleep(nuisanceTime)
	case spinning:
		compute(nuisanceTime)
	case spinningOn:
		compute(longTime)
	case slowStream:
		<-ctx.Done()
	case hugeBody:
		_, err := r.Body(ctx)
		return err
	}
	return nil
}

func (n nuisance) call(ctx context.Context, c *rpc.Client, huge []byte) error {
	request := rpc.Message{Header: []byte(n)}
	if n == hugeBody {
		request.Body = huge
	}
	if n != slowStream {
		return c.Call(ctx, "echo", request, nil)
	}
	ctx, cancel := context.WithTimeout(ctx, nuisanceTime)
	defer cancel()
	s, err := c.Open(ctx, "echo", request)
	for err == nil {
		err = s.Send(rpc.Message{Body: huge[:1<<10]})
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) { // whichever end has noticed the deadline first
		return nil
	}
	return err
}

func (r role) timeBeside(ctx context.Context) (times besideTimes, err error) {
	err = withDomain(func(d *weft.Domain) error {
		c, err := rpc.NewClient(d, r.Addr, nil)
		huge := slices.Repeat([]byte{1}, 64<<20)
		for i := 0; i < nuisanceRounds && err == nil; i++ {
			err = times.round(ctx, c, func() error { return r.Calls.Beside.call(ctx, c, huge) })
		}
		return err
	})
	slices.Sort(times.All)
	slices.Sort(times.Longest)
	return times, err
}

// round makes calls without a pause, and times those during one nuisance.
func (t *besideTimes) round(ctx context.Context, c *rpc.Client, nuisance func() error) (err error) {
	request, reply := rpc.Message{Body: make([]byte, 64)}, new(rpc.Message)
	for i := 0; i < quietCalls && err == nil; i++ {
		err = c.Call(ctx, "echo", request, reply)
	}
	var begun atomic.Bool
	ended := make(chan error, 1)
	go func() {
		begun.Store(true)
		ended <- nuisance()
	}()
	var longest time.Duration
	for err == nil && len(ended) == 0 {
		start := time.Now()
		err = c.Call(ctx, "echo", request, reply)
		if took := time.Since(start); begun.Load() {
			t.All, longest = append(t.All, took), max(longest, took)
		}
	}
	t.Longest = append(t.Longest, longest)
	return errors.Join(err, <-ended)
}
