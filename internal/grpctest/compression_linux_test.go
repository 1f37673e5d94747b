package grpctest

import (
	"context"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
)

func TestCompressionIsAsOnGRPCGo(t *testing.T) {
	compressed := grpc.UseCompressor(gzip.Name)
	compare(t, scenarios{
		"gzip": func(w *world) {
			w.invoke("", compressed)
			w.invoke(long(5000), compressed)
			w.call(bidiStream, long(5000), compressed)
		},
		"identity":              func(w *world) { w.invoke("request", grpc.UseCompressor(encoding.Identity)) },
		"an unknown compressor": func(w *world) { w.invoke("request", grpc.UseCompressor("other")) },
		"a request that is too large once decompressed": func(w *world) {
			w.serverConfig.MaxRecvMsgSize = limit
			w.invoke(long(1000), compressed)
		},
		"a reply that is too large once decompressed": func(w *world) {
			w.handle(func(context.Context) (any, error) { return text(long(1000)), nil })
			w.clientSees("Invoke", w.tryInvoke(compressed, grpc.MaxCallRecvMsgSize(limit)))
		},
		"a request that is small enough once compressed": func(w *world) {
			w.invoke(long(1000), compressed, grpc.MaxCallSendMsgSize(limit))
		},
	})
}
