package grpctest

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	. "github.com/weft/weft/internal/testenv"
)

func TestOpenTelemetrySpansAreAsOnGRPCGo(t *testing.T) {
	compare(t, forEachKind(map[string]func(*world, caller){
		"success":          func(w *world, call caller) { traceCall(w, call, nil) },
		"a caller's error": func(w *world, call caller) { traceCall(w, call, status.Error(codes.NotFound, "missing")) },
		"a server's error": func(w *world, call caller) { traceCall(w, call, status.Error(codes.Internal, "broken")) },
	}))
}

// traceCall makes a call within a span, and the handler starts another. So there are four, each the parent of the next.
func traceCall(w *world, call caller, result error) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans), sdktrace.WithIDGenerator(new(countedIDs)))
	opts := []otelgrpc.Option{otelgrpc.WithTracerProvider(provider), otelgrpc.WithPropagators(propagation.TraceContext{})}
	w.serverConfig.StatsHandlers = []stats.Handler{otelgrpc.NewServerHandler(opts...)}
	w.clientConfig.StatsHandlers = []stats.Handler{otelgrpc.NewClientHandler(opts...)}
	w.handle(func(ctx context.Context) (any, error) {
		_, span := provider.Tracer("test").Start(ctx, "handler")
		defer span.End()
		return text("reply"), result
	})
	ctx, root := provider.Tracer("test").Start(w.ctx, "program")
	w.ctx = ctx
	call(w, "request")
	root.End()
	w.afterwards = func() {
		Equal(w.t, "the number of spans", len(spans.Ended()), 4)
		for _, span := range spans.Ended() {
			w.noteSpan(span)
		}
	}
}

func (w *world) noteSpan(span sdktrace.ReadOnlySpan) {
	observer := "span " + span.SpanContext().SpanID().String()
	w.seen.note(observer, "name", span.Name(), span.SpanKind())
	w.seen.note(observer, "status", span.Status())
	w.seen.note(observer, "parent", span.Parent().TraceID(), span.Parent().SpanID(), span.Parent().IsRemote())
	for _, a := range span.Attributes() {
		// The other attributes are addresses.
		if strings.HasPrefix(string(a.Key), "rpc.") {
			w.seen.note(observer, string(a.Key), a.Value.String())
		}
	}
}

// countedIDs numbers the spans as they start, so that their IDs can be compared.
type countedIDs struct{ count atomic.Uint32 }

func (c *countedIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	id := c.NewSpanID(ctx, trace.TraceID{})
	return trace.TraceID{15: id[7]}, id
}

func (c *countedIDs) NewSpanID(context.Context, trace.TraceID) trace.SpanID {
	return trace.SpanID{7: byte(c.count.Add(1))}
}
