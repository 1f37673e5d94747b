package grpctest

import (
	"context"
	"errors"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

func TestInterceptorsAreAsOnGRPCGo(t *testing.T) {
	compare(t, forEachKind(map[string]func(*world, caller){
		"their order": func(w *world, call caller) {
			w.clientConfig.CallOptions = []grpc.CallOption{grpc.MaxCallSendMsgSize(limit)}
			w.intercept("outer", "middle", "inner")
			call(w, "request", grpc.WaitForReady(true))
		},
		"a handler's error": func(w *world, call caller) {
			w.intercept("only")
			w.failWith(errors.New("plain"))
			call(w, "request")
		},
		"the server's refuse the call": refuseAtServer,
	}), scenarios{
		"the client's refuses the call": func(w *world) {
			w.interceptInvoke(func(func(...grpc.CallOption) error) error { return errors.New("refused") })
			w.invoke("request", w.onFinish("Invoke"))
		},
		"the client's calls through its ClientConn": callThroughClientConn,
		"the client's calls twice, with an option": func(w *world) {
			w.interceptInvoke(func(next func(...grpc.CallOption) error) error {
				w.clientSees("first attempt", next(grpc.MaxCallSendMsgSize(1)))
				return next()
			})
			w.invoke("request", w.onFinish("Invoke"))
		},
	})
}

// intercept adds interceptors of all four kinds for each name.
func (w *world) intercept(names ...string) {
	for _, name := range names {
		i, s, c := interceptor{w, name}, &w.serverConfig, &w.clientConfig
		s.UnaryInterceptors = append(s.UnaryInterceptors, i.serverUnary)
		s.StreamInterceptors = append(s.StreamInterceptors, i.serverStream)
		c.UnaryInterceptors = append(c.UnaryInterceptors, i.clientUnary)
		c.StreamInterceptors = append(c.StreamInterceptors, i.clientStream)
	}
}

// An interceptor records its arguments and results, and adds its name to the metadata.
type interceptor struct {
	w    *world
	name string
}

func (i interceptor) serverUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	i.w.serverSees(i.name, request, *info, grpc.SetHeader(ctx, metadata.Pairs("via", i.name)))
	reply, err := next(ctx, request)
	i.w.serverSees(i.name+" returns", reply, err, grpc.SetTrailer(ctx, metadata.Pairs("via", i.name)))
	return reply, err
}

func (i interceptor) serverStream(srv any, s grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	i.w.serverSees(i.name, srv, *info, s.SetHeader(metadata.Pairs("via", i.name)))
	err := next(srv, s)
	s.SetTrailer(metadata.Pairs("via", i.name))
	i.w.serverSees(i.name+" returns", err)
	return err
}

func (i interceptor) clientUnary(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	i.w.clientSees(i.name, method, request, len(opts))
	err := next(metadata.AppendToOutgoingContext(ctx, "via", i.name), method, request, reply, cc, opts...)
	i.w.clientSees(i.name+" returns", reply, err)
	return err
}

func (i interceptor) clientStream(ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	i.w.clientSees(i.name, method, *desc, len(opts))
	s, err := next(metadata.AppendToOutgoingContext(ctx, "via", i.name), desc, cc, method, opts...)
	i.w.clientSees(i.name+" returns", err)
	return s, err
}

// interceptInvoke gives the client an interceptor that can add options to the call.
func (w *world) interceptInvoke(around func(next func(...grpc.CallOption) error) error) {
	w.clientConfig.UnaryInterceptors = []grpc.UnaryClientInterceptor{
		func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			return around(func(more ...grpc.CallOption) error {
				return next(ctx, method, request, reply, cc, append(more, opts...)...)
			})
		},
	}
}

func refuseAtServer(w *world, call caller) {
	w.serverConfig.UnaryInterceptors = []grpc.UnaryServerInterceptor{
		func(context.Context, any, *grpc.UnaryServerInfo, grpc.UnaryHandler) (any, error) {
			return nil, detailedError()
		},
	}
	w.serverConfig.StreamInterceptors = []grpc.StreamServerInterceptor{
		func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error { return detailedError() },
	}
	call(w, "request")
}

// An interceptor may make a call of its own, for example to get a token.
func callThroughClientConn(w *world) {
	w.clientConfig.UnaryInterceptors = []grpc.UnaryClientInterceptor{
		func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			if request.(*message).GetValue() == "outer" {
				w.clientSees("inner call", cc.Invoke(ctx, method, text("inner"), new(message)))
			}
			return next(ctx, method, request, reply, cc, opts...)
		},
	}
	w.invoke("outer")
}
