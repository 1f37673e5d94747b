// Command grpc serves and calls gRPC over a Weft stream. Only the listener and the dialler differ from TCP.
//
//	go run ./examples/grpc serve shm://echo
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
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weft/weft/stream"
)

func main() {
	log.SetFlags(0)
	err := errors.New("usage: grpc serve|call ADDRESS")
	if len(os.Args) == 3 && os.Args[1] == "serve" {
		err = serve(os.Args[2])
	} else if len(os.Args) == 3 && os.Args[1] == "call" {
		err = call(os.Args[2])
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serve(addr string) error {
	l, err := stream.Listen(addr, nil) // in the place of net.Listen
	if err != nil {
		return err
	}
	fmt.Println(l.Addr())
	server := grpc.NewServer()
	pb.RegisterTestServiceServer(server, echo{})
	return server.Serve(l)
}

func connect(addr string) (*grpc.ClientConn, error) {
	// Without passthrough:///, gRPC would look the address up in DNS.
	return grpc.NewClient("passthrough:///"+addr,
		grpc.WithContextDialer(new(stream.Dialer).Dial),
		grpc.WithTransportCredentials(insecure.NewCredentials())) // Weft has checked who the peer is
}

func call(addr string) error {
	conn, err := connect(addr)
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
