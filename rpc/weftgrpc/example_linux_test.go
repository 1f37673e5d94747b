package weftgrpc_test

import (
	"context"
	"fmt"
	"log"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/weft/weft"
	"github.com/weft/weft/rpc/weftgrpc"
)

func Example() {
	d, err := weft.Open(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = d.Close() }()

	server, err := weftgrpc.NewServer(d, nil) // in place of grpc.NewServer
	if err != nil {
		log.Panic(err)
	}
	defer server.GracefulStop()
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	l, err := server.Listen("127.0.0.1:0")
	if err != nil {
		log.Panic(err)
	}

	conn, err := weftgrpc.NewClient(d, l.Addr().String(), nil) // in place of grpc.NewClient
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = conn.Close() }()
	reply, err := grpc_health_v1.NewHealthClient(conn).Check(context.Background(), &grpc_health_v1.HealthCheckRequest{})
	fmt.Println(reply.GetStatus(), err)
	// Output: SERVING <nil>
}
