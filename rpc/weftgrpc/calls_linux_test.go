package weftgrpc_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

func TestEcho(t *testing.T) {
	onBothTransports(t, setup{}, func(t *testing.T, w *world) {
		stream := Must(w.FullDuplexCall(w.ctx))
		for _, size := range []int{0, 64, 1000, 20_000, 300_000, 3 << 20} {
			sent := &pb.Payload{Body: Pattern(1, size)}
			reply := Must(w.UnaryCall(w.ctx, &pb.SimpleRequest{Payload: sent}))
			Equal(t, "the reply is the request", bytes.Equal(reply.GetPayload().GetBody(), sent.Body), true)
			NoError(t, stream.Send(&pb.StreamingOutputCallRequest{Payload: sent}))
			Equal(t, "the message is the one sent", bytes.Equal(Must(stream.Recv()).GetPayload().GetBody(), sent.Body), true)
		}
		NoError(t, stream.CloseSend())
		ErrorIs(t, failure(stream.Recv()), io.EOF)
		ErrorIs(t, stream.Context().Err(), context.Canceled)
	})
}

func TestMetadataAndStatusReachTheCaller(t *testing.T) {
	detailed := Must(status.New(codes.NotFound, "no such block").WithDetails(payload(3)))
	w := setup{service: service{unary: func(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
		if key := metadata.ValueFromIncomingContext(ctx, "key-bin"); key != nil {
			return nil, errors.Join(grpc.SetHeader(ctx, metadata.MD{"got-bin": key}), grpc.SetTrailer(ctx, metadata.Pairs("t", "1")))
		}
		return nil, detailed.Err()
	}}}.start(t)
	for _, key := range []string{"\x00", "\xff"} { // the second call must not get the metadata of the first
		var header, trailer metadata.MD
		Must(w.UnaryCall(metadata.AppendToOutgoingContext(w.ctx, "key-bin", key), request(0), grpc.Header(&header), grpc.Trailer(&trailer)))
		Equal(t, "the header", fmt.Sprint(header), fmt.Sprint(metadata.Pairs("content-type", "application/grpc", "got-bin", key)))
		Equal(t, "the trailer", fmt.Sprint(trailer), fmt.Sprint(metadata.Pairs("t", "1")))
	}
	_, err := w.UnaryCall(w.ctx, request(0))
	Equal(t, "the status has its details", proto.Equal(status.Convert(err).Proto(), detailed.Proto()), true)
	hasStatus(t, failure(w.UnaryCall(metadata.AppendToOutgoingContext(w.ctx, "a b", ""), request(0))), codes.Internal, "illegal characters")
	hasStatus(t, w.client.Invoke(w.ctx, "/no.Service/Method", request(0), nil), codes.Unimplemented, "unknown service no.Service")
}

func TestAUnaryMethodCanBeCalledAsAStream(t *testing.T) {
	w := setup{}.start(t)
	for requests, want := range []codes.Code{codes.Internal, codes.OK, codes.Internal} {
		stream := Must(w.client.NewStream(w.ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, unaryMethod))
		for range requests {
			NoError(t, stream.SendMsg(request(5)))
		}
		NoError(t, stream.CloseSend())
		var reply pb.SimpleResponse
		if err := stream.RecvMsg(&reply); want != codes.OK {
			hasStatus(t, err, want, "cardinality violation")
			continue
		}
		Equal(t, "the length of the reply", len(reply.GetPayload().GetBody()), 5)
		ErrorIs(t, stream.RecvMsg(&reply), io.EOF)
	}
}

func TestAStreamingMethodCanBeInvoked(t *testing.T) {
	w := setup{service: service{duplex: func(stream duplexStream) error {
		r, err := stream.Recv()
		for range r.GetResponseParameters() {
			err = errors.Join(err, stream.Send(&pb.StreamingOutputCallResponse{Payload: r.GetPayload()}))
		}
		return err
	}}}.start(t)
	for replies, want := range []codes.Code{codes.Internal, codes.OK, codes.Internal} {
		var reply pb.StreamingOutputCallResponse
		var outcomes []error
		r := &pb.StreamingOutputCallRequest{Payload: payload(1 << 20), ResponseParameters: make([]*pb.ResponseParameters, replies)}
		err := w.client.Invoke(w.ctx, duplexMethod, r, &reply, grpc.OnFinish(func(err error) { outcomes = append(outcomes, err) }))
		Equal(t, "what OnFinish has got", fmt.Sprint(outcomes), fmt.Sprint([]error{err}))
		if want != codes.OK {
			hasStatus(t, err, want, "cardinality violation")
			continue
		}
		NoError(t, err)
		Equal(t, "the length of the reply", len(reply.GetPayload().GetBody()), 1<<20)
	}
}

func TestBothEndsCanSendALongMessageBeforeTheyReceive(t *testing.T) {
	const size = 2 << 20
	s := setup{service: service{duplex: func(stream duplexStream) error {
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: payload(size)}); err != nil {
			return err
		}
		r, err := stream.Recv()
		return status.Errorf(codes.Aborted, "got %d, %v, %v", len(r.GetPayload().GetBody()), err, failure(stream.Recv()))
	}}}
	onBothTransports(t, s, func(t *testing.T, w *world) {
		stream := Must(w.FullDuplexCall(w.ctx))
		NoError(t, stream.Send(&pb.StreamingOutputCallRequest{Payload: payload(size)}))
		NoError(t, stream.CloseSend())
		Equal(t, "the length of the server's message", len(Must(stream.Recv()).GetPayload().GetBody()), size)
		hasStatus(t, failure(stream.Recv()), codes.Aborted, fmt.Sprintf("got %d, <nil>, EOF", size))
	})
}

func TestBothEndsCanSendManyShortMessagesBeforeTheyReceive(t *testing.T) {
	const messages = 5000 // more than package rpc sends ahead of its reader
	sendThenReceive := func(stream interface {
		SendMsg(any) error
		RecvMsg(any) error
	}) (err error) {
		for _, step := range []func(any) error{stream.SendMsg, stream.RecvMsg} {
			for i := 0; i < messages && err == nil; i++ {
				err = step(new(pb.Empty))
			}
		}
		return err
	}
	w := setup{service: service{duplex: func(stream duplexStream) error { return sendThenReceive(stream) }}}.start(t)
	stream := Must(w.FullDuplexCall(w.ctx))
	NoError(t, sendThenReceive(stream))
	ErrorIs(t, failure(stream.Recv()), io.EOF)
}

func TestSendReturnsEOFOnceTheHandlerHasReturned(t *testing.T) {
	w := setup{service: service{duplex: func(duplexStream) error { return status.Error(codes.Aborted, "enough") }}}.start(t)
	for _, size := range []int{1, 1 << 20} {
		stream := Must(w.FullDuplexCall(w.ctx))
		var err error
		for err == nil {
			err = stream.Send(&pb.StreamingOutputCallRequest{Payload: payload(size)})
		}
		ErrorIs(t, err, io.EOF)
		Equal(t, "there is no header", Must(stream.Header()) == nil, true)
		hasStatus(t, failure(stream.Recv()), codes.Aborted, "enough")
	}
}

func TestAStreamThatIsNotReadFinishes(t *testing.T) {
	handlers := make(chan error, 1)
	w := setup{service: service{duplex: func(stream duplexStream) error {
		err := stream.SendHeader(nil)
		for err == nil {
			err = stream.Send(&pb.StreamingOutputCallResponse{Payload: payload(100_000)})
		}
		handlers <- err
		return err
	}}}.start(t)
	ctx, cancel := context.WithCancel(w.ctx)
	for _, c := range []struct {
		ctx  context.Context
		end  func()
		text string
	}{{ctx, cancel, "context canceled"}, {w.ctx, func() { _ = w.client.Close() }, "connection is closing"}} {
		finished := make(chan error, 1)
		stream := Must(w.FullDuplexCall(c.ctx, grpc.OnFinish(func(err error) { finished <- err })))
		Must(stream.Header())
		c.end()
		hasStatus(t, Await(t, finished), codes.Canceled, c.text)
		hasStatus(t, Await(t, handlers), codes.Canceled)
		Await(t, stream.Context().Done())
	}
}

func TestAPanicFailsOnlyItsCall(t *testing.T) {
	s := setup{service: service{duplex: func(duplexStream) error { panic("a bug") }}}
	s.server.RPC = rpc.ServerConfig{Logger: slog.New(slog.DiscardHandler)}
	w := s.start(t)
	hasStatus(t, failure(Must(w.FullDuplexCall(w.ctx)).Recv()), codes.Internal, "panicked")
	NoError(t, failure(w.UnaryCall(w.ctx, request(1))))
}

// A recorder is a stats.Handler that keeps the types of the events of calls.
type recorder struct {
	mu     sync.Mutex
	events []string
}

func (*recorder) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*recorder) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*recorder) HandleConn(context.Context, stats.ConnStats)                       {}

func (r *recorder) HandleRPC(_ context.Context, event stats.RPCStats) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, strings.TrimPrefix(fmt.Sprintf("%T", event), "*stats."))
}

func TestTheOrderOfStatsEvents(t *testing.T) {
	var s setup
	var client, server recorder
	s.client.StatsHandlers, s.server.StatsHandlers = []stats.Handler{&client}, []stats.Handler{&server}
	w := s.start(t)
	Must(w.UnaryCall(w.ctx, request(1)))
	w.server.GracefulStop()
	Equal(t, "the client's", fmt.Sprint(client.events), "[Begin OutHeader OutPayload InHeader InPayload InTrailer End]")
	Equal(t, "the server's", fmt.Sprint(server.events), "[InHeader Begin InPayload OutHeader OutPayload OutTrailer End]")
}

func TestAnInterceptorCanUseItsClientConn(t *testing.T) {
	var s setup
	var target string
	s.client.UnaryInterceptors = []grpc.UnaryClientInterceptor{func(
		ctx context.Context, method string, in, out any, cc *grpc.ClientConn, next grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		if target = cc.Target(); method == "alias" {
			return cc.Invoke(ctx, unaryMethod, in, out, options...)
		}
		return next(ctx, method, in, out, cc, options...)
	}}
	w := s.start(t)
	NoError(t, w.client.Invoke(w.ctx, "alias", request(1), new(pb.SimpleResponse)))
	Equal(t, "the target", target, "passthrough:///"+w.addr)
}

func TestGracefulStopWaitsForCallsAndTheirQueuedMessages(t *testing.T) {
	const size = 1 << 20
	s := setup{service: service{duplex: func(stream duplexStream) error {
		return errors.Join(stream.SendHeader(nil), failure(stream.Recv()), stream.Send(&pb.StreamingOutputCallResponse{Payload: payload(size)}))
	}}}
	onBothTransports(t, s, func(t *testing.T, w *world) {
		stream := Must(w.FullDuplexCall(w.ctx))
		Must(stream.Header())
		ErrorIs(t, w.server.Shutdown(Briefly(t)), context.DeadlineExceeded)
		hasStatus(t, failure(w.UnaryCall(w.ctx, request(1))), codes.Unavailable)
		stopped := Go(func() error { return w.server.Shutdown(w.ctx) })
		NoError(t, stream.Send(&pb.StreamingOutputCallRequest{}))
		Equal(t, "the length of the last message", len(Must(stream.Recv()).GetPayload().GetBody()), size)
		ErrorIs(t, failure(stream.Recv()), io.EOF)
		NoError(t, Await(t, stopped))
	})
}

func TestWaitForReadyOutlastsARestart(t *testing.T) {
	w := setup{addr: shm}.start(t)
	stream := Must(w.FullDuplexCall(w.ctx))
	NoError(t, stream.Send(&pb.StreamingOutputCallRequest{}))
	Must(stream.Recv())
	w.server.Stop()
	hasStatus(t, failure(stream.Recv()), codes.Unavailable)
	hasStatus(t, failure(w.UnaryCall(w.ctx, request(1))), codes.Unavailable)
	hasStatus(t, failure(w.UnaryCall(Briefly(t), request(1), grpc.WaitForReady(true))), codes.DeadlineExceeded)
	called := Go(func() error { return failure(w.UnaryCall(w.ctx, request(1), grpc.WaitForReady(true))) })
	setup{addr: w.addr}.listen(t)
	NoError(t, Await(t, called))
}

func TestAUnaryCallAllocatesLittle(t *testing.T) {
	if Repeated() {
		t.Skip("the race detector makes pools lose their contents")
	}
	reply := new(pb.SimpleResponse)
	answer := func(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error) { return reply, nil }
	w := setup{addr: shm, service: service{unary: answer}}.start(t)
	in, out := new(pb.SimpleRequest), new(pb.SimpleResponse)
	const calls, most = 1000, 6 // at both ends together, with the request that generated code makes
	if n := Allocations(calls, func() { NoError(t, w.client.Invoke(w.ctx, unaryMethod, in, out)) }); n > most*calls {
		t.Errorf("%d calls have made %d allocations", calls, n)
	}
}
