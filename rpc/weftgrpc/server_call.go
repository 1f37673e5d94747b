package weftgrpc

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/weft/weft/internal/meter"
	"github.com/weft/weft/rpc"
)

// A serverCall is a call that is being served, and the grpc.ServerTransportStream in its handler's context. It is not pooled, since a
// handler may keep that context.
type serverCall struct {
	server  *Server
	opening *opening
	method  string
	base    handlerContext
	ctx     context.Context // base, with what the stats handlers have added

	request *rpc.Request  // only until the call is done
	stream  *serverStream // nil if the call has one request and one answer

	mu               sync.Mutex
	header, trailer  metadata.MD
	headerSent, done bool
	code             codes.Code // of the status, once the call is done
}

// serve is the rpc.Handler of every method.
func (s *Server) serve(ctx context.Context, r *rpc.Request, m *method) error {
	conn := s.connections.get(r.From)
	o, err := s.open(conn, r.Header)
	if err != nil {
		return fmt.Errorf("%w: %s", rpc.Internal, status.Convert(err).Message())
	}
	if m.stream != nil && !o.has(flagStream) {
		return r.Reply(ctx, rpc.Message{Header: (&envelope{flags: flagStream}).append(nil)})
	}
	c := &serverCall{server: s, opening: o, method: r.Method, request: r}
	c.base, c.ctx = handlerContext{ctx, grpc.NewContextWithServerTransportStream(o.values, c)}, &c.base
	if o.has(flagStream) {
		if c.stream, err = newServerStream(c, m); err != nil {
			return err
		}
	}
	if s.observers != nil {
		c.reportRequest(conn)
	}
	c.run(m)
	if c.stream != nil {
		return c.stream.flush()
	}
	return nil
}

func (c *serverCall) reportRequest(conn *connection) {
	md, _ := metadata.FromIncomingContext(c.ctx)
	c.ctx = c.server.observers.tagRPC(c.ctx, &stats.RPCTagInfo{FullMethodName: c.method})
	c.server.observers.report(c.ctx, &stats.InHeader{
		FullMethod: c.method, RemoteAddr: conn.peer.Addr, LocalAddr: conn.peer.LocalAddr,
		Compression: c.opening.compression, WireLength: len(c.request.Header), Header: md,
	})
}

var errPanicked = status.Error(codes.Internal, "the handler has panicked")

// run calls the handler and ends the call, also after a panic, which package rpc then logs.
func (c *serverCall) run(m *method) {
	metered := m.meter.Begin(new(meter.Sampler))
	defer func() { metered.End(uint32(c.code)) }() // every path has called finish, so the code no longer changes
	if m.unary == nil {
		if _, _, ok := splitMethod(c.method); !ok || m.stream == nil {
			c.finish(c.server.unimplemented(c.method), nil)
			return
		}
	}
	began := c.reportBegin(m)
	var reply *frame
	err := errPanicked
	defer func() {
		c.finish(err, reply)
		if c.server.observers != nil {
			c.server.observers.report(c.ctx, &stats.End{BeginTime: began, EndTime: time.Now(), Error: err})
		}
	}()
	reply, err = c.handle(m)
	err = asStatus(err)
}

func (c *serverCall) reportBegin(m *method) time.Time {
	if c.server.observers == nil {
		return time.Time{}
	}
	event := &stats.Begin{BeginTime: time.Now()}
	if m.stream != nil {
		event.IsClientStream, event.IsServerStream = m.stream.ClientStreams, m.stream.ServerStreams
	}
	c.server.observers.report(c.ctx, event)
	return event.BeginTime
}

// handle returns the message that is to be sent together with the status, if any.
func (c *serverCall) handle(m *method) (*frame, error) {
	switch {
	case c.opening.refusal != nil:
		return nil, c.opening.refusal
	case c.stream != nil:
		return nil, c.stream.handle(m)
	}
	reply, err := m.unary.Handler(m.service, c.ctx, c.decodeRequest, c.server.unaryInterceptor)
	if err != nil {
		return nil, err
	}
	f, err := c.encode(reply)
	if err == nil {
		c.server.observers.sent(c.ctx, false, reply, f.length, len(f.Body))
	}
	return f, err
}

// decodeRequest fills m with the request of a call that is not a stream.
func (c *serverCall) decodeRequest(m any) error {
	if c.isDone() {
		return errCanceled
	}
	o := c.opening
	if err := o.checkLength(&o.envelope, c.request.Len); err != nil {
		return c.fail(err)
	}
	body, err := c.request.Body(c.base.Context)
	if err != nil {
		return c.fail(c.receiveError(err))
	}
	return c.fail(c.decode(&o.envelope, body, m))
}

func (c *serverCall) decode(e *envelope, body []byte, m any) error {
	length, err := c.opening.decode(e, body, m)
	if err == nil {
		c.server.observers.received(c.ctx, false, m, length, len(body))
	}
	return err
}

// encode returns the frame of a message, and sends the header that must come before it.
func (c *serverCall) encode(m any) (*frame, error) {
	f, err := c.opening.encode(m)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkOpen(); err != nil {
		return nil, err
	}
	if !c.headerSent {
		err = c.sendHeader()
	}
	return f, err
}

func (c *serverCall) isDone() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.done
}

// checkOpen returns why nothing more can be sent. The call is locked.
func (c *serverCall) checkOpen() error {
	if err := c.base.Err(); err != nil {
		return asStatus(err)
	}
	if c.done {
		return errCanceled
	}
	return nil
}

// Method implements grpc.ServerTransportStream.
func (c *serverCall) Method() string { return c.method }

// SetHeader implements grpc.ServerTransportStream.
func (c *serverCall) SetHeader(md metadata.MD) error {
	if len(md) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.headerSent || c.checkOpen() != nil {
		return errHeaderSent
	}
	c.header = metadata.Join(c.header, md)
	return nil
}

// SendHeader implements grpc.ServerTransportStream.
func (c *serverCall) SendHeader(md metadata.MD) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkOpen(); err != nil {
		return err
	}
	if c.headerSent {
		return errHeaderSent
	}
	c.header = metadata.Join(c.header, md)
	return c.sendHeader()
}

// SetTrailer implements grpc.ServerTransportStream.
func (c *serverCall) SetTrailer(md metadata.MD) error {
	if len(md) == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.checkOpen() != nil {
		return errHeaderSent
	}
	c.trailer = metadata.Join(c.trailer, md)
	return nil
}

// sendHeader makes the header final. Without a stream, it leaves with the answer. The call is locked.
func (c *serverCall) sendHeader() error {
	c.headerSent = true
	if c.stream != nil {
		if err := c.stream.out.send(newFrame().seal(envelope{flags: flagHeader, header: c.header})); err != nil {
			return serverError(err)
		}
	}
	if c.server.observers != nil {
		event := &stats.OutHeader{Header: c.header.Copy()}
		if c.opening.compressor != nil {
			event.Compression = c.opening.compression
		}
		c.server.observers.report(c.ctx, event)
	}
	return nil
}

// fail ends the call at once if err is not nil, whatever the handler goes on to do. It returns err.
func (c *serverCall) fail(err error) error {
	if err != nil {
		c.finish(err, nil)
	}
	return err
}

// receiveError returns the status that a handler gets for an error in receiving. If the server is being closed, a status can still
// reach the client, which must get Unavailable and not the handler's Canceled.
func (c *serverCall) receiveError(err error) error {
	if errors.Is(err, net.ErrClosed) {
		c.finish(errServerClosed, nil)
	}
	return serverError(err)
}

// finish sends the status, unless that has been done. A reply goes with it, and is nil on a stream.
func (c *serverCall) finish(err error, reply *frame) {
	e, ok := c.conclude(err)
	if !ok {
		return
	}
	if err != nil || reply == nil {
		reply = newFrame()
	}
	if c.stream != nil {
		c.stream.endContext()
		c.stream.out.close(reply.seal(e))
		return
	}
	// If the answer cannot be sent, package rpc tells the caller why.
	if reply.isRefused(c.request.Reply(c.base.Context, reply.seal(e).Message)) {
		_ = c.request.Reply(c.base.Context, reply.oversize())
	}
	reply.free()
}

// conclude marks the call as done, and returns the envelope of its status. It returns false if the call was done already.
func (c *serverCall) conclude(err error) (e envelope, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done {
		return e, false
	}
	c.done = true
	if !c.headerSent && len(c.header) > 0 && c.base.Err() == nil {
		_ = c.sendHeader() // sending the status then fails too
	}
	if c.headerSent && c.stream == nil {
		e.flags, e.header = flagHeader, c.header
	}
	e.setStatus(err, c.trailer)
	c.code = e.code
	if c.server.observers != nil && c.base.Err() == nil {
		c.server.observers.report(c.ctx, &stats.OutTrailer{Trailer: c.trailer.Copy()})
	}
	return e, true
}
