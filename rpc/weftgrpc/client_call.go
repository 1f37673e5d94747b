package weftgrpc

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/weft/weft/internal/meter"
	"github.com/weft/weft/rpc"
)

// A clientCall is what unary and streaming calls have in common at the client.
type clientCall struct {
	client  *Client
	ctx     context.Context
	method  string
	given   []grpc.CallOption
	options callOptions

	inner   *rpc.Client
	conn    *connection
	request envelope
	metered meter.Call
	began   time.Time // zero until the stats handlers know of the call
	started bool      // the request is ready to be sent

	hasHeader       bool
	header, trailer metadata.MD
}

// start does all that comes before the request is sent.
func (c *clientCall) start(desc *grpc.StreamDesc) error {
	c.metered = c.client.made.Find(c.method).Begin(new(meter.Sampler))
	c.options = c.client.defaultOptions()
	if err := c.options.apply(c.given); err != nil {
		return err
	}
	if err := c.options.resolve(c.client.codec); err != nil {
		return err
	}
	md, _ := metadata.FromOutgoingContext(c.ctx)
	if err := cmp.Or(checkMetadata(md), asStatus(c.ctx.Err())); err != nil {
		return err
	}
	if c.client.ctx.Err() != nil {
		return errClientClosed
	}
	if c.client.observers != nil {
		c.reportBegin(desc)
		md, _ = metadata.FromOutgoingContext(c.ctx) // a stats handler may have added to it
	}
	if err := c.connect(); err != nil {
		return err
	}
	if err := c.prepareRequest(md); err != nil {
		return err
	}
	c.started = true
	if c.client.observers != nil {
		c.reportRequest(md)
	}
	return nil
}

func (c *clientCall) reportBegin(desc *grpc.StreamDesc) {
	failFast := !c.options.waitForReady
	c.began = time.Now()
	c.ctx = c.client.observers.tagRPC(c.ctx, &stats.RPCTagInfo{FullMethodName: c.method, FailFast: failFast})
	c.client.observers.report(c.ctx, &stats.Begin{
		Client: true, BeginTime: c.began, FailFast: failFast, IsClientStream: desc.ClientStreams, IsServerStream: desc.ServerStreams,
	})
}

// connect needs no pause between its attempts, since package rpc backs off.
func (c *clientCall) connect() error {
	if c.inner = c.client.usual; min(c.options.maxRecv, maxMessage) > c.client.usualMax {
		c.inner = c.client.large
	}
	for {
		p, err := c.inner.Connect(c.ctx)
		switch {
		case err == nil:
			c.conn = c.client.connections.get(p)
			return nil
		case c.ctx.Err() != nil: // the text says why there is no connection
			return status.Error(status.FromContextError(c.ctx.Err()).Code(), err.Error())
		case !c.shouldRetry(err):
			return clientError(c.ctx, err)
		}
	}
}

func (c *clientCall) shouldRetry(err error) bool {
	return err != nil && c.options.waitForReady && isUnreachable(err)
}

func (c *clientCall) prepareRequest(md metadata.MD) error {
	c.request = envelope{
		flags: flagRequest | flagHeader, header: md, subtype: c.options.subtype, compression: c.options.compressorName,
		authority: cmp.Or(c.options.authority, c.client.authority), userAgent: c.client.userAgent,
	}
	if c.options.authority != "" {
		if err := c.checkAuthority(); err != nil {
			return err
		}
	}
	if c.options.credentials == nil && len(c.client.credentials) == 0 {
		return nil
	}
	added, err := c.credentialMetadata()
	c.request.header = metadata.Join(added, md)
	return err
}

// reportRequest leaves out the metadata of credentials, as grpc-go does.
func (c *clientCall) reportRequest(md metadata.MD) {
	other, header := c.conn.peer, md.Copy()
	header.Set("user-agent", c.client.userAgent)
	c.ctx = peer.NewContext(c.ctx, other)
	event := &stats.OutHeader{
		Client: true, FullMethod: c.method, RemoteAddr: other.Addr, LocalAddr: other.LocalAddr,
		Compression: c.options.compressorName, Header: header,
	}
	setAuthority(event, c.request.authority)
	c.client.observers.report(c.ctx, event)
}

// setAuthority sets a field that the oldest supported versions of gRPC lack.
func setAuthority(event *stats.OutHeader, authority string) {
	if field := reflect.ValueOf(event).Elem().FieldByName("Authority"); field.Kind() == reflect.String {
		field.SetString(authority)
	}
}

func (c *clientCall) onHeader(e *envelope, wireLength int) {
	c.hasHeader, c.header = true, e.header
	if c.client.observers != nil {
		event := &stats.InHeader{Client: true, WireLength: wireLength, Header: c.copyHeader()}
		if c.options.compressor != nil {
			event.Compression = c.options.compressorName
		}
		c.client.observers.report(c.ctx, event)
	}
}

// copyHeader returns nil if no header has come.
func (c *clientCall) copyHeader() metadata.MD {
	if !c.hasHeader {
		return nil
	}
	return withContentType(c.header.Copy(), c.options.subtype)
}

func (c *clientCall) onMessage(e *envelope, body []byte, m any) error {
	length, err := c.options.decode(e, body, m)
	if err == nil {
		c.client.observers.received(c.ctx, true, m, length, len(body))
	}
	return err
}

func (c *clientCall) onTrailer(e *envelope, wireLength int) {
	if c.trailer = e.trailer; !c.hasHeader { // gRPC calls this a trailers-only response
		c.trailer = withContentType(c.trailer, c.options.subtype)
	}
	if c.client.observers != nil {
		c.client.observers.report(c.ctx, &stats.InTrailer{Client: true, WireLength: wireLength, Trailer: c.trailer.Copy()})
	}
}

// end counts the outcome, reports it to the stats handlers, and fills what the options point to.
func (c *clientCall) end(err error) {
	c.metered.End(uint32(status.Code(err)))
	if !c.began.IsZero() {
		event := &stats.End{Client: true, BeginTime: c.began, EndTime: time.Now(), Error: err}
		if c.started {
			event.Trailer = c.trailer.Copy()
		}
		c.client.observers.report(c.ctx, event)
	}
	if !c.started {
		return
	}
	for _, option := range c.given {
		switch option := option.(type) {
		case grpc.HeaderCallOption:
			*option.HeaderAddr = c.copyHeader()
		case grpc.TrailerCallOption:
			*option.TrailerAddr = c.trailer.Copy()
		case grpc.PeerCallOption:
			*option.PeerAddr = *c.conn.peer
		}
	}
}

// notify follows end. It is separate because the program's callbacks must not run under a stream's lock.
func (c *clientCall) notify(err error) {
	for _, option := range c.given {
		if option, ok := option.(grpc.OnFinishCallOption); ok {
			option.OnFinish(err)
		}
	}
}
