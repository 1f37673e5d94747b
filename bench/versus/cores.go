//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

// A sharing says what the connections of the cores shape have in common. Each belongs to one goroutine, which sends on
// one end and receives on the other.
type sharing string

const (
	domainEach sharing = "a domain each"
	oneDomain  sharing = "one domain"
	onePair    sharing = "one pair of endpoints"
)

const loopCount = 2

// at returns a contender that runs in one process.
func (s sharing) at(where placement) contender {
	return contender{string(s), func(ctx context.Context, t perf.Trial) (perf.Result, error) {
		r := role{Name: "cores", Addr: where.address(), Shape: shape{Sharing: s}, Trial: t, Time: *trialTime, Config: where.serverConfig}
		return runRole[perf.Result](ctx, where, r)
	}}
}

// An endpointPair is an endpoint that dials and one that listens, in one domain.
type endpointPair struct {
	sender, receiver *weft.Endpoint
	addr             string
}

func newEndpointPair(d *weft.Domain, addr string) (p endpointPair, err error) {
	if p.sender, err = d.NewEndpoint(nil); err != nil {
		return p, err
	}
	if p.receiver, err = d.NewEndpoint(nil); err != nil {
		return p, err
	}
	l, err := p.receiver.Listen(addr)
	if err == nil {
		p.addr = l.Addr().String()
	}
	return p, err
}

// A loop sends one message on its connection and receives it.
type loop func() error

func (p endpointPair) newLoop(ctx context.Context, size int) (loop, error) {
	to, err := p.sender.Dial(ctx, p.addr)
	if err == nil {
		err = to.Send(ctx, 0, nil)
	}
	if err != nil {
		return nil, err
	}
	first, err := p.receiver.Recv(ctx, weft.Any(), nil) // it tells which peer is the other end
	from, out, in := weft.Match{From: first.From}, bytes.Repeat([]byte{1}, size), make([]byte, size)
	return func() error {
		if err := to.Send(ctx, 0, out); err != nil {
			return err
		}
		_, err := p.receiver.Recv(ctx, from, in)
		return err
	}, err
}

func (r role) timeCores(ctx context.Context) (_ perf.Result, err error) {
	var (
		domain *weft.Domain
		ends   endpointPair
		loops  [loopCount]loop
	)
	for i := range loops {
		if i == 0 || r.Shape.Sharing == domainEach {
			if domain, err = weft.Open(&r.Config); err != nil {
				return perf.Result{}, err
			}
			defer func(d *weft.Domain) { err = errors.Join(err, d.Close()) }(domain)
		}
		if i == 0 || r.Shape.Sharing != onePair {
			if ends, err = newEndpointPair(domain, r.Addr); err != nil {
				return perf.Result{}, err
			}
		}
		if loops[i], err = ends.newLoop(ctx, int(r.Trial.Size)); err != nil {
			return perf.Result{}, err
		}
	}
	return r.timeRound(func(duration time.Duration) (int, error) { return runLoops(loops[:], duration) })
}

// runLoops gives each loop a goroutine, and returns the sum of their messages.
func runLoops(loops []loop, duration time.Duration) (int, error) {
	var running sync.WaitGroup
	var total atomic.Int64
	failures := make([]error, len(loops))
	for i, l := range loops {
		running.Go(func() {
			messages, err := repeat(duration, l)
			total.Add(int64(messages))
			failures[i] = err
		})
	}
	running.Wait()
	return int(total.Load()), errors.Join(failures...)
}
