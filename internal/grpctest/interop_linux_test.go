package grpctest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/interop"
	testpb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc/weftgrpc"
)

// An interopCase ends the process if it fails, and says why on standard error.
type interopCase func(context.Context, interopClient)

// An interopClient is a connection to the interop server, and the means to make another.
type interopClient struct {
	*weftgrpc.Client
	dial func() *weftgrpc.Client
}

// interopCases has the names that gRPC's own interop client uses. It leaves out the cases that need a cloud account,
// and those that test a load balancer: pick_first_unary, orca_per_rpc and orca_oob.
var interopCases = map[string]interopCase{
	"empty_unary":                 onTestService(interop.DoEmptyUnaryCall),
	"large_unary":                 onTestService(interop.DoLargeUnaryCall),
	"client_streaming":            onTestService(interop.DoClientStreaming),
	"server_streaming":            onTestService(interop.DoServerStreaming),
	"ping_pong":                   onTestService(interop.DoPingPong),
	"empty_stream":                onTestService(interop.DoEmptyStream),
	"timeout_on_sleeping_server":  onTestService(interop.DoTimeoutOnSleepingServer),
	"cancel_after_begin":          onTestService(interop.DoCancelAfterBegin),
	"cancel_after_first_response": onTestService(interop.DoCancelAfterFirstResponse),
	"status_code_and_message":     onTestService(interop.DoStatusCodeAndMessage),
	"special_status_message":      onTestService(interop.DoSpecialStatusMessage),
	"custom_metadata":             onTestService(interop.DoCustomMetadata),
	"unimplemented_service":       unimplementedService,

	// Package interop's functions for these take a *grpc.ClientConn, so these make the same calls without one.
	"unimplemented_method": unimplementedMethod,
	"rpc_soak":             rpcSoak,
	"channel_soak":         channelSoak,
}

func TestTheInteropCasesPassBetweenProcesses(t *testing.T) {
	for _, tr := range transports {
		t.Run(tr.name, func(t *testing.T) {
			addr := Start(t, "interop server", tr.address).Line()
			client := Start(t, "interop client", addr)
			for _, name := range slices.Sorted(maps.Keys(interopCases)) {
				client.Tell(name)
				if client.Line() != "passed" {
					t.Errorf("%s has failed; the client's reason is on standard error", name)
					client = Start(t, "interop client", addr)
				}
			}
		})
	}
}

func serveInterop(args []string) {
	s := Must(weftgrpc.NewServer(Must(weft.Open(domainConfig)), nil))
	testpb.RegisterTestServiceServer(s, interop.NewTestServer())
	Say(Must(s.Listen(args[0])).Addr().String())
	Hear()
}

func callInterop(args []string) {
	d := Must(weft.Open(domainConfig))
	dial := func() *weftgrpc.Client { return Must(weftgrpc.NewClient(d, args[0], nil)) }
	client := interopClient{dial(), dial}
	for {
		interopCases[Hear()](context.Background(), client)
		Say("passed")
	}
}

func onTestService(do func(context.Context, testpb.TestServiceClient, ...grpc.CallOption)) interopCase {
	return func(ctx context.Context, c interopClient) { do(ctx, testpb.NewTestServiceClient(c)) }
}

func unimplementedService(ctx context.Context, c interopClient) {
	interop.DoUnimplementedService(ctx, testpb.NewUnimplementedServiceClient(c))
}

func unimplementedMethod(ctx context.Context, c interopClient) {
	err := c.Invoke(ctx, testpb.TestService_UnimplementedCall_FullMethodName, nil, nil)
	if status.Code(err) != codes.Unimplemented {
		panic(fmt.Sprintf("got error %v, want the code Unimplemented", err))
	}
}

func rpcSoak(ctx context.Context, c interopClient) {
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range Rounds(12) {
				interop.DoLargeUnaryCall(ctx, testpb.NewTestServiceClient(c))
			}
		})
	}
	callers.Wait()
}

func channelSoak(ctx context.Context, c interopClient) {
	for range Rounds(12) {
		fresh := c.dial()
		interop.DoLargeUnaryCall(ctx, testpb.NewTestServiceClient(fresh))
		Must(0, fresh.Close())
	}
}
