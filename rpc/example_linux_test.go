package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/rpc"
)

// serverAndClient returns the two ends of the examples. They would usually be in two processes.
func serverAndClient() (*weft.Domain, *rpc.Server, *rpc.Client) {
	domain, err := weft.Open(nil)
	exitOn(err)
	server, err := rpc.NewServer(domain, nil)
	exitOn(err)
	listener, err := server.Listen("tcp://127.0.0.1:0")
	exitOn(err)
	client, err := rpc.NewClient(domain, listener.Addr().String(), nil)
	exitOn(err)
	return domain, server, client
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A typed method, with an error that has a code.
func Example() {
	domain, server, client := serverAndClient()
	defer domain.Close() //nolint:errcheck // each call has reported its own outcome
	ctx := context.Background()

	type Division struct{ A, B int }
	divide := rpc.Method[Division, int]{Name: "divide"}
	divide.Handle(server, func(_ context.Context, d Division) (int, error) {
		if d.B == 0 {
			return 0, fmt.Errorf("%w: division by zero", rpc.InvalidArgument)
		}
		return d.A / d.B, nil
	})

	fmt.Println(divide.Call(ctx, client, Division{84, 2}))
	_, err := divide.Call(ctx, client, Division{1, 0})
	fmt.Println(errors.Is(err, rpc.InvalidArgument), err)
	// Output:
	// 42 <nil>
	// true rpc: invalid argument: division by zero
}

func ExampleClient_Call() {
	domain, server, client := serverAndClient()
	defer domain.Close() //nolint:errcheck // each call has reported its own outcome

	server.Handle("greet", func(ctx context.Context, r *rpc.Request) error {
		name, err := r.Body(ctx)
		if err != nil {
			return err
		}
		return r.Reply(ctx, rpc.Message{Body: fmt.Appendf(nil, "%s, %s", r.Header, name)})
	})

	var reply rpc.Message // use it again, and later calls allocate nothing
	exitOn(client.Call(context.Background(), "greet", rpc.Message{Header: []byte("hello"), Body: []byte("world")}, &reply))
	fmt.Printf("%s\n", reply.Body)
	// Output: hello, world
}

func ExampleClient_Open() {
	domain, server, client := serverAndClient()
	defer domain.Close() //nolint:errcheck // each call has reported its own outcome

	server.Handle("words", func(ctx context.Context, r *rpc.Request) error {
		text, err := r.Body(ctx)
		if err != nil {
			return err
		}
		stream, err := r.Stream()
		if err != nil {
			return err
		}
		for word := range strings.FieldsSeq(string(text)) {
			if err := stream.Send(rpc.Message{Body: []byte(word)}); err != nil {
				return err
			}
		}
		return nil
	})

	stream, err := client.Open(context.Background(), "words", rpc.Message{Body: []byte("one at a time")})
	exitOn(err)
	var m rpc.Message
	for err = stream.Recv(&m); err == nil; err = stream.Recv(&m) {
		fmt.Printf("[%s]", m.Body)
	}
	fmt.Println(errors.Is(err, io.EOF))
	// Output: [one][at][a][time]true
}

// On one host, the handler reads the body where the caller has written it.
func ExampleClient_Buffer() {
	domain, server, client := serverAndClient()
	defer domain.Close() //nolint:errcheck // each call has reported its own outcome
	ctx := context.Background()

	server.Handle("store", func(ctx context.Context, r *rpc.Request) error {
		block, err := r.Body(ctx)
		if err == nil {
			fmt.Printf("%d bytes, starting with %q\n", len(block), block[:5])
		}
		return err
	})

	buffer, err := client.Buffer(ctx, 1<<20)
	exitOn(err)
	defer buffer.Release()
	copy(buffer.Bytes, "block")
	exitOn(client.Call(ctx, "store", rpc.Message{Body: buffer.Bytes}, nil))
	// Output: 1048576 bytes, starting with "block"
}

// A handler calls its caller back, over the same connection.
func ExampleRequest_Caller() {
	domain, server, client := serverAndClient()
	defer domain.Close() //nolint:errcheck // each call has reported its own outcome

	client.Handle("progress", func(_ context.Context, r *rpc.Request) error {
		fmt.Printf("%s\n", r.Header)
		return nil
	})
	server.Handle("work", func(ctx context.Context, r *rpc.Request) error {
		return r.Caller().Call(ctx, "progress", rpc.Message{Header: []byte("half done")}, nil)
	})

	exitOn(client.Call(context.Background(), "work", rpc.Message{}, nil))
	fmt.Println("done")
	// Output:
	// half done
	// done
}
