package rpc

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/weft/weft"
)

// A dialer connects a Client. The calls that need a connection share one attempt, and there is none while no call does.
type dialer struct {
	client     *Client
	addr       string
	persists   bool
	maxBackoff time.Duration

	mu        sync.Mutex
	current   *attempt
	backoff   time.Duration
	notBefore time.Time
	lastErr   error // of the latest attempt, if it has failed
}

type attempt struct {
	done chan struct{}
	conn *conn
	err  error
}

const (
	minBackoff        = 5 * time.Millisecond
	defaultMaxBackoff = time.Second
)

func (d *dialer) connect(ctx context.Context) (*conn, *Error) {
	for {
		if d.client.host.ctx.Err() != nil {
			return nil, errClosed.undelivered()
		}
		if ctx.Err() != nil {
			return nil, d.gaveUp(ctx)
		}
		a := d.join()
		select {
		case <-ctx.Done():
			continue
		case <-a.done:
		}
		switch {
		case a.err == nil:
			return a.conn, nil
		case !d.persists && d.client.host.ctx.Err() == nil:
			return nil, d.describe(a.err).undelivered()
		}
	}
}

func (d *dialer) describe(err error) *Error {
	code := Unavailable
	if errors.Is(err, weft.ErrDenied) && !errors.Is(err, weft.ErrPeerLost) { // both mean that the server closed before it decided
		code = PermissionDenied
	}
	return wrap(code, err)
}

// gaveUp names the reason for which there is no connection, if one is known.
func (d *dialer) gaveUp(ctx context.Context) *Error {
	failure := contextError(ctx).undelivered()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lastErr != nil {
		failure.Message += fmt.Sprintf(", after: %v", d.lastErr)
	}
	return failure
}

// join returns the attempt in progress, or starts one.
func (d *dialer) join() *attempt {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.current != nil {
		return d.current
	}
	a := &attempt{done: make(chan struct{}), conn: d.client.conn.Load()}
	if a.conn.takesCalls() {
		close(a.done)
		return a
	}
	d.current = a
	go d.run(a, time.Until(d.notBefore))
	return a
}

func (d *dialer) run(a *attempt, delay time.Duration) {
	defer close(a.done)
	a.conn, a.err = d.dial(delay)
	d.mu.Lock()
	defer d.mu.Unlock()
	if a.err == nil {
		d.backoff = 0
		d.client.conn.Store(a.conn)
		go a.conn.serve()
	}
	d.backoff = min(max(2*d.backoff, minBackoff), d.maxBackoff)
	d.notBefore = time.Now().Add(d.backoff - rand.N(d.backoff/4+1)) // so that the clients of a server do not all come at once
	d.current, d.lastErr = nil, a.err
}

func (d *dialer) dial(delay time.Duration) (*conn, error) {
	h := d.client.host
	select {
	case <-time.After(delay):
	case <-h.ctx.Done():
	}
	p, err := h.endpoint.Dial(h.ctx, d.addr)
	if err != nil {
		return nil, err
	}
	c := newConn(h, p)
	if err := c.awaitHello(); err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", d.addr, err)
	}
	return c, nil
}
