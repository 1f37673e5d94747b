package perf

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"github.com/weft/weft"
)

var errNoSocket = errors.New("the two ends share neither an abstract Unix socket nor loopback")

// A Client is the measuring end.
type Client struct {
	domain *weft.Domain
	cfg    *weft.Config
	stream net.Conn // nil until a trial needs it
	addr   string
	weft   *weftPath
	socket net.Conn // nil if the server's cannot be reached

	serverHasCallers, serverHasOperations bool

	stuck bool // a check has been abandoned inside Weft
}

// Connect dials a server.
func Connect(ctx context.Context, cfg *weft.Config, addr string) (*Client, error) {
	d, err := weft.Open(cfg)
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg, domain: d, addr: addr}
	if err := c.connect(ctx); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return c, nil
}

func (c *Client) connect(ctx context.Context) error {
	e, err := c.domain.NewEndpoint(&weft.EndpointConfig{Name: clientName})
	if err != nil {
		return err
	}
	p, err := e.Dial(ctx, c.addr)
	if err != nil {
		return err
	}
	if name := p.Info().Name; name != serverName {
		return fmt.Errorf("the listener there is not weft perf, but %q", name)
	}
	if c.weft, err = newWeftPath(c.domain, e, p); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkLimit)
	defer cancel()
	hello, err := hear[welcome](ctx, c.weft)
	if err != nil {
		return fmt.Errorf("waiting for the other end's first message: %w", err)
	}
	c.serverHasCallers, c.serverHasOperations = hello.Callers, hello.Operations
	c.socket, c.stream = nil, nil // HasSocket tells
	if hello.Socket != "" {
		c.socket, _ = new(net.Dialer).DialContext(ctx, "unix", socketPrefix+hello.Socket)
	} else if hello.Port != 0 && p.Info().RemoteAddr.Addr().IsLoopback() {
		c.socket, _ = new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", hello.Port))
	}
	return nil
}

func (c *Client) reconnect(ctx context.Context) error {
	c.closeConns()
	if err := c.weft.endpoint.Close(); err != nil {
		return err
	}
	return c.connect(ctx)
}

// Domain returns the domain on which the client runs.
func (c *Client) Domain() *weft.Domain { return c.domain }

// Info says how the server is reached.
func (c *Client) Info() weft.PeerInfo { return c.weft.peer.Info() }

// HasSocket reports whether trials can use a plain socket. They cannot between network namespaces.
func (c *Client) HasSocket() bool { return c.socket != nil }

// Close disconnects.
func (c *Client) Close() error {
	if c.stuck {
		return nil // closing might hang too, and then no report would be printed
	}
	c.closeConns()
	return c.domain.Close()
}

func (c *Client) closeConns() {
	for _, conn := range []net.Conn{c.socket, c.stream} {
		if conn != nil {
			_ = conn.Close()
		}
	}
}

// Measure runs a trial for about the given time, after a warm-up of about a third of that.
func (c *Client) Measure(ctx context.Context, t Trial, duration time.Duration) (Result, error) {
	if err := t.check(); err != nil {
		return Result{}, err
	}
	if t.Test.Remote() {
		return c.measureMemory(ctx, t, duration)
	}
	if t.Test == Callers {
		return c.measureCalls(ctx, t, duration)
	}
	r, err := c.newRun(ctx, t)
	if err != nil {
		return Result{}, err
	}
	defer context.AfterFunc(ctx, c.closeConns)()
	count, err := warmUp(duration, func(count int) (time.Duration, error) { return r.round(ctx, count) })
	if err != nil {
		return Result{}, err
	}
	return r.measure(ctx, count)
}

// warmUp runs ever longer rounds, and returns the count for one that takes about the given time.
func warmUp(duration time.Duration, round func(count int) (time.Duration, error)) (int, error) {
	for count := 1; ; count *= 2 {
		if elapsed, err := round(count); err != nil || elapsed >= duration/6 {
			return max(1, int(float64(count)*float64(duration)/float64(elapsed))), err
		}
	}
}

// Saturate runs the ping-pong of a latency trial without a pause, until ctx ends.
func (c *Client) Saturate(ctx context.Context, t Trial) error {
	r, err := c.newRun(ctx, t)
	if err == nil {
		err = r.begin(ctx, math.MaxInt)
	}
	if err == nil {
		err = r.via.pingPong(ctx, r.in, r.out, 0, math.MaxInt)
	}
	return err
}

// Probe times count whole round trips of a latency trial, with a pause before each, and returns them sorted.
func (c *Client) Probe(ctx context.Context, t Trial, count int, pause time.Duration) ([]time.Duration, error) {
	r, err := c.newRun(ctx, t)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, c.closeConns)()
	err = r.begin(ctx, count)
	trips := make([]time.Duration, count)
	for i := 0; i < count && err == nil; i++ {
		time.Sleep(pause)
		trips[i], err = r.timeTrip(ctx, i)
	}
	if err != nil {
		return nil, err
	}
	slices.Sort(trips)
	return trips, c.await(ctx)
}

// answer waits for the server's next answer.
func (c *Client) answer(ctx context.Context) (answer, error) {
	a, err := hear[answer](ctx, c.weft)
	if err == nil && a.Problem != "" {
		err = fmt.Errorf("the other end failed: %q", a.Problem)
	}
	return a, err
}

func (c *Client) await(ctx context.Context) error {
	_, err := c.answer(ctx)
	return err
}

// explain adds to an error what the server said of it, if it has given up.
func (c *Client) explain(ctx context.Context, err error) error {
	if _, said := c.weft.endpoint.Probe(weft.Match{From: c.weft.peer, Tag: tagControl}); said {
		return errors.Join(c.await(ctx), err)
	}
	return err
}
