package weft_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft"
)

// Data travels beside the bytes, and Sync has the send wait until the message is received.
func ExamplePeer_SendMessage() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()

	sent := make(chan error)
	go func() {
		sent <- peer.SendMessage(ctx, weft.Outgoing{Tag: 1, Data: 42, Buf: []byte("hello"), Sync: true})
	}()

	buf := make([]byte, 64)
	m, err := server.Recv(ctx, weft.Match{Tag: 1}, buf)
	check(err)
	check(<-sent)
	fmt.Printf("%s with data %d\n", buf[:m.Len], m.Data)
	// Output: hello with data 42
}

// A header and the start of a body go to buffers of their own, and the rest is dropped.
func ExampleEndpoint_RecvMessage() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()
	check(peer.Send(ctx, 0, []byte("HEADa body that is too long")))

	header, body := make([]byte, 4), make([]byte, 6)
	m, err := server.RecvMessage(ctx, weft.Any(), weft.Incoming{Buf: header, Truncate: true}, body)
	fmt.Printf("%q and %q of %d bytes; truncated: %t\n", header, body, m.Len, errors.Is(err, weft.ErrTruncated))
	// Output: "HEAD" and "a body" of 27 bytes; truncated: true
}

// A sender that must never wait drops a sample when the receiver is behind.
func ExamplePeer_TrySend() {
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()

	if err := peer.TrySend(weft.Outgoing{Buf: []byte("21.5")}); errors.Is(err, weft.ErrFull) {
		fmt.Println("dropped")
	} else {
		check(err)
	}

	buf := make([]byte, 64)
	m, err := server.Recv(context.Background(), weft.Any(), buf)
	check(err)
	fmt.Printf("%s\n", buf[:m.Len])
	// Output: 21.5
}

// One call sends several messages, and one buffer receives them.
func ExamplePeer_PostBatch() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()

	const longest = 8
	cq, err := domain.NewCQ(16)
	check(err)
	buf := make([]byte, 16)
	check(server.PostRecvMany(weft.Any(), weft.Incoming{Buf: buf}, longest, weft.Notify{CQ: cq}))

	sent := domain.NewCounter()
	n, err := peer.PostBatch([]weft.Outgoing{{Buf: []byte("one")}, {Buf: []byte("two")}, {Buf: []byte("three")}}, weft.Notify{Counter: sent})
	check(err)
	check(sent.Wait(ctx, uint64(n)))

	completions := make([]weft.Completion, 16)
	for more := true; more; {
		n, err := cq.Wait(ctx, completions)
		check(err)
		for _, c := range completions[:n] {
			check(c.Err)
			fmt.Printf("%s at %d, more: %t\n", buf[c.Offset:][:c.Len], c.Offset, c.More)
			more = c.More
		}
	}
	// Output:
	// one at 0, more: true
	// two at 3, more: true
	// three at 6, more: false
}

// An event loop learns a message's length and posts a buffer for it, and neither call waits.
func ExampleEndpoint_TryClaim() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()
	check(peer.Send(ctx, 0, []byte("of any length")))

	claim, ok := server.TryClaim(weft.Any())
	for !ok { // the loop would do its other work here
		claim, ok = server.TryClaim(weft.Any())
	}
	buf, received := make([]byte, claim.Len), domain.NewCounter()
	check(claim.PostRecvMessage(weft.Incoming{Buf: buf}, weft.Notify{Counter: received}))

	check(received.Wait(ctx, 1))
	fmt.Printf("%s\n", buf)
	// Output: of any length
}
