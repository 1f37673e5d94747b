package grpctest

import (
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc/weftgrpc"
)

// grpcGo is the reference: grpc-go on loopback.
type grpcGo struct{ tls bool }

func (g grpcGo) credentials(name string) credentials.TransportCredentials {
	if g.tls {
		return credentials.NewTLS(authority.Mutual(name))
	}
	return insecure.NewCredentials()
}

func (g grpcGo) serve(t *testing.T, cfg *weftgrpc.ServerConfig, register func(server)) (server, string) {
	s := grpc.NewServer(append(serverOptions(cfg), grpc.Creds(g.credentials(serverName)))...)
	register(s)
	l := Must(net.Listen("tcp", "127.0.0.1:0"))
	served := Go(func() error { return s.Serve(l) })
	t.Cleanup(func() { <-served })
	return s, l.Addr().String()
}

func serverOptions(cfg *weftgrpc.ServerConfig) []grpc.ServerOption {
	opts := []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(cfg.UnaryInterceptors...),
		grpc.ChainStreamInterceptor(cfg.StreamInterceptors...),
	}
	for _, h := range cfg.StatsHandlers {
		opts = append(opts, grpc.StatsHandler(h))
	}
	if cfg.MaxRecvMsgSize != 0 {
		opts = append(opts, grpc.MaxRecvMsgSize(cfg.MaxRecvMsgSize))
	}
	if cfg.MaxSendMsgSize != 0 {
		opts = append(opts, grpc.MaxSendMsgSize(cfg.MaxSendMsgSize))
	}
	if cfg.ForceCodec != nil {
		opts = append(opts, grpc.ForceServerCodecV2(cfg.ForceCodec))
	}
	if cfg.UnknownServiceHandler != nil {
		opts = append(opts, grpc.UnknownServiceHandler(cfg.UnknownServiceHandler))
	}
	return opts
}

func (g grpcGo) dial(_ *testing.T, addr string, cfg *weftgrpc.ClientConfig) client {
	opts := []grpc.DialOption{
		grpc.WithTransportCredentials(g.credentials(clientName)),
		grpc.WithNoProxy(),
		grpc.WithChainUnaryInterceptor(cfg.UnaryInterceptors...),
		grpc.WithChainStreamInterceptor(cfg.StreamInterceptors...),
		grpc.WithDefaultCallOptions(cfg.CallOptions...),
		grpc.WithAuthority(cfg.Authority),
	}
	if cfg.UserAgent != "" {
		opts = append(opts, grpc.WithUserAgent(cfg.UserAgent))
	}
	for _, h := range cfg.StatsHandlers {
		opts = append(opts, grpc.WithStatsHandler(h))
	}
	for _, c := range cfg.PerRPCCredentials {
		opts = append(opts, grpc.WithPerRPCCredentials(c))
	}
	return Must(grpc.NewClient("passthrough:///"+addr, opts...))
}
