// Command grpc has one gRPC service on two servers: weftgrpc for the clients that use Weft, and grpc-go for all others.
//
//	go run ./examples/grpc serve shm://echo 127.0.0.1:50051
//	go run ./examples/grpc call shm://echo
//
// The service is gRPC's own for tests, so that there is no generated code here.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weft/weft"
	"github.com/weft/weft/rpc/weftgrpc"
)

func main() {
	log.SetFlags(0)
	d, err := weft.Open(nil)
	if err != nil {
		log.Fatal(err)
	}
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "serve":
		err = serve(d, args[1], args[2])
	case len(args) == 2 && args[0] == "call":
		err = call(d, args[1])
	default:
		err = errors.New("usage: grpc serve WEFT-ADDRESS TCP-ADDRESS | grpc call WEFT-ADDRESS")
	}
	if err := errors.Join(err, d.Close()); err != nil {
		log.Fatal(err)
	}
}

func serve(d *weft.Domain, weftAddr, tcpAddr string) error {
	weftServer, err := weftgrpc.NewServer(d, nil)
	if err != nil {
		return err
	}
	grpcServer := grpc.NewServer()
	pb.RegisterTestServiceServer(weftServer, echo{})
	pb.RegisterTestServiceServer(grpcServer, echo{})

	weftListener, err := weftServer.Listen(weftAddr) // serves in the background
	if err != nil {
		return err
	}
	tcpListener, err := net.Listen("tcp", tcpAddr)
	if err != nil {
		return err
	}
	fmt.Println(weftListener.Addr(), tcpListener.Addr())
	return grpcServer.Serve(tcpListener)
}

func call(d *weft.Domain, addr string) error {
	conn, err := weftgrpc.NewClient(d, addr, nil) // in place of grpc.NewClient
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	client := pb.NewTestServiceClient(conn)
	one, unaryErr := unary(ctx, client, "hello")
	several, streamingErr := streaming(ctx, client, "one", "two", "three")
	if err := errors.Join(unaryErr, streamingErr); err != nil {
		return err
	}
	_, err = fmt.Printf("%q %q\n", one, several)
	return err
}

func payload(text string) *pb.Payload { return &pb.Payload{Body: []byte(text)} }

func unary(ctx context.Context, client pb.TestServiceClient, text string, options ...grpc.CallOption) (string, error) {
	response, err := client.UnaryCall(ctx, &pb.SimpleRequest{Payload: payload(text)}, options...)
	return string(response.GetPayload().GetBody()), err
}

func streaming(ctx context.Context, client pb.TestServiceClient, texts ...string) (answers []string, err error) {
	exchange, err := client.FullDuplexCall(ctx)
	if err != nil {
		return nil, err
	}
	for _, text := range texts {
		if err := exchange.Send(&pb.StreamingOutputCallRequest{Payload: payload(text)}); err != nil {
			return nil, err
		}
		response, err := exchange.Recv()
		if err != nil {
			return nil, err
		}
		answers = append(answers, string(response.GetPayload().GetBody()))
	}
	return answers, exchange.CloseSend()
}

// echo answers in upper case.
type echo struct {
	pb.UnimplementedTestServiceServer
}

func shout(p *pb.Payload) *pb.Payload { return payload(strings.ToUpper(string(p.GetBody()))) }

func (echo) UnaryCall(_ context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: shout(r.GetPayload())}, nil
}

func (echo) FullDuplexCall(exchange pb.TestService_FullDuplexCallServer) error {
	for {
		r, err := exchange.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := exchange.Send(&pb.StreamingOutputCallResponse{Payload: shout(r.GetPayload())}); err != nil {
			return err
		}
	}
}
