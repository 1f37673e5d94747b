package weftgrpc_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding/gzip"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc/weftgrpc"
)

func TestOptionsThatCannotBeHonouredAreRefused(t *testing.T) {
	type unknown struct{ grpc.CallOption }
	type forInterceptors struct{ grpc.EmptyCallOption }
	w := setup{}.start(t)
	hasStatus(t, failure(w.UnaryCall(w.ctx, request(1), unknown{})), codes.Unimplemented, "call option", "unknown")
	hasStatus(t, failure(w.FullDuplexCall(w.ctx, unknown{})), codes.Unimplemented, "call option")
	hasStatus(t, failure(w.UnaryCall(w.ctx, request(1), grpc.UseCompressor("none"))), codes.Internal, "Compressor is not installed")
	hasStatus(t, failure(w.UnaryCall(w.ctx, request(1), grpc.CallContentSubtype("none"))), codes.Internal, "no codec")
	NoError(t, failure(w.UnaryCall(w.ctx, request(1), forInterceptors{}, &forInterceptors{}, grpc.EmptyCallOption{})))

	d := openDomain(t, nil)
	ErrorSays(t, failure(weftgrpc.NewClient(d, w.addr, &weftgrpc.ClientConfig{CallOptions: []grpc.CallOption{unknown{}}})), "call option")
	ErrorIs(t, failure(weftgrpc.NewServer(d, &weftgrpc.ServerConfig{MaxSendMsgSize: -1})), weft.ErrOutOfRange)
}

func TestSizeLimits(t *testing.T) {
	const received, sent = "grpc: received message larger than max", "trying to send message larger than max"
	var s setup
	s.server.MaxRecvMsgSize, s.server.MaxSendMsgSize = 1000, 5<<20
	s.server.RPC.MaxMessage, s.client.RPC.MaxMessage = 2000, 2000
	w := s.start(t)
	for _, c := range []struct {
		request *pb.SimpleRequest
		option  grpc.CallOption
		text    string
	}{
		{request(1000), grpc.EmptyCallOption{}, received + " (1006 vs. 1000)"},
		{request(3000), grpc.EmptyCallOption{}, received + " (3006 vs. 1000)"}, // which package rpc refuses too
		{request(3000), grpc.UseCompressor(gzip.Name), "after decompression larger than max 1000"},
		{request(100), grpc.MaxCallSendMsgSize(10), sent + " (104 vs. 10)"},
		{request(100), grpc.MaxCallRecvMsgSize(10), received + " (104 vs. 10)"},
		{&pb.SimpleRequest{ResponseSize: 4 << 20}, grpc.EmptyCallOption{}, received + " (4194314 vs. 4194304)"},
		{&pb.SimpleRequest{ResponseSize: 5 << 20}, grpc.EmptyCallOption{}, sent + " (5242890 vs. 5242880)"},
	} {
		hasStatus(t, failure(w.UnaryCall(w.ctx, c.request, c.option)), codes.ResourceExhausted, c.text)
		stream := Must(w.client.NewStream(w.ctx, &grpc.StreamDesc{}, unaryMethod, c.option))
		_ = stream.SendMsg(c.request) // RecvMsg repeats its error
		hasStatus(t, stream.RecvMsg(new(pb.SimpleResponse)), codes.ResourceExhausted, c.text)
	}
}

func TestLimitsCanBeRaisedBeyondThoseOfRPC(t *testing.T) {
	const size = 65 << 20
	var s setup
	s.server.MaxRecvMsgSize = math.MaxInt
	w := s.start(t)
	reply, err := w.UnaryCall(w.ctx, request(size), grpc.MaxCallRecvMsgSize(2*size))
	NoError(t, err)
	Equal(t, "the length of the reply", len(reply.GetPayload().GetBody()), size)
}

func TestCompressedMessagesAreShorter(t *testing.T) {
	var s setup
	s.server.MaxSendMsgSize = 1000
	w := s.start(t)
	reply := Must(w.UnaryCall(w.ctx, request(100_000), grpc.UseCompressor(gzip.Name), grpc.MaxCallSendMsgSize(1000)))
	Equal(t, "the length of the reply", len(reply.GetPayload().GetBody()), 100_000)
}

// rawCodec keeps the bytes that it unmarshals, as the codecs of proxies do.
type rawCodec struct{}

func (rawCodec) Name() string                  { return "raw" }
func (rawCodec) Marshal(m any) ([]byte, error) { return m.([]byte), nil }

func (rawCodec) Unmarshal(data []byte, m any) error {
	*m.(*[]byte) = data
	return nil
}

func TestACodecMayKeepWhatItUnmarshals(t *testing.T) {
	w := setup{}.start(t)
	var first, second []byte
	NoError(t, w.client.Invoke(w.ctx, unaryMethod, Unhex("1a 03 12 01 aa"), &first, grpc.ForceCodec(rawCodec{})))
	NoError(t, w.client.Invoke(w.ctx, unaryMethod, Unhex("1a 03 12 01 bb"), &second, grpc.ForceCodec(rawCodec{})))
	SameBytes(t, "the first reply", first, "0a 03 12 01 aa")
	SameBytes(t, "the second reply", second, "0a 03 12 01 bb")
}

// A token is credentials that send what they were told about the call.
type token struct{ needsSecurity bool }

func (k token) RequireTransportSecurity() bool { return k.needsSecurity }

func (token) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	info, ok := credentials.RequestInfoFromContext(ctx)
	if !ok {
		return nil, errors.New("there is no RequestInfo")
	}
	return map[string]string{"Token": info.AuthInfo.AuthType() + " " + uri[0]}, nil
}

func TestCredentialsNeedAPrivateConnection(t *testing.T) {
	showToken := service{unary: func(ctx context.Context, _ *pb.SimpleRequest) (*pb.SimpleResponse, error) {
		caller, _ := peer.FromContext(ctx)
		tokens := strings.Join(metadata.ValueFromIncomingContext(ctx, "token"), ",")
		return &pb.SimpleResponse{Username: caller.AuthInfo.AuthType(), OauthScope: tokens}, nil
	}}
	for name, c := range map[string]struct {
		setup
		authType string
		private  bool
	}{
		"shm":             {setup{addr: shm}, "local", true},
		"TLS":             {setup{domain: &weft.Config{TLS: Authority("test").Mutual("end")}}, "tls", true},
		"TCP":             {setup{}, "insecure", false},
		"shm through TCP": {setup{addr: "127.0.0.1:0"}, "local", false},
	} {
		t.Run(name, func(t *testing.T) {
			c.service, c.client.Authority, c.client.PerRPCCredentials = showToken, "blocks:443", []credentials.PerRPCCredentials{token{}}
			w := c.start(t)
			reply := Must(w.UnaryCall(w.ctx, request(0)))
			Equal(t, "the server's AuthType", reply.GetUsername(), c.authType)
			Equal(t, "the token", reply.GetOauthScope(), c.authType+" https://blocks/grpc.testing.TestService")
			if _, err := w.UnaryCall(w.ctx, request(0), grpc.PerRPCCredentials(token{needsSecurity: true})); c.private {
				NoError(t, err)
			} else {
				hasStatus(t, err, codes.Unauthenticated, "insecure connection")
			}
		})
	}
}

func TestACallsAuthorityMustMatchTheCertificate(t *testing.T) {
	w := setup{domain: &weft.Config{TLS: Authority("test").Mutual("end")}}.start(t)
	NoError(t, failure(w.UnaryCall(w.ctx, request(0), grpc.CallAuthority("127.0.0.1"))))
	hasStatus(t, failure(w.UnaryCall(w.ctx, request(0), grpc.CallAuthority("other"))), codes.Unavailable, "authority")
}
