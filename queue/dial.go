package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/queue/codec"
)

// The pause between two attempts to reconnect doubles from the first of these to the second.
const (
	firstRedialPause = 10 * time.Millisecond
	lastRedialPause  = 500 * time.Millisecond
)

// Dial connects to the host that listens at addr, from an endpoint of its own, as [weft.Endpoint.Dial] does. It tries once,
// whatever [ClientConfig.Reconnect] says. Closing the client leaves d open, and closing d ends the client.
func Dial(ctx context.Context, d *weft.Domain, addr string, cfg *ClientConfig) (*Client, error) {
	cfg = cmp.Or(cfg, &ClientConfig{})
	switch {
	case d == nil:
		return nil, errNoDomain
	case cfg.Grace < 0:
		return nil, codec.Because(weft.ErrOutOfRange, "Grace is negative")
	case cfg.Reconnect < 0:
		return nil, codec.Because(weft.ErrOutOfRange, "Reconnect is negative")
	}
	if err := codec.CheckClientName(cfg.Name); err != nil {
		return nil, err
	}
	endpoint, err := d.NewEndpoint(&weft.EndpointConfig{Name: codec.Protocol, MaxMessage: codec.MaxMessage})
	if err != nil {
		return nil, err
	}
	c := newClient(d, *cfg)
	dialer := &dialer{c, endpoint, addr}
	first, err := dialer.connect(ctx)
	if err != nil {
		c.fail(codec.ErrClosed)
		_ = endpoint.Close()
		c.running.Wait()
		return nil, err
	}
	c.current.Store(first)
	c.spawn(dialer.keepConnected)
	return c, nil
}

// A dialer makes the connections of one client. They share an endpoint, since closing it would drop the replies that calls on an
// old connection have yet to receive.
type dialer struct {
	client   *Client
	endpoint *weft.Endpoint
	addr     string
}

// connect returns a connection on which the client's open handles are attached.
func (d *dialer) connect(ctx context.Context) (*conn, error) {
	host, err := d.endpoint.Dial(ctx, d.addr)
	if err != nil {
		return nil, err
	}
	if name := host.Info().Name; name != codec.Protocol {
		_ = host.Close()
		return nil, codec.Because(weft.ErrProtocol, fmt.Sprintf("%s is no host that speaks %q: its name is %q", d.addr, codec.Protocol, name))
	}
	c, l := d.client.newConn(), &remoteLine{d.endpoint, host}
	c.line = l
	d.client.spawn(func() {
		c.fail(l.listen(c.notice))
		close(c.drained)
		c.forgetPools()
	})
	if err := c.restoreSession(ctx); err != nil {
		_ = host.Close()
		return nil, err
	}
	return c, nil
}

// restoreSession tells the host the client's name and handles.
func (c *conn) restoreSession(ctx context.Context) error {
	if name := c.client.cfg.Name; name != "" {
		var arguments codec.Encoder
		arguments.Bytes([]byte(name))
		if err := c.command(ctx, codec.OpSetName, 0, arguments); err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
	}
	c.client.opening.Lock() // a handle that the last connection has just opened must not be missed
	handles := c.client.openHandles()
	c.client.opening.Unlock()
	for _, q := range handles {
		if err := c.reattach(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

// reattach ends the handle unless the host has the same generation of its queue. It returns only errors of the connection.
func (c *conn) reattach(ctx context.Context, q *Queue) error {
	if q.generation == "" {
		q.end(codec.Because(ErrHostLost, "the host was lost, and is too old for a handle to be attached again"))
		return nil
	}
	again, err := c.open(ctx, codec.OpAttach, q, q.digests)
	switch {
	case err == nil && again.generation == q.generation:
		return nil
	case errors.Is(err, ErrNotFound):
		q.end(codec.Because(ErrDestroyed, fmt.Sprintf("the host is back, but no longer has %q", q.name)))
	case err == nil, errors.Is(err, weft.ErrDenied):
		q.end(codec.Because(ErrDestroyed, fmt.Sprintf("the host is back, but its %q is another queue of that name", q.name)))
	case q.Err() == nil:
		return err
	}
	return c.detach(ctx, q.id)
}

// keepConnected replaces each connection that ends, until the client does.
func (d *dialer) keepConnected() {
	c := d.client
	defer c.forgetHandles()
	for {
		old := c.current.Load()
		<-old.drained
		if c.life.Err() != nil {
			return
		}
		d.logLoss(old)
		attached := c.handles()
		next, err := d.redial()
		if err != nil {
			c.fail(codec.Because(ErrHostLost, fmt.Sprintf("the host is gone, and has not come back within %v: %v", c.cfg.Reconnect, err)))
			return
		}
		c.current.Store(next)
		close(old.replaced)
		c.cfg.Logger.Info("queue: connected again", "addr", d.addr)
		for _, q := range attached {
			if q.closing.Load() { // its Close may have told only the old connection
				_ = next.detach(c.life, q.id)
			}
		}
	}
}

func (d *dialer) logLoss(lost *conn) {
	log := d.client.cfg.Logger.With("addr", d.addr, "timeout", d.client.cfg.Reconnect)
	if lost.stopped.Load() {
		log.Info("queue: the host has stopped; dialling again")
	} else {
		log.Warn("queue: the host is lost; dialling again; if it has crashed, what came since its last save is gone", "err", lost.err())
	}
}

// redial returns the error of its last whole attempt, if none succeeds in time.
func (d *dialer) redial() (next *conn, cause error) {
	ctx, cancel := context.WithTimeout(d.client.life, d.client.cfg.Reconnect)
	defer cancel()
	for pause := firstRedialPause; ; pause = min(2*pause, lastRedialPause) {
		select {
		case <-time.After(pause/2 + rand.N(pause/2)): // first, in case a host drops each connection at once
		case <-ctx.Done():
			return nil, cmp.Or(cause, ctx.Err())
		}
		next, err := d.connect(ctx)
		if err == nil {
			return next, nil
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
	}
}

// retry makes a call on the client's connection, and again on each later one until it has an outcome. The life is that of the
// client, or of the handle that the call needs.
func (c *Client) retry(ctx context.Context, life lifetime, call func(*conn) error) error {
	for {
		on := c.current.Load()
		err := call(on)
		if err == nil {
			return nil
		}
		if err = on.awaitReplacement(ctx, life, err); err != nil {
			return err
		}
	}
}

// awaitReplacement follows a call that has failed. It returns nil once that call should be made again, on a newer connection.
func (c *conn) awaitReplacement(ctx context.Context, life lifetime, failure error) error {
	if c.client.cfg.Reconnect == 0 || !errors.Is(failure, ErrHostLost) || errors.Is(failure, ErrOutcomeUnknown) {
		return failure
	}
	select {
	case <-c.replaced:
		return nil
	case <-life.Done():
		return life.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
