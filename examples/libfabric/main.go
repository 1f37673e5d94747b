// Command libfabric is a Go server for a C program that uses libfabric. It answers each message in upper case, with the same tag.
//
//	libfabric/build.sh /tmp/weft
//	cc -o /tmp/client examples/libfabric/client/client.c -lfabric
//	go run ./examples/libfabric &
//	FI_PROVIDER_PATH=/tmp/weft /tmp/client 127.0.0.1 7000 hello world
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/weft/weft"
)

var addr = flag.String("listen", "127.0.0.1:7000", "the `address` to listen at")

func main() {
	flag.Parse()
	log.Fatal(serve(context.Background()))
}

func serve(ctx context.Context) error {
	domain, err := weft.Open(nil)
	if err != nil {
		return err
	}
	defer func() { _ = domain.Close() }()
	endpoint, err := domain.NewEndpoint(&weft.EndpointConfig{MaxMessage: weft.EagerSize})
	if err != nil {
		return err
	}
	listener, err := endpoint.Listen(*addr)
	if err != nil {
		return err
	}
	fmt.Println("listening at", listener.Addr())

	buf := make([]byte, weft.EagerSize)
	for {
		m, err := endpoint.Recv(ctx, weft.Any(), buf)
		if err != nil {
			return err
		}
		// Data arrives as the remote CQ data of the client's completion.
		reply := weft.Outgoing{Tag: m.Tag, Data: uint64(m.Len), Buf: bytes.ToUpper(buf[:m.Len])}
		if err := m.From.SendMessage(ctx, reply); err != nil {
			log.Printf("answering %v: %v", m.From, err)
		}
	}
}
