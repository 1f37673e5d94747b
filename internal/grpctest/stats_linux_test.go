package grpctest

import (
	"context"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
)

// Only one call of a scenario may reach the server, whose End event can come after the client has begun the next.
func TestStatsEventsAreAsOnGRPCGo(t *testing.T) {
	tables := []scenarios{forEachKind(map[string]func(*world, caller){
		"success": func(w *world, call caller) { call(w, "request") },
		"metadata": func(w *world, call caller) {
			w.ctx = metadata.AppendToOutgoingContext(w.ctx, "key", "value")
			w.replyWithMetadata(validMetadata["plain"], nil)
			call(w, "request")
		},
		"an error after a header": func(w *world, call caller) {
			w.replyWithMetadata(validMetadata["plain"], detailedError())
			call(w, "request")
		},
		"an error alone": trailerAlone,
		"an error without a status": func(w *world, call caller) {
			w.failWith(context.DeadlineExceeded)
			call(w, "request")
		},
	}), {
		"many requests":        manyRequests,
		"many replies":         manyReplies,
		"requests and replies": pingPong,
		"an unknown method":    func(w *world) { w.openMethod(bidiStream, "/"+serviceName+"/Other").finish() },
		"WaitForReady":         func(w *world) { w.invoke("request", grpc.WaitForReady(true)) },
		"compression":          func(w *world) { w.invoke(long(5000), grpc.UseCompressor(gzip.Name)) },
		"a request that is too large": func(w *world) {
			w.serverConfig.MaxRecvMsgSize = limit
			w.invoke(long(limit))
		},
		"Invoke on a streaming method": func(w *world) { w.invokeMethod(methodOf(bidiStream), text("request")) },
		"a request that cannot be marshalled": func(w *world) {
			w.serverConfig.StatsHandlers = nil // grpc-go's server may or may not see the call
			w.invokeMethod(unaryMethod, 42)
		},
		"a reply that cannot be marshalled": func(w *world) {
			w.handle(func(context.Context) (any, error) { return 42, nil })
			w.invoke("request")
		},
		"a context that has ended before the call": func(w *world) {
			w.invoke("connects")
			w.cancellable()()
			w.invoke("request")
		},
		"a cancelled call": func(w *world) {
			w.when(w.holdAfterRequests(), w.cancellable())
			w.invoke("request")
		},
		"failing credentials": func(w *world) {
			w.invoke("request", grpc.PerRPCCredentials(testCredentials{w: w, err: context.Canceled}))
		},
	}}
	for _, table := range tables {
		for name, s := range table {
			table[name] = func(w *world) {
				w.recordStats()
				s(w)
			}
		}
	}
	compare(t, append(tables, scenarios{"connections": connectionEvents})...)
}

func (w *world) recordStats() {
	w.serverConfig.StatsHandlers = []stats.Handler{callRecorder{w, "server stats"}}
	w.clientConfig.StatsHandlers = []stats.Handler{callRecorder{w, "client stats"}}
}

type tagKey struct{}

// A callRecorder is a stats.Handler that records the events of calls.
type callRecorder struct {
	w        *world
	observer string
}

func (callRecorder) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (callRecorder) HandleConn(context.Context, stats.ConnStats)                       {}

func (r callRecorder) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	r.w.seen.note(r.observer, "TagRPC", info.FullMethodName, info.FailFast)
	return context.WithValue(ctx, tagKey{}, "tagged")
}

func (r callRecorder) HandleRPC(ctx context.Context, event stats.RPCStats) {
	if _, ok := event.(*stats.DelayedPickComplete); ok {
		return // it comes from grpc-go's load balancer
	}
	for _, sequence := range sequencesOf(event) {
		r.w.seen.note(r.observer+sequence, fmt.Sprintf("%T", event), append(fieldsOf(event), event.IsClient(), ctx.Value(tagKey{}))...)
	}
}

// sequencesOf says in which sequences an event has a defined place. A client of grpc-go reports headers and trailers from
// another goroutine, so they have no order with what it sends, and trailers have none with what it receives.
func sequencesOf(event stats.RPCStats) []string {
	const sent, received, ends = "", " of replies", " of metadata"
	if !event.IsClient() {
		return []string{sent}
	}
	switch event.(type) {
	case *stats.OutHeader, *stats.OutPayload:
		return []string{sent}
	case *stats.InHeader:
		return []string{received, ends}
	case *stats.InPayload:
		return []string{received}
	case *stats.InTrailer:
		return []string{ends}
	}
	return []string{sent, received, ends}
}

// fieldsOf leaves out wire lengths, which depend on the framing, and says of times and addresses only whether they are set.
func fieldsOf(event stats.RPCStats) []any {
	switch e := event.(type) {
	case *stats.Begin:
		return []any{e.FailFast, e.IsClientStream, e.IsServerStream, e.IsTransparentRetryAttempt, e.BeginTime.IsZero()}
	case *stats.InHeader:
		return []any{e.FullMethod, e.Header, e.Compression, e.RemoteAddr != nil, e.LocalAddr != nil}
	case *stats.OutHeader:
		return []any{e.FullMethod, e.Header, e.Compression, e.RemoteAddr != nil, e.LocalAddr != nil}
	case *stats.InPayload:
		return []any{e.Payload, e.Length, e.CompressedLength, e.RecvTime.IsZero()}
	case *stats.OutPayload:
		return []any{e.Payload, e.Length, e.CompressedLength, e.SentTime.IsZero()}
	case *stats.InTrailer:
		return []any{e.Trailer}
	case *stats.OutTrailer:
		return []any{e.Trailer}
	case *stats.End:
		return []any{e.Error, e.Trailer, e.BeginTime.IsZero(), e.EndTime.IsZero()}
	}
	return nil
}

// A connRecorder is a stats.Handler that records the events of one connection.
type connRecorder struct {
	w        *world
	observer string
	ended    signal
}

func (r connRecorder) TagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	r.w.seen.note(r.observer, "TagConn", info.RemoteAddr != nil, info.LocalAddr != nil)
	return context.WithValue(ctx, tagKey{}, "tagged")
}

func (r connRecorder) HandleConn(ctx context.Context, event stats.ConnStats) {
	r.w.seen.note(r.observer, fmt.Sprintf("%T", event), event.IsClient(), ctx.Value(tagKey{}))
	if _, ok := event.(*stats.ConnEnd); ok {
		r.ended.raise()
	}
}

func (r connRecorder) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	r.w.seen.note(r.observer+" of calls", "TagRPC", ctx.Value(tagKey{}))
	return ctx
}

func (connRecorder) HandleRPC(context.Context, stats.RPCStats) {}

func connectionEvents(w *world) {
	atServer, atClient := connRecorder{w, "server stats", newSignal()}, connRecorder{w, "client stats", newSignal()}
	w.serverConfig.StatsHandlers = []stats.Handler{atServer}
	w.clientConfig.StatsHandlers = []stats.Handler{atClient}
	w.invoke("first")
	w.invoke("second")
	w.afterwards = func() {
		w.await(atServer.ended)
		w.await(atClient.ended)
	}
}
