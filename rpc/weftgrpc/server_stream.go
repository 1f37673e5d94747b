package weftgrpc

import (
	"context"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/weft/weft/rpc"
)

// A serverStream is the grpc.ServerStream of a call that the client has made as a stream. Its method may still be unary.
type serverStream struct {
	call   *serverCall
	stream *rpc.Stream
	out    outbox
	parent context.Context    // of the handler's context
	cancel context.CancelFunc // ends the handler's context, while the outbox goes on sending

	clientStreams bool
	requested     bool        // a message has come
	sawEOF        atomic.Bool // the client has sent its last message
}

func newServerStream(c *serverCall, m *method) (*serverStream, error) {
	stream, err := c.request.Stream()
	if err != nil {
		return nil, err
	}
	s := &serverStream{call: c, stream: stream, parent: c.base.Context, clientStreams: m.stream != nil && m.stream.ClientStreams}
	s.out.init(stream)
	c.base.Context, s.cancel = context.WithCancel(s.parent)
	return s, nil
}

func (s *serverStream) handle(m *method) error {
	c := s.call
	if m.stream != nil {
		info := &grpc.StreamServerInfo{FullMethod: c.method, IsClientStream: m.stream.ClientStreams, IsServerStream: m.stream.ServerStreams}
		return chainStream(c.server.streamInterceptors, info, m.stream.Handler)(m.service, s)
	}
	reply, err := m.unary.Handler(m.service, c.ctx, s.RecvMsg, c.server.unaryInterceptor)
	if err != nil {
		return err
	}
	return s.SendMsg(reply)
}

// endContext ends the handler's context. If the parent has ended, it waits for that to reach the context instead, since cancelling could
// replace DeadlineExceeded with Canceled.
func (s *serverStream) endContext() {
	if s.parent.Err() != nil {
		<-s.call.base.Done()
	}
	s.cancel()
}

// flush waits until the status has been sent. The client may not receive before it has sent all its messages, so those are dropped.
func (s *serverStream) flush() error {
	if !s.sawEOF.Load() && s.out.isSending() {
		go s.dropMessages()
	}
	return s.out.flush()
}

// dropMessages ends at the latest when the rpc.Handler returns.
func (s *serverStream) dropMessages() {
	for err := error(nil); err == nil; {
		err = s.stream.RecvFunc(func(rpc.Message) error { return nil })
	}
}

func (s *serverStream) Context() context.Context { return s.call.ctx }

func (s *serverStream) SetHeader(md metadata.MD) error {
	if err := checkMetadata(md); err != nil {
		return err
	}
	return s.call.SetHeader(md)
}

func (s *serverStream) SendHeader(md metadata.MD) error {
	if err := checkMetadata(md); err != nil {
		return err
	}
	return s.call.SendHeader(md)
}

func (s *serverStream) SetTrailer(md metadata.MD) { _ = s.call.SetTrailer(md) } // it fails only after the end of the call

func (s *serverStream) SendMsg(m any) error {
	c := s.call
	f, err := c.encode(m)
	if err != nil {
		return c.fail(err)
	}
	length, compressed := f.length, len(f.Body)
	if err := s.out.sendMessage(f); err != nil {
		return c.fail(serverError(err))
	}
	c.server.observers.sent(c.ctx, false, m, length, compressed)
	return nil
}

func (s *serverStream) RecvMsg(m any) error {
	err := s.receive(func(e *envelope, body []byte) error { return s.call.decode(e, body, m) })
	switch {
	case isEOF(err) && (s.clientStreams || s.requested):
		return io.EOF
	case isEOF(err):
		return s.call.fail(errNoRequest)
	case err != nil || s.clientStreams:
		return s.call.fail(err)
	}
	s.requested = true
	if err = s.receive(func(*envelope, []byte) error { return errManyRequests }); isEOF(err) {
		return nil
	}
	return s.call.fail(err)
}

// receive passes the next message to use. It returns io.EOF or a status.
func (s *serverStream) receive(use func(*envelope, []byte) error) error {
	if err := s.call.base.Err(); err != nil {
		return asStatus(err)
	}
	err := s.stream.RecvFunc(func(frame rpc.Message) error {
		if err := s.call.base.Err(); err != nil { // the call has ended during the wait
			return err
		}
		var e envelope
		if err := e.parse(frame.Header); err != nil {
			return err
		}
		if !e.isMessage() {
			return errMalformed
		}
		s.out.onFrame(&e)
		return use(&e, frame.Body)
	})
	if isEOF(err) {
		s.sawEOF.Store(true)
		return io.EOF
	}
	return s.call.receiveError(err)
}
