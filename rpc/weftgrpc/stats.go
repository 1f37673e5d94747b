package weftgrpc

import (
	"context"
	"time"

	"google.golang.org/grpc/stats"
)

// observers are the stats handlers of one end. Callers check for nil before they build an event, which allocates.
type observers []stats.Handler

func newObservers(handlers []stats.Handler) (o observers) {
	for _, h := range handlers {
		if h != nil {
			o = append(o, h)
		}
	}
	return o
}

func (o observers) tagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	for _, h := range o {
		ctx = h.TagRPC(ctx, info)
	}
	return ctx
}

func (o observers) report(ctx context.Context, event stats.RPCStats) {
	for _, h := range o {
		h.HandleRPC(ctx, event)
	}
}

func (o observers) tagConn(ctx context.Context, info *stats.ConnTagInfo) context.Context {
	for _, h := range o {
		ctx = h.TagConn(ctx, info)
	}
	return ctx
}

func (o observers) reportConn(ctx context.Context, event stats.ConnStats) {
	for _, h := range o {
		h.HandleConn(ctx, event)
	}
}

// messagePrefix is what gRPC adds to a message on the wire. WireLength counts it, so that metrics compare with those of grpc-go.
const messagePrefix = 5

func (o observers) sent(ctx context.Context, client bool, m any, length, compressed int) {
	if o != nil {
		o.report(ctx, &stats.OutPayload{
			Client: client, Payload: m, Length: length, CompressedLength: compressed, WireLength: compressed + messagePrefix, SentTime: time.Now(),
		})
	}
}

func (o observers) received(ctx context.Context, client bool, m any, length, compressed int) {
	if o != nil {
		o.report(ctx, &stats.InPayload{
			Client: client, Payload: m, Length: length, CompressedLength: compressed, WireLength: compressed + messagePrefix, RecvTime: time.Now(),
		})
	}
}
