package weftgrpc_test

import (
	"context"
	"errors"
	"io"
	"math/bits"
	"testing"

	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/status"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc/weftgrpc"
)

func TestMain(m *testing.M) { Main(m, nil) }

const (
	shm = "shm://"
	tcp = "tcp://127.0.0.1:0"

	unaryMethod  = pb.TestService_UnaryCall_FullMethodName
	duplexMethod = pb.TestService_FullDuplexCall_FullMethodName
)

type duplexStream = pb.TestService_FullDuplexCallServer

// A service echoes, unless a test has set a handler of its own.
type service struct {
	pb.UnimplementedTestServiceServer
	unary  func(context.Context, *pb.SimpleRequest) (*pb.SimpleResponse, error)
	duplex func(duplexStream) error
}

func (s service) UnaryCall(ctx context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	if s.unary != nil {
		return s.unary(ctx, r)
	}
	if r.GetResponseSize() > 0 {
		return &pb.SimpleResponse{Payload: payload(int(r.GetResponseSize()))}, nil
	}
	return &pb.SimpleResponse{Payload: r.GetPayload()}, nil
}

func (s service) FullDuplexCall(stream duplexStream) error {
	if s.duplex != nil {
		return s.duplex(stream)
	}
	for {
		r, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = stream.Send(&pb.StreamingOutputCallResponse{Payload: r.GetPayload()})
		}
		if err != nil {
			return err
		}
	}
}

// A setup describes a server and its client. The zero setup is an echo over TCP.
type setup struct {
	service
	addr   string
	domain *weft.Config
	server weftgrpc.ServerConfig
	client weftgrpc.ClientConfig
}

type world struct {
	pb.TestServiceClient
	ctx    context.Context
	addr   string
	server *weftgrpc.Server
	client *weftgrpc.Client
}

func openDomain(t testing.TB, cfg *weft.Config) *weft.Domain {
	d := Must(weft.Open(cfg))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func (s setup) listen(t testing.TB) (*weftgrpc.Server, string) {
	if s.addr == "" {
		s.addr = tcp
	}
	if s.addr != tcp && bits.UintSize < 64 {
		t.Skip("there is no shared memory with 32 bits")
	}
	server := Must(weftgrpc.NewServer(openDomain(t, s.domain), &s.server))
	t.Cleanup(server.Stop)
	pb.RegisterTestServiceServer(server, s.service)
	return server, Must(server.Listen(s.addr)).Addr().String()
}

func (s setup) start(t testing.TB) *world {
	w := &world{ctx: Context(t)}
	w.server, w.addr = s.listen(t)
	w.client = Must(weftgrpc.NewClient(openDomain(t, s.domain), w.addr, &s.client))
	t.Cleanup(func() { NoError(t, w.client.Close()) })
	w.TestServiceClient = pb.NewTestServiceClient(w.client)
	return w
}

func onBothTransports(t *testing.T, s setup, test func(*testing.T, *world)) {
	for name, addr := range map[string]string{"shm": shm, "tcp": tcp} {
		s.addr = addr
		t.Run(name, func(t *testing.T) { test(t, s.start(t)) })
	}
}

func payload(size int) *pb.Payload { return &pb.Payload{Body: make([]byte, size)} }

func request(size int) *pb.SimpleRequest { return &pb.SimpleRequest{Payload: payload(size)} }

func failure[T any](_ T, err error) error { return err }

func hasStatus(t testing.TB, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, and want the code %v", err, code)
	}
	ErrorSays(t, err, parts...)
}
