//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

// A shape is a pattern of traffic that has its own server and client, in the place of those of weft perf.
type shape struct {
	Name           shapeName
	Peers          int     // of fanIn
	CallsPerSecond int     // of paced
	Sharing        sharing // of the cores role
	Source         source  // of oneWay
	Touched        bool    // its sender writes each message, and its receiver reads it
}

type shapeName string

const (
	dispatcher  shapeName = "dispatcher"
	postedAhead shapeName = "posted ahead"
	fanIn       shapeName = "fan-in"
	paced       shapeName = "paced"
	oneWay      shapeName = "one way"
	inBatches   shapeName = "in batches"
	fileGet     shapeName = "Get from a file"
	filePread   shapeName = "pread"
)

// A node is a domain with one endpoint.
type node struct {
	*weft.Endpoint
	domain *weft.Domain
}

// withNode calls f with a new node, and then closes it.
func withNode(cfg *weft.Config, f func(node) error) error {
	d, err := weft.Open(cfg)
	if err != nil {
		return err
	}
	e, err := d.NewEndpoint(nil)
	if err == nil {
		err = f(node{e, d})
	}
	return errors.Join(err, d.Close())
}

// serveShape serves one client, and returns when ctx ends.
func (r role) serveShape(ctx context.Context) error {
	if r.Trial.Baseline {
		return r.serveSocket(ctx)
	}
	return withNode(&r.Config, func(n node) error {
		l, err := n.Listen(r.Addr)
		if err != nil {
			return err
		}
		perf.Announce(os.Stdout)(l.Addr().String())
		if err := r.serveWeft(ctx, n); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

func (r role) serveWeft(ctx context.Context, n node) error {
	size := int(r.Trial.Size)
	switch r.Shape.Name {
	case dispatcher:
		return serveClaims(ctx, n)
	case postedAhead:
		return echoPostedAhead(ctx, n, size)
	case fanIn:
		return receiveFanIn(ctx, n, size)
	case paced:
		return echoPaced(ctx, n, size)
	case oneWay:
		return r.Shape.receiveOneWay(ctx, n, size)
	case inBatches:
		return receiveBatches(ctx, n, size)
	case fileGet, filePread:
		return serveFile(ctx, n, r.Trial.Size)
	}
	return fmt.Errorf("there is no shape %q", r.Shape.Name)
}

func (r role) serveSocket(ctx context.Context) error {
	l, err := new(net.ListenConfig).Listen(ctx, "unix", "@weft-versus/"+rand.Text())
	if err != nil {
		return err
	}
	perf.Announce(os.Stdout)(l.Addr().String())
	go func() { // the client reports a failure, since its connection closes
		conn, err := l.Accept()
		if err != nil {
			return
		}
		defer func() { _ = conn.Close() }()
		switch r.Shape.Name {
		case dispatcher:
			serveFrames(conn)
		case paced:
			echoPacedSocket(conn, int(r.Trial.Size))
		}
	}()
	<-ctx.Done()
	return l.Close()
}

// measureShape is the client, which prints its result.
func (r role) measureShape(ctx context.Context) error {
	if r.Trial.Baseline {
		return r.measureSocket(ctx)
	}
	return withNode(&r.Config, func(n node) error {
		server, err := n.Dial(ctx, r.Addr)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() { // a wildcard receive would wait for ever for a server that has failed
			<-server.Done()
			cancel()
		}()
		switch r.Shape.Name {
		case dispatcher:
			return report(r.timeCalls(ctx, dispatchClaims(n, server)))
		case postedAhead:
			return report(r.timePostedAhead(ctx, n, server))
		case fanIn:
			return report(r.timeFanIn(ctx, n))
		case paced:
			return report(r.timePaced(weftExchange(ctx, n, server)))
		case oneWay:
			return report(r.timeOneWay(ctx, n, server))
		case inBatches:
			return report(r.timeBatches(ctx, n, server))
		case fileGet:
			return report(r.timeFileGet(ctx, n, server))
		case filePread:
			return report(r.timePread())
		}
		return fmt.Errorf("there is no shape %q", r.Shape.Name)
	})
}

func (r role) measureSocket(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", r.Addr)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	switch r.Shape.Name {
	case dispatcher:
		return report(r.timeCalls(ctx, dispatchFrames(conn)))
	case paced:
		return report(r.timePaced(socketExchange(conn)))
	}
	return fmt.Errorf("the shape %q does not run on a socket", r.Shape.Name)
}

// stepsPerClockRead keeps the cost of reading the clock out of the figures.
const stepsPerClockRead = 256

// repeat calls step for about the given time, and returns how often.
func repeat(duration time.Duration, step func() error) (steps int, err error) {
	for start := time.Now(); steps == 0 || time.Since(start) < duration; steps += stepsPerClockRead {
		for range stepsPerClockRead {
			if err := step(); err != nil {
				return 0, err
			}
		}
	}
	return steps, nil
}

// timeRound runs a round to warm up, and then times another. A round returns its number of messages.
func (r role) timeRound(round func(time.Duration) (int, error)) (perf.Result, error) {
	if _, err := round(r.Time / 3); err != nil {
		return perf.Result{}, err
	}
	start := time.Now()
	messages, err := round(r.Time)
	rate := float64(messages) / time.Since(start).Seconds()
	return perf.Result{Messages: messages, MeanNanos: 1e9 / rate, MessagesPerSec: rate, BytesPerSec: rate * float64(r.Trial.Size)}, err
}
