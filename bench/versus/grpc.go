//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	testpb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/rpc/weftgrpc"
)

func grpcRows() []row {
	return []row{
		grpcRow("calls", false, 64, 1, 15),
		grpcRow("calls", false, 64, 64, 4),
		grpcRow("calls", false, 64<<10, 16, 1.5),
		grpcRow("calls", true, 64, 1, 3),
		grpcRow("calls", true, 64, 64, 2.5),
	}
}

func grpcSweepRows() (all []row) {
	const group = "call sweep"
	for _, tcp := range []bool{false, true} {
		all = append(all, grpcRow(group, tcp, 64, 4, 0), grpcRow(group, tcp, 64, 16, 0))
		for _, size := range []perf.Size{4 << 10, 17 << 10, 257 << 10, 1 << 20} {
			all = append(all, grpcRow(group, tcp, size, 16, 0))
		}
	}
	return all
}

func grpcRow(group string, tcp bool, size perf.Size, callers int, goal float64) row {
	t, c := perf.Trial{Test: perf.Callers, Size: size, Callers: callers}, calls{Library: weftGRPC, TCP: tcp}
	other := calls{Library: grpcGo, TCP: tcp}.contender()
	if other.name = "grpc-go on a Unix socket"; tcp {
		other.name = "grpc-go on TCP"
	}
	return timesAsFast(c.rowName(group, t), t, c.contender(), other, target{goal, goal})
}

// socket returns the network of grpc-go, and an address to listen at.
func (c calls) socket() (network, addr string) {
	if c.TCP {
		return "tcp", "127.0.0.1:0"
	}
	return "unix", "@weft-versus/" + rand.Text()
}

func (c calls) listenGRPC(d *weft.Domain) (addr string, err error) {
	if c.Library == grpcGo {
		return c.listenGRPCGo()
	}
	s, err := weftgrpc.NewServer(d, nil)
	if err != nil {
		return "", err
	}
	testpb.RegisterTestServiceServer(s, echoServer{})
	l, err := s.Listen(c.placement().address())
	if err != nil {
		return "", err
	}
	return l.Addr().String(), nil
}

func (c calls) listenGRPCGo() (addr string, err error) {
	network, addr := c.socket()
	l, err := new(net.ListenConfig).Listen(context.Background(), network, addr)
	if err != nil {
		return "", err
	}
	s := grpc.NewServer()
	testpb.RegisterTestServiceServer(s, echoServer{})
	go func() { _ = s.Serve(l) }() // the process ends first
	return l.Addr().String(), nil
}

func (c calls) connectGRPC(d *weft.Domain, addr string) (grpc.ClientConnInterface, error) {
	if c.Library == weftGRPC {
		return weftgrpc.NewClient(d, addr, nil)
	}
	network, _ := c.socket()
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return grpc.NewClient("passthrough:///echo", grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dial))
}

func (c calls) dialGRPC(d *weft.Domain, addr string) (perf.Call, error) {
	conn, err := c.connectGRPC(d, addr)
	client := testpb.NewTestServiceClient(conn)
	return func(ctx context.Context, _ uint64, request, _ []byte) (int, error) {
		r, err := client.UnaryCall(ctx, &testpb.SimpleRequest{Payload: &testpb.Payload{Body: request}})
		return len(r.GetPayload().GetBody()), err
	}, err
}
