package weftgrpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/stats"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/meter"
	"github.com/weft/weft/rpc"
)

// ClientConfig is the settings of a [Client]. A nil ClientConfig, and each zero field, means the default.
type ClientConfig struct {
	_ struct{}

	// RPC is the settings of the client underneath. Its MaxMessage is raised as far as grpc.MaxCallRecvMsgSize needs, and its
	// WaitForServer is the default of grpc.WaitForReady.
	RPC rpc.ClientConfig

	// The first interceptor is the outermost. The grpc.ClientConn that they get has a Target and passes calls to the Client, but its
	// state is not that of the Client.
	UnaryInterceptors  []grpc.UnaryClientInterceptor
	StreamInterceptors []grpc.StreamClientInterceptor
	StatsHandlers      []stats.Handler

	// CallOptions come before the options of each call.
	CallOptions []grpc.CallOption
	// PerRPCCredentials add metadata to every call. Those that require transport security need TLS or an shm:// address.
	PerRPCCredentials []credentials.PerRPCCredentials
	// Authority is what the server sees as :authority. The default is the host and port of the address, or localhost.
	// UserAgent is put before gRPC's own.
	Authority, UserAgent string
}

// A Client is a [grpc.ClientConnInterface] that calls one [Server]. Any number of goroutines may share it. It connects on first use,
// and again after a loss.
type Client struct {
	// A connection's MaxMessage is fixed, and bounds what a hostile server can make the client hold. So the calls whose options allow
	// longer messages than usual have a connection of their own.
	usual, large *rpc.Client
	usualMax     int
	connections  connections

	ctx    context.Context // ends when the client or its domain is closed
	cancel context.CancelFunc

	invoker     grpc.UnaryInvoker
	streamer    grpc.Streamer
	cc          *grpc.ClientConn // nil without interceptors
	observers   observers
	options     []grpc.CallOption
	credentials []credentials.PerRPCCredentials
	codec       codec
	made        meter.Table // package rpc does not see the status of a call

	authority, userAgent string
	waitForReady         bool
}

var _ grpc.ClientConnInterface = (*Client)(nil)

// NewClient returns a client of the server at addr. It does not connect.
func NewClient(d *weft.Domain, addr string, cfg *ClientConfig) (*Client, error) {
	cfg = cmp.Or(cfg, new(ClientConfig))
	c := &Client{
		observers: newObservers(cfg.StatsHandlers), options: slices.Clone(cfg.CallOptions), credentials: slices.Clone(cfg.PerRPCCredentials),
		codec: defaultCodec(), waitForReady: cfg.RPC.WaitForServer,
		authority: cmp.Or(cfg.Authority, defaultAuthority(addr)), userAgent: strings.TrimSpace(cfg.UserAgent + " grpc-go/" + grpc.Version),
	}
	c.connections.observers, c.connections.client = c.observers, true
	c.invoker, c.streamer = chainInvoker(cfg.UnaryInterceptors, c.invoke), chainStreamer(cfg.StreamInterceptors, c.newStream)
	c.ctx, c.cancel = context.WithCancel(d.Context())
	if err := c.init(d, addr, cfg); err != nil {
		_ = c.Close() // it always returns nil
		return nil, fmt.Errorf("weftgrpc: new client: %w", err)
	}
	return c, nil
}

func (c *Client) init(d *weft.Domain, addr string, cfg *ClientConfig) (err error) {
	defaults := c.defaultOptions()
	if err := defaults.apply(c.options); err != nil {
		return err
	}
	inner := cfg.RPC
	c.usualMax = raiseMaxMessage(inner.MaxMessage, defaults.maxRecv)
	inner.MaxMessage, inner.WaitForServer = c.usualMax, false // each call decides whether it waits
	if c.usual, err = rpc.NewClient(d, addr, &inner); err != nil {
		return err
	}
	inner.MaxMessage = maxMessage
	if c.large, err = rpc.NewClient(d, addr, &inner); err != nil {
		return err
	}
	if len(cfg.UnaryInterceptors)+len(cfg.StreamInterceptors) > 0 {
		c.cc, err = newClientConn(c, addr)
	}
	return err
}

func (c *Client) defaultOptions() callOptions {
	return callOptions{format: format{maxSend: defaultMaxSend, maxRecv: defaultMaxRecv}, waitForReady: c.waitForReady}
}

// Invoke makes a unary call. Generated code calls it.
func (c *Client) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return c.invoker(ctx, method, request, reply, c.cc, c.withDefaults(options)...)
}

// NewStream starts a streaming call. Generated code calls it. As in grpc-go, the stream holds its resources until ctx ends, the client
// is closed, or RecvMsg has returned an error.
func (c *Client) NewStream(
	ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption,
) (grpc.ClientStream, error) {
	return c.streamer(ctx, desc, c.cc, method, c.withDefaults(options)...)
}

func (c *Client) withDefaults(options []grpc.CallOption) []grpc.CallOption {
	if len(c.options) == 0 {
		return options
	}
	return slices.Concat(c.options, options)
}

// Stats returns the figures of the client's calls. The code of an error is that of its status.
func (c *Client) Stats() rpc.Stats {
	closed := c.ctx.Err() != nil
	return rpc.Stats{Closed: closed, Made: meter.Read[rpc.MethodStats](&c.made)}
}

// Close ends the calls in progress, and later ones, with the code Canceled. It always returns nil.
func (c *Client) Close() error {
	c.cancel()
	for _, inner := range []*rpc.Client{c.usual, c.large} {
		if inner != nil {
			_ = inner.Close() // it always returns nil
		}
	}
	if c.cc != nil {
		_ = c.cc.Close() // only a second Close fails
	}
	return nil
}
