package rpc

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/weft/weft"
)

// A Client calls one server. Any number of goroutines may share it.
//
// It connects on first use, and again after a loss. It makes a call a second time only if the first was certainly not delivered.
type Client struct {
	host    *host
	dialer  *dialer // nil for the client of Request.Caller
	invoker Invoker
	conn    atomic.Pointer[conn]
}

// NewClient returns a client of the server at addr. It does not connect.
func NewClient(d *weft.Domain, addr string, cfg *ClientConfig) (*Client, error) {
	cfg = cmp.Or(cfg, new(ClientConfig))
	c := &Client{host: new(host)}
	if err := c.init(d, addr, cfg); err != nil {
		return nil, fmt.Errorf("rpc: new client: %w", err)
	}
	return c, nil
}

func (c *Client) init(d *weft.Domain, addr string, cfg *ClientConfig) error {
	if cfg.MaxBackoff < 0 {
		return fmt.Errorf("%w: MaxBackoff is negative", weft.ErrOutOfRange)
	}
	if err := c.host.init(d, cfg.serving()); err != nil {
		return err
	}
	if _, err := c.host.endpoint.NewAddressVector().Insert(addr); err != nil { // it checks the address, and does not dial
		c.host.close()
		return err
	}
	c.dialer = &dialer{client: c, addr: addr, persists: cfg.WaitForServer, maxBackoff: cmp.Or(cfg.MaxBackoff, defaultMaxBackoff)}
	c.invoker = chain[Invoker](c.invoke, cfg.Interceptors)
	return nil
}

// Call makes a call and waits for its reply. When it returns, the memory of request is free.
//
// It fills reply, in the memory that its slices already have if their capacity is enough. After an error that memory may have changed.
// With a nil reply, the reply is dropped. Unless an interceptor says otherwise, an error is an [*Error].
func (c *Client) Call(ctx context.Context, method string, request Message, reply *Message) error {
	call := newCall(method, request)
	if call.borrows = reply == nil; reply != nil {
		call.Reply = *reply
	}
	err := c.invoker(ctx, call)
	if err == nil && reply != nil {
		*reply = call.Reply
	}
	call.free()
	return err
}

// CallFunc is [Client.Call] that lends the reply to use, and returns the error of that. The reply is only for reading, and is valid
// until use returns. A body from a [Buffer] of the server's is not copied at all on one host.
func (c *Client) CallFunc(ctx context.Context, method string, request Message, use func(reply Message) error) error {
	call := newCall(method, request)
	defer call.free()
	call.borrows = true
	if err := c.invoker(ctx, call); err != nil {
		return err
	}
	return use(call.Reply)
}

// Open starts a call that is a [Stream], and sends its request. It waits for the handler only if the request is long. The stream lasts
// until ctx ends, it is closed, or [Stream.Recv] has returned an error.
func (c *Client) Open(ctx context.Context, method string, request Message) (*Stream, error) {
	call := newCall(method, request)
	defer call.free()
	call.streaming = true
	err := c.invoker(ctx, call)
	switch {
	case err == nil && call.stream != nil:
		return call.stream, nil
	case err == nil:
		return nil, errorf(Internal, notDelivered, "an interceptor has neither opened the stream nor returned an error")
	}
	call.reset()
	return nil, err
}

// Buffer returns size bytes from the connection's pool, for a body that need not be copied. It connects if need be. It waits while the
// buffers of that size are all in use: there are 64 MiB of each power of two, and at least four.
func (c *Client) Buffer(ctx context.Context, size int) (Buffer, error) {
	cn, failure := c.connect(ctx)
	if failure != nil {
		return Buffer{}, failure
	}
	return cn.buffers.get(ctx, cn, size)
}

// Connect returns the client's connection, and makes one if there is none. Calls do that by themselves; this is for learning who the
// server is, or for its remote memory. Messages on the peer belong to this package.
func (c *Client) Connect(ctx context.Context) (*weft.Peer, error) {
	cn, failure := c.connect(ctx)
	if failure != nil {
		return nil, failure
	}
	return cn.peer, nil
}

// Handle is [Server.Handle] for the calls that the server makes back to this client, through [Request.Caller].
func (c *Client) Handle(method string, h Handler) { c.host.handle(method, h) }

// Close ends the calls in progress, and later ones, with an error that wraps [net.ErrClosed]. It always returns nil.
func (c *Client) Close() error {
	if c.dialer == nil {
		_ = c.conn.Load().peer.Close() // the calls learn what is lost
	} else {
		c.host.close()
	}
	return nil
}

// maxAttempts is on how many connections a call is tried, unless the client waits for its server.
const maxAttempts = 3

// invoke is the innermost Invoker.
func (c *Client) invoke(ctx context.Context, call *Call) error {
	metered := c.host.made.Find(call.Method).Begin(&call.sampler)
	failure := c.deliver(ctx, call)
	if failure == nil && call.streaming {
		call.stream.meterUntilEnd(metered)
	} else {
		metered.End(failure.code())
	}
	return asError(failure)
}

// deliver tries a call on one connection after another.
func (c *Client) deliver(ctx context.Context, call *Call) *Error {
	for attempt := 1; ; attempt++ {
		cn, failure := c.connect(ctx)
		if failure != nil {
			return failure
		}
		if failure = cn.call(ctx, call); failure == nil {
			return nil
		}
		if !failure.mayRetry() || c.dialer == nil || attempt == maxAttempts && !c.dialer.persists {
			return failure
		}
		cn.calls.close()
	}
}

func (c *Client) connect(ctx context.Context) (*conn, *Error) {
	if cn := c.conn.Load(); c.dialer == nil || cn.takesCalls() {
		return cn, nil
	}
	return c.dialer.connect(ctx)
}

// takesCalls is false for nil.
func (c *conn) takesCalls() bool { return c != nil && !c.calls.isClosed() && !isClosed(c.peerDone) }
