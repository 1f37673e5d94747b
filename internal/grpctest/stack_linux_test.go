package grpctest

import (
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc/weftgrpc"
)

// With TLS, the two ends have certificates for these names from this authority.
const (
	serverName           = "service.test"
	clientName           = "caller.test"
	authority  Authority = "grpctest"
)

// A stack is an implementation of gRPC. Both take their settings in weftgrpc's types.
type stack interface {
	// serve starts a server, after register has added the services, and returns its address.
	serve(t *testing.T, cfg *weftgrpc.ServerConfig, register func(server)) (server, string)
	dial(t *testing.T, addr string, cfg *weftgrpc.ClientConfig) client
}

type server interface {
	reflection.GRPCServer
	GracefulStop()
	Stop()
}

type client interface {
	grpc.ClientConnInterface
	Close() error
}

// weftStack is weftgrpc on one transport.
type weftStack struct {
	transport
	tls bool
}

func (w weftStack) serve(t *testing.T, cfg *weftgrpc.ServerConfig, register func(server)) (server, string) {
	s := Must(weftgrpc.NewServer(w.openDomain(t, serverName), cfg))
	register(s)
	return s, Must(s.Listen(w.address)).Addr().String()
}

func (w weftStack) dial(t *testing.T, addr string, cfg *weftgrpc.ClientConfig) client {
	return Must(weftgrpc.NewClient(w.openDomain(t, clientName), addr, cfg))
}

func (w weftStack) openDomain(t *testing.T, name string) *weft.Domain {
	cfg := domainConfig
	if w.tls {
		cfg = &weft.Config{TLS: authority.Mutual(name)}
	}
	d := Must(weft.Open(cfg))
	t.Cleanup(func() { _ = d.Close() })
	return d
}
