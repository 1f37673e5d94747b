package grpctest

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
)

// documented has the scenarios in which docs/grpc.md says that weftgrpc differs, by what only weftgrpc shows. All but the last
// would need gRPC's private API.
var documented = scenarios{
	`client: Encode: status Internal`: func(w *world) {
		s, prepared := w.open(bidiStream), new(grpc.PreparedMsg)
		err := prepared.Encode(s, text("request"))
		w.clientSees("Encode", err)
		if err == nil {
			w.clientSees("SendMsg", s.SendMsg(prepared))
		}
		s.closeAndFinish()
	},
	`server: SetSendCompressor fails: true`: func(w *world) {
		w.handle(func(ctx context.Context) (any, error) {
			names, err := grpc.ClientSupportedCompressors(ctx)
			w.serverSees("ClientSupportedCompressors", names, err != nil)
			w.serverSees("SetSendCompressor fails", grpc.SetSendCompressor(ctx, gzip.Name) != nil)
			return text("reply"), nil
		})
		w.invoke("request")
	},
	`server: grpc-accept-encoding: []`: func(w *world) {
		w.handle(func(ctx context.Context) (any, error) {
			w.serverSees(acceptEncoding, metadata.ValueFromIncomingContext(ctx, acceptEncoding))
			return text("reply"), nil
		})
		w.invoke("request")
	},
	`server: metadata: {:authority="service.test" content-type="application/grpc" key="value"`: func(w *world) {
		w.ctx = metadata.NewOutgoingContext(w.ctx, metadata.MD{"Key": {"value"}})
		w.invoke("request")
	},
	`server: context: error "context deadline exceeded"`: func(w *world) {
		w.when(w.holdAfterRequests(), w.cancellable())
		w.ctx = expiringContext{w.ctx}
		s := w.open(bidiStream)
		s.closeAndFinish()
		s.useAfterEnd()
	},
}

func TestTheDocumentedDifferencesAreAsDocumented(t *testing.T) {
	for shown, s := range documented {
		want := play(t, grpcGo{}, s)
		for _, tr := range transports {
			if diff := difference(want, play(t, weftStack{transport: tr}, s)); !strings.Contains(diff, "+ "+shown) {
				t.Errorf("over %s the difference does not have %q:\n%s", tr.name, shown, diff)
			}
		}
	}
}
