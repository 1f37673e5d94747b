package weftgrpc_test

import (
	"context"
	"fmt"
	"io"
	"testing"

	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func TestStatsCountCallsByTheirStatus(t *testing.T) {
	w := setup{service: service{unary: func(_ context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
		return new(pb.SimpleResponse), status.Error(codes.Code(r.GetResponseSize()), "as asked")
	}}}.start(t)
	await := func(served, made, want string) {
		t.Helper()
		Eventually(t, fmt.Sprintf("%s has %s", made, want), func() bool {
			describe := func(s rpc.MethodStats) string { return fmt.Sprint(s.Calls, s.Errors, s.InProgress) }
			return describe(w.server.Stats().Served[served]) == want && describe(w.client.Stats().Made[made]) == want
		})
	}
	Must(w.UnaryCall(w.ctx, request(0)))
	hasStatus(t, failure(w.UnaryCall(w.ctx, &pb.SimpleRequest{ResponseSize: int32(codes.NotFound)})), codes.NotFound)
	await(unaryMethod, unaryMethod, "2 map[not found:1] 0")
	hasStatus(t, w.client.Invoke(w.ctx, "/no/such", request(0), new(pb.SimpleResponse)), codes.Unimplemented)
	await("", "/no/such", "1 map[unimplemented:1] 0")

	stream := Must(w.FullDuplexCall(w.ctx))
	await(duplexMethod, duplexMethod, "0 map[] 1")
	NoError(t, stream.CloseSend())
	ErrorIs(t, failure(stream.Recv()), io.EOF)
	await(duplexMethod, duplexMethod, "1 map[] 0")
	NoError(t, w.client.Invoke(w.ctx, duplexMethod, new(pb.StreamingOutputCallRequest), new(pb.StreamingOutputCallResponse)))
	await(duplexMethod, duplexMethod, "2 map[] 0") // it was made twice, the second time as a stream

	w.server.Stop()
	Equal(t, "the server and the client are closed", fmt.Sprint(w.server.Stats().Closed, w.client.Stats().Closed), "true false")
}
