//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"runtime"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

// A placement says where, and in what company, the two ends of a Weft trial run.
type placement struct {
	cpus       []int // of the server and the client; nil for wherever the scheduler likes
	oneP       bool
	tcp        bool
	service    service // in the place of weft perf
	shape      shape   // likewise
	hogs       int     // processes that only compute, placed as the server is
	bystanders int     // idle connections between the two ends

	// serverConfig reaches the server as JSON, so it can set plain fields, but not TLS, RDMA or Logger.
	serverConfig weft.Config
}

const (
	serverSide = iota
	clientSide
)

func weftAt(name string, where placement) contender { return contender{name, where.measure} }

func baseline(name string, where placement) contender {
	return contender{name, func(ctx context.Context, t perf.Trial) (perf.Result, error) {
		if t.Test == perf.Visit || t.Test.Remote() && where.tcp {
			t.Test = perf.Bandwidth
		}
		t.Baseline = true
		return where.measure(ctx, t)
	}}
}

func (p placement) address() string {
	if p.tcp {
		return "tcp://127.0.0.1:0"
	}
	return "shm://"
}

func (p placement) transport() string {
	if p.tcp {
		return "TCP"
	}
	return "shm"
}

func (p placement) measure(ctx context.Context, t perf.Trial) (perf.Result, error) {
	return runTrial[perf.Result](ctx, p, t)
}

// runTrial runs one trial in new processes, and returns what the client printed.
func runTrial[T any](ctx context.Context, p placement, t perf.Trial) (result T, err error) {
	err = p.withServer(ctx, t, func(addr string) error {
		result, err = runRole[T](ctx, p, role{
			Name: "client", Addr: addr, Service: p.service, Shape: p.shape, Trial: t, Time: *trialTime, Bystanders: p.bystanders,
		})
		return err
	})
	return result, err
}

// withServer calls f while a server and the hogs run.
func (p placement) withServer(ctx context.Context, t perf.Trial, f func(addr string) error) (err error) {
	var server *perf.Child
	for i := range p.hogs + 1 {
		r := role{Name: "hog"}
		if i == p.hogs {
			r = role{Name: "server", Addr: p.address(), Service: p.service, Shape: p.shape, Trial: t, Config: p.serverConfig}
		}
		if server, err = p.start(ctx, serverSide, r); err != nil {
			return err
		}
		defer func(c *perf.Child) { err = errors.Join(err, c.Stop()) }(server)
	}
	return f(server.Addr)
}

// start starts a role that runs until it is stopped.
func (p placement) start(ctx context.Context, side int, r role) (child *perf.Child, err error) {
	cmd, err := p.command(ctx, r)
	if err != nil {
		return nil, err
	}
	err = p.on(side, func() error {
		child, err = perf.StartServer(cmd)
		return err
	})
	return child, err
}

// runRole runs a role on the client's side to its end, and returns what it printed.
func runRole[T any](ctx context.Context, p placement, r role) (result T, err error) {
	cmd, err := p.command(ctx, r)
	if err != nil {
		return result, err
	}
	var out bytes.Buffer
	cmd.Stdout = &out
	if err := p.on(clientSide, cmd.Run); err != nil {
		return result, err
	}
	return result, json.Unmarshal(out.Bytes(), &result)
}

func (p placement) command(ctx context.Context, r role) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(r) //nolint:staticcheck // Config.TLS, which JSON cannot hold, is nil
	cmd := exec.CommandContext(ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), roleVariable+"="+string(text)), os.Stderr
	if p.oneP {
		cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
	}
	return cmd, err
}

func (p placement) on(side int, start func() error) error {
	if p.cpus == nil {
		return start()
	}
	return onCPU(p.cpus[side], start)
}

// onCPU calls start on a thread that is confined to one CPU, as the processes that it starts then are.
func onCPU(cpu int, start func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // the thread ends with the goroutine
		err := perf.PinThread(cpu)
		if err == nil {
			err = start()
		}
		result <- err
	}()
	return <-result
}
