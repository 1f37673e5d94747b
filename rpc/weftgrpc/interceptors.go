package weftgrpc

import (
	"context"
	"errors"
	"net"
	"net/url"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// In each chain the first interceptor is the outermost.

func chainInvoker(interceptors []grpc.UnaryClientInterceptor, invoker grpc.UnaryInvoker) grpc.UnaryInvoker {
	for _, intercept := range slices.Backward(interceptors) {
		next := invoker
		invoker = func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, options ...grpc.CallOption) error {
			return intercept(ctx, method, request, reply, cc, next, options...)
		}
	}
	return invoker
}

func chainStreamer(interceptors []grpc.StreamClientInterceptor, streamer grpc.Streamer) grpc.Streamer {
	for _, intercept := range slices.Backward(interceptors) {
		next := streamer
		streamer = func(
			ctx context.Context, desc *grpc.StreamDesc, cc *grpc.ClientConn, method string, options ...grpc.CallOption,
		) (grpc.ClientStream, error) {
			return intercept(ctx, desc, cc, method, next, options...)
		}
	}
	return streamer
}

// chainUnary returns nil if there are no interceptors, which generated code takes as a shortcut.
func chainUnary(interceptors []grpc.UnaryServerInterceptor) grpc.UnaryServerInterceptor {
	if len(interceptors) == 0 {
		return nil
	}
	first, rest := interceptors[0], chainUnary(interceptors[1:])
	if rest == nil {
		return first
	}
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		return first(ctx, request, info, func(ctx context.Context, request any) (any, error) { return rest(ctx, request, info, handler) })
	}
}

func chainStream(interceptors []grpc.StreamServerInterceptor, info *grpc.StreamServerInfo, handler grpc.StreamHandler) grpc.StreamHandler {
	for _, intercept := range slices.Backward(interceptors) {
		next := handler
		handler = func(service any, stream grpc.ServerStream) error { return intercept(service, stream, info, next) }
	}
	return handler
}

// newClientConn returns the grpc.ClientConn that a client's interceptors get. It has the address in its target and never connects.
// Calls on it go to the client.
func newClientConn(c *Client, addr string) (*grpc.ClientConn, error) {
	target := url.URL{Scheme: "passthrough", Path: "/" + addr}
	return grpc.NewClient(target.String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			return nil, errors.New("weftgrpc: the ClientConn of an interceptor does not connect")
		}),
		grpc.WithUnaryInterceptor(func(
			ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, options ...grpc.CallOption,
		) error {
			return c.Invoke(ctx, method, request, reply, options...)
		}),
		grpc.WithStreamInterceptor(func(
			ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, _ grpc.Streamer, options ...grpc.CallOption,
		) (grpc.ClientStream, error) {
			return c.NewStream(ctx, desc, method, options...)
		}))
}
