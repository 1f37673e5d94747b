//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

// roleVariable makes this program one of the processes of a trial. It holds a role as JSON.
const roleVariable = "WEFT_VERSUS_ROLE"

type role struct {
	Name       string
	Addr       string
	Trial      perf.Trial
	Service    service
	Shape      shape
	Config     weft.Config // of this process's domain
	Flow       flow
	Calls      calls
	Time       time.Duration
	Bystanders int
}

func play(ctx context.Context, text string) error {
	var r role
	if err := json.Unmarshal([]byte(text), &r); err != nil {
		return err
	}
	switch r.Name {
	case "server":
		return r.serve(perf.WhileParentLives(ctx))
	case "hog":
		perf.Announce(os.Stdout)("nothing")
		for ctx = perf.WhileParentLives(ctx); ctx.Err() == nil; {
			continue
		}
		return nil
	case "client":
		if r.Service.Protocol != "" {
			return report(r.Service.measure(ctx, r.Trial, r.Addr, r.Time))
		}
		if r.Shape.Name != "" {
			return r.measureShape(ctx)
		}
		return withClient(ctx, r, r.measure)
	case "call server":
		return r.serveCalls(perf.WhileParentLives(ctx))
	case "callers":
		return report(r.timeCallers(ctx))
	case "bystander":
		return report(r.timeBeside(ctx))
	case "rank":
		return r.beRank(ctx)
	case "cores":
		return report(r.timeCores(ctx))
	case "saturator":
		return withClient(perf.WhileParentLives(ctx), r, r.saturate)
	case "prober":
		return withClient(ctx, r, r.probe)
	case "queue host":
		return r.hostQueues(perf.WhileParentLives(ctx))
	case "consumer":
		return r.consume(perf.WhileParentLives(ctx), nil)
	case "producer":
		return report(r.produce(ctx))
	case "idle peers":
		return standIdle(ctx)
	case "idle streams":
		return streamsIdle(ctx)
	}
	return fmt.Errorf("there is no role %q", r.Name)
}

func (r role) serve(ctx context.Context) error {
	switch {
	case r.Service.Protocol != "":
		return r.Service.serve(ctx, r.Trial)
	case r.Shape.Name != "":
		return r.serveShape(ctx)
	}
	return perf.Serve(ctx, &r.Config, r.Addr, perf.Announce(os.Stdout))
}

func withClient(ctx context.Context, r role, f func(context.Context, *perf.Client) error) error {
	c, err := perf.Connect(ctx, &r.Config, r.Addr)
	if err != nil {
		return err
	}
	return errors.Join(f(ctx, c), c.Close())
}

func (r role) measure(ctx context.Context, c *perf.Client) error {
	crowd, err := c.Domain().NewEndpoint(nil)
	if err == nil {
		err = dialMany(ctx, crowd, r.Addr, r.Bystanders)
	}
	if err != nil {
		return err
	}
	return report(c.Measure(ctx, r.Trial, r.Time))
}

func dialMany(ctx context.Context, e *weft.Endpoint, addr string, n int) (err error) {
	for i := 0; i < n && err == nil; i++ {
		_, err = e.Dial(ctx, addr)
	}
	return err
}

func report[T any](result T, err error) error {
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}
