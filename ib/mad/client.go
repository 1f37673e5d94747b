package mad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"
)

// MaxWindow is the most requests that a Client has in flight.
const MaxWindow = 128

// ClientConfig is the settings of a Client. A nil one, and each zero field, means the default.
type ClientConfig struct {
	_ struct{}

	// Window is how many requests are in flight at a time. The default is 8.
	Window int
	// DestinationWindow is how many of those may be for one LID or one route. The default is 2: subnet management has no flow
	// control, so a switch drops the requests that it has no room for.
	DestinationWindow int
	// Timeout is how long the client waits before it sends a request again, and Tries how often a request is sent, up to 255.
	// The defaults are 200 ms and 11. A reply to any try counts until the last has timed out. A loss that the port tells of at
	// once, as the simulator does, counts only toward the 255.
	Timeout time.Duration
	Tries   int
	// MKey is the key that ports may ask of subnet management.
	MKey uint64
	// Pool lends the datagrams, two at a time at most. It stays the caller's to close, after the client. By default the
	// client has one of its own.
	Pool *Pool
	// Serve is given each request that comes to the port, one at a time. It may change the datagram and send it on the
	// port; the client returns it to the pool afterwards. No reply is read meanwhile, so Serve must not wait, nor call the
	// client. Without it, requests are dropped.
	Serve func(request Datagram)
}

// An Attribute is something that an agent has, in a class of version 1 whose data starts at byte 64, as in subnet and
// performance management. Others, such as those of subnet administration, take a [Port] and a [Pool].
//
// A client calls these methods during [Client.Do], from any goroutine and one at a time. They must not wait, call the client,
// or keep data.
type Attribute interface {
	// Kind returns its class, and its number there.
	Kind() (Class, uint16)
	// Encode writes what a request carries of it, to 192 bytes of zeros. Subnet management has only the first 64.
	Encode(data []byte)
	// Decode reads the same 192 bytes of a reply, which can be any.
	Decode(data []byte)
}

// A Call is one request, and what has come of it.
type Call struct {
	_ struct{}

	To        Address
	Method    Method // by default Get
	Attribute Attribute
	Modifier  uint32
	// MaxTries, if not 0, is how often the request is sent at most, for one that must not be repeated or that may well get no
	// reply. It cannot raise ClientConfig.Tries, and a loss that the port tells of at once counts toward it.
	MaxTries uint8

	// Err is nil if Attribute has the reply. Otherwise it wraps [ErrNoReply] or a [Status], or says why the
	// request could not be made, or why Do has failed.
	Err error
}

// A Client makes calls through a port, whose Receive it keeps to itself. It is safe from any goroutine.
type Client struct {
	port      Port
	cfg       ClientConfig
	ownsPool  bool
	receiving sync.WaitGroup

	mu      sync.Mutex
	batches []*batch // those with calls yet to be sent, which take turns
	flights []flight // the window
	serial  uint32
	reply   [Size - dataAt]byte
	timer   *time.Timer
	alarm   time.Time // zero unless the timer runs
	err     error     // why no call can be made any more
}

// NewClient returns a client that owns port, unless there is an error.
func NewClient(port Port, cfg *ClientConfig) (*Client, error) {
	c := &Client{port: port, cfg: *cmp.Or(cfg, &ClientConfig{})}
	switch cfg := &c.cfg; {
	case cfg.Window < 0 || cfg.Window > MaxWindow:
		return nil, fmt.Errorf("mad: the window is %d, and must be from 1 to %d", cfg.Window, MaxWindow)
	case cfg.DestinationWindow < 0 || cfg.DestinationWindow > MaxWindow:
		return nil, fmt.Errorf("mad: the window for each destination is %d, and must be from 1 to %d", cfg.DestinationWindow, MaxWindow)
	case cfg.Tries < 0 || cfg.Tries > maxTries || cfg.Timeout < 0:
		return nil, fmt.Errorf("mad: the tries must be from 1 to %d, and the timeout above 0", maxTries)
	}
	if c.ownsPool = c.cfg.Pool == nil; c.ownsPool {
		c.cfg.Pool = NewPool(0)
	}
	c.cfg.Timeout, c.cfg.Tries = min(cmp.Or(c.cfg.Timeout, 200*time.Millisecond), maxTimeout), cmp.Or(c.cfg.Tries, 11)
	c.cfg.DestinationWindow = cmp.Or(c.cfg.DestinationWindow, 2)
	c.flights = make([]flight, cmp.Or(c.cfg.Window, 8))
	c.receiving.Go(c.receive)
	return c, nil
}

// Do makes the calls, several at a time, and returns when each has its reply or its error. They are sent in order, except that
// calls to other destinations overtake those that wait for ClientConfig.DestinationWindow. The error of Do is only for the end
// of ctx or of the port, and is then also that of each call that was left.
//
// The calls and their attributes are the client's until Do returns, and it never touches them afterwards. Several Dos at a
// time take turns in one window.
func (c *Client) Do(ctx context.Context, calls []Call) error {
	if len(calls) == 0 {
		return nil
	}
	b := &batch{calls: calls, left: len(calls), done: make(chan error, 1)}
	c.mu.Lock()
	c.batches = append(c.batches, b)
	if err := cmp.Or(c.err, ctx.Err()); err != nil {
		c.abandon(b, err)
	}
	c.fill()
	c.mu.Unlock()
	select {
	case err := <-b.done:
		return err
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.abandon(b, ctx.Err())
	c.fill()
	return <-b.done
}

// Get is Do of one call.
func (c *Client) Get(ctx context.Context, from Address, a Attribute, modifier uint32) error {
	calls := []Call{{To: from, Attribute: a, Modifier: modifier}}
	_ = c.Do(ctx, calls) // the call has that error too
	return calls[0].Err
}

// abandon ends the calls of b that are left, if any are.
func (c *Client) abandon(b *batch, err error) {
	if b.left == 0 {
		return
	}
	for i := range c.flights {
		if f := &c.flights[i]; f.batch == b {
			f.call.Err = err
			*f = flight{}
		}
	}
	b.failUnsent(err)
	c.batches = slices.DeleteFunc(c.batches, func(other *batch) bool { return other == b })
	b.left = 0
	b.done <- err
}

// fail ends every call, now and later.
func (c *Client) fail(err error) {
	c.err = cmp.Or(c.err, err)
	for len(c.batches) > 0 {
		c.abandon(c.batches[0], c.err)
	}
	for i := range c.flights {
		if b := c.flights[i].batch; b != nil {
			c.abandon(b, c.err)
		}
	}
	if c.timer != nil {
		c.timer.Stop()
	}
}

func (c *Client) receive() {
	for {
		d, err := c.port.Receive(c.cfg.Pool)
		lost := errors.Is(err, ErrNoReply)
		if errors.Is(err, ErrExhausted) {
			continue // its request will be sent again
		} else if err == nil && c.cfg.Serve != nil && isRequest(d.Bytes()) {
			c.cfg.Serve(d)
			_ = c.cfg.Pool.Put(d) // the port has just got it there
			continue
		}
		c.mu.Lock()
		if err != nil && !lost {
			c.fail(err)
			c.mu.Unlock()
			return
		}
		c.take(d, lost)
		c.fill()
		c.mu.Unlock()
	}
}

// Close ends the calls in progress with net.ErrClosed, and closes the port, and the pool if that is the client's own.
// It waits for ClientConfig.Serve to return, and may be called again.
func (c *Client) Close() error {
	c.mu.Lock()
	c.fail(fmt.Errorf("mad: the client is closed: %w", net.ErrClosed))
	c.mu.Unlock()
	err := c.port.Close()
	if c.receiving.Wait(); c.ownsPool {
		err = errors.Join(err, c.cfg.Pool.Close())
	}
	return err
}
