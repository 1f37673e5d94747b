package grpctest

import (
	"context"
	"testing"

	"google.golang.org/grpc"
)

const (
	limit = 100
	// atLimit is the length of the text in a message of limit bytes.
	atLimit = limit - 2
	// defaultLimit is what gRPC receives unless it is told otherwise.
	defaultLimit = 4 << 20
)

func TestSizeLimitsAreAsOnGRPCGo(t *testing.T) {
	compare(t, forEachKind(map[string]func(*world, caller){
		"of what the server receives": func(w *world, call caller) {
			w.serverConfig.MaxRecvMsgSize = limit
			call(w, long(atLimit))
			call(w, long(atLimit+1))
		},
		"of what the server sends": func(w *world, call caller) {
			w.serverConfig.MaxSendMsgSize = limit
			call(w, long(atLimit))
			call(w, long(atLimit+1))
		},
	}), scenarios{
		"of what the client sends, by option":    func(w *world) { clientSendLimit(w, grpc.MaxCallSendMsgSize(limit)) },
		"of what the client receives, by option": func(w *world) { clientRecvLimit(w, grpc.MaxCallRecvMsgSize(limit)) },
		"of what the client sends, by config": func(w *world) {
			w.clientConfig.CallOptions = []grpc.CallOption{grpc.MaxCallSendMsgSize(limit)}
			clientSendLimit(w)
		},
		"of what the client receives, by config": func(w *world) {
			w.clientConfig.CallOptions = []grpc.CallOption{grpc.MaxCallRecvMsgSize(limit)}
			clientRecvLimit(w)
		},
		"an option overrides the config": func(w *world) {
			w.clientConfig.CallOptions = []grpc.CallOption{grpc.MaxCallSendMsgSize(1), grpc.MaxCallRecvMsgSize(1)}
			w.invoke(long(atLimit), grpc.MaxCallSendMsgSize(limit), grpc.MaxCallRecvMsgSize(limit))
		},
		"the server's default": func(w *world) { w.invoke(long(defaultLimit)) },
		"the client's default": func(w *world) {
			w.handle(func(context.Context) (any, error) { return text(long(defaultLimit)), nil })
			w.clientSees("Invoke", w.tryInvoke())
		},
		"raised above the default": func(w *world) {
			w.serverConfig.MaxRecvMsgSize = 2 * defaultLimit
			w.invoke(long(defaultLimit), grpc.MaxCallRecvMsgSize(2*defaultLimit))
		},
		"a handler ignores that it could not receive": func(w *world) {
			w.serverConfig.MaxRecvMsgSize = limit
			w.stream = func(s handlerStream) error { _, _ = s.recv(); return nil }
			w.call(bidiStream, long(limit))
		},
		"a handler ignores that it could not send": func(w *world) {
			w.serverConfig.MaxSendMsgSize = limit
			w.stream = func(s handlerStream) error { _ = s.send(long(limit)); return nil }
			w.open(bidiStream).finish()
		},
	})
}

func clientSendLimit(w *world, opts ...grpc.CallOption) {
	w.stream = echoEach
	w.invoke(long(atLimit), opts...)
	w.clientSees("Invoke", w.conn().Invoke(w.ctx, unaryMethod, text(long(atLimit+1)), new(message), opts...))
	s := w.open(bidiStream, opts...)
	s.send(long(atLimit))
	_ = s.recv()
	s.send(long(atLimit + 1))
	s.finish()
	s.send("late")
}

func clientRecvLimit(w *world, opts ...grpc.CallOption) {
	w.stream = echoEach
	w.invoke(long(atLimit), opts...)
	// Whether the trailer has arrived when the call fails is not defined.
	w.clientSees("Invoke", w.conn().Invoke(w.ctx, unaryMethod, text(long(atLimit+1)), new(message), opts...))
	s := w.open(bidiStream, opts...)
	s.send(long(atLimit + 1))
	_ = s.recv()
	s.send("late")
}
