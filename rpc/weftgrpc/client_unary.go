package weftgrpc

import (
	"context"
	"errors"

	"google.golang.org/grpc"

	"github.com/weft/weft/rpc"
)

var (
	unaryDesc = &grpc.StreamDesc{}
	// errNeedsStream is a server's answer to a unary call of a streaming method, whose handler has not run.
	errNeedsStream = errors.New("weftgrpc: the method needs a stream")
)

// invoke is the innermost grpc.UnaryInvoker.
func (c *Client) invoke(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, options ...grpc.CallOption) error {
	call := clientCall{client: c, ctx: ctx, method: method, given: options}
	var f *frame
	err := call.start(unaryDesc)
	if err == nil {
		f, err = call.options.encode(request)
	}
	if err == nil {
		c.observers.sent(call.ctx, true, request, f.length, len(f.Body))
		if err = call.exchange(f.seal(call.request), reply); errors.Is(err, errNeedsStream) {
			return invokeOnStream(call, f, reply)
		}
		f.free()
		err = clientError(ctx, err)
	}
	call.end(err)
	call.notify(err)
	return err
}

// exchange sends the request and takes in the answer.
func (c *clientCall) exchange(f *frame, reply any) error {
	use := func(m rpc.Message) error { return c.onAnswer(m, reply) }
	for {
		err := c.inner.CallFunc(c.ctx, c.method, f.Message, use)
		if f.isRefused(err) && errors.Is(err, rpc.ErrNotDelivered) {
			err = c.inner.CallFunc(c.ctx, c.method, f.oversize(), use)
		}
		if !c.shouldRetry(err) {
			return err
		}
	}
}

func (c *clientCall) onAnswer(m rpc.Message, reply any) error {
	var e envelope
	switch err := e.parse(m.Header); {
	case err != nil:
		return err
	case e.flags == flagStream:
		return errNeedsStream
	case !e.has(flagStatus) || e.has(flagRequest|flagStream):
		return errMalformed
	}
	if e.has(flagHeader) {
		c.onHeader(&e, len(m.Header))
	}
	var err error
	if e.has(flagMessage) {
		err = c.onMessage(&e, m.Body, reply)
	}
	if c.onTrailer(&e, len(m.Header)); err == nil {
		err = e.status()
	}
	if err == nil && !e.has(flagMessage) {
		return errNoReply
	}
	return err
}

// invokeOnStream makes a call again as a stream, and ends it.
func invokeOnStream(call clientCall, request *frame, reply any) error {
	s := &clientStream{clientCall: call, desc: unaryDesc}
	if err := s.open(); err != nil {
		return s.finish(err)
	}
	s.out.close(request.seal(envelope{}))
	return s.RecvMsg(reply)
}
