package grpctest

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// message is the type of the service's requests and replies.
type message = wrapperspb.StringValue

func text(s string) *message { return wrapperspb.String(s) }

const (
	serviceName = "weft.test.Service"
	unaryMethod = "/" + serviceName + "/Unary"
)

// The kinds of call, as a client opens them with NewStream.
var (
	unaryKind    = grpc.StreamDesc{StreamName: "Unary"}
	clientStream = grpc.StreamDesc{StreamName: "ClientStream", ClientStreams: true}
	serverStream = grpc.StreamDesc{StreamName: "ServerStream", ServerStreams: true}
	bidiStream   = grpc.StreamDesc{StreamName: "BidiStream", ClientStreams: true, ServerStreams: true}
)

func methodOf(kind grpc.StreamDesc) string { return "/" + serviceName + "/" + kind.StreamName }

// service has one method of each kind. It is written out, not generated, so that handlers can break the rules that
// generated code enforces.
func (w *world) service() *grpc.ServiceDesc {
	desc := &grpc.ServiceDesc{
		ServiceName: serviceName,
		HandlerType: (*any)(nil),
		Methods:     []grpc.MethodDesc{{MethodName: unaryKind.StreamName, Handler: w.serveUnary}},
		Metadata:    "service.proto",
	}
	for _, kind := range []grpc.StreamDesc{clientStream, serverStream, bidiStream} {
		kind.Handler = w.serveStream
		desc.Streams = append(desc.Streams, kind)
	}
	return desc
}

//nolint:revive // The order of the parameters is that of grpc.MethodHandler.
func (w *world) serveUnary(srv any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	request := new(message)
	if err := decode(request); err != nil {
		return nil, err
	}
	handler := func(ctx context.Context, request any) (any, error) {
		w.noteCall(ctx)
		w.serverSees("request", request)
		return w.unary(ctx, request.(*message))
	}
	if intercept == nil {
		return handler(ctx, request)
	}
	return intercept(ctx, request, &grpc.UnaryServerInfo{Server: srv, FullMethod: unaryMethod}, handler)
}

func (w *world) serveStream(_ any, s grpc.ServerStream) error {
	w.noteCall(s.Context())
	return w.stream(handlerStream{s, w})
}

// noteCall records what a handler's context says about its call.
func (w *world) noteCall(ctx context.Context) {
	method, ok := grpc.Method(ctx)
	md, _ := metadata.FromIncomingContext(ctx)
	from, _ := peer.FromContext(ctx)
	_, hasDeadline := ctx.Deadline()
	w.serverSees("Method", method, ok)
	w.serverSees("metadata", md)
	w.serverSees("caller", from)
	w.serverSees("has a deadline", hasDeadline)
}

// A handlerStream records the results of what a handler does with its stream.
type handlerStream struct {
	grpc.ServerStream
	w *world
}

func (s handlerStream) send(value string) error {
	err := s.SendMsg(text(value))
	s.w.serverSees("SendMsg", err)
	return err
}

func (s handlerStream) recv() (string, error) {
	m := new(message)
	err := s.RecvMsg(m)
	s.w.serverSees("RecvMsg", m, err)
	return m.GetValue(), err
}

func echoUnary(_ context.Context, request *message) (any, error) { return request, nil }

// echoStream receives every request, and then sends one reply that has them all. That is valid for each kind of call.
func echoStream(s handlerStream) error {
	all, err := s.recvAll()
	if err != nil {
		return err
	}
	return s.send(all)
}

func (s handlerStream) recvAll() (all string, err error) {
	for {
		value, err := s.recv()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return "", err
		}
		all += value
	}
}
