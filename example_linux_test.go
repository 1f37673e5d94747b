package weft_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/weft/weft"
)

// A server and a client, which would usually be two processes.
func Example() {
	ctx := context.Background()
	domain, err := weft.Open(nil)
	check(err)
	defer func() { check(domain.Close()) }()

	server, err := domain.NewEndpoint(nil)
	check(err)
	listener, err := server.Listen("shm://") // or a name of your own: shm://greeter
	check(err)

	client, err := domain.NewEndpoint(&weft.EndpointConfig{Name: "client"})
	check(err)
	peer, err := client.Dial(ctx, listener.Addr().String())
	check(err)
	check(peer.Send(ctx, 7, []byte("hello")))

	buf := make([]byte, 64)
	m, err := server.Recv(ctx, weft.Any(), buf)
	check(err)
	fmt.Printf("%s with tag %d from %s\n", buf[:m.Len], m.Tag, m.From.Info().Name)
	// Output: hello with tag 7 from client
}

// A peer writes to a region, and its notice tells the owner that the data is there.
func ExampleRemote_PutWithNotice() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()

	region, err := domain.Alloc(4096, weft.RemoteRead|weft.RemoteWrite)
	check(err)

	remote, err := peer.Attach(ctx, region.Key()) // the key would usually come in a message
	check(err)
	line := []byte("a line of the log")
	start, err := weft.FetchAdd(ctx, remote, 0, int64(len(line))) // reserves room behind the first word
	check(err)
	check(remote.PutWithNotice(ctx, 8+start, line, uint64(len(line))))

	notice, err := server.RecvNotice(ctx)
	check(err)
	fmt.Printf("%s\n", region.Bytes()[8:][:notice.Value])
	// Output: a line of the log
}

// Posted receives report to a completion queue, where the ID tells them apart.
func ExampleEndpoint_PostRecv() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()

	cq, err := domain.NewCQ(2)
	check(err)
	var bufs [2][16]byte
	for i := range uint64(len(bufs)) {
		check(server.PostRecv(weft.Match{Tag: i}, bufs[i][:], weft.Notify{CQ: cq, ID: i}))
	}
	check(peer.Send(ctx, 1, []byte("one")))
	check(peer.Send(ctx, 0, []byte("zero")))

	var completions [2]weft.Completion
	for done := 0; done < len(bufs); {
		n, err := cq.Wait(ctx, completions[:])
		check(err)
		for _, c := range completions[:n] {
			check(c.Err)
			fmt.Printf("receive %d got %s\n", c.ID, bufs[c.ID][:c.Len])
		}
		done += n
	}
	// Output:
	// receive 1 got one
	// receive 0 got zero
}

// A claim tells the length first, so that the buffer can be made to measure.
func ExampleEndpoint_Claim() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()

	sent := domain.NewCounter()
	header, body := []byte("head"), make([]byte, 1<<20)
	check(peer.PostSendBuffers(0, [][]byte{header, body}, weft.Notify{Counter: sent}))

	claim, err := server.Claim(ctx, weft.Any())
	check(err)
	defer claim.Discard()
	buf := make([]byte, claim.Len)
	check(claim.Recv(ctx, buf))
	check(sent.Wait(ctx, 1))
	fmt.Printf("%d bytes, starting with %s\n", len(buf), buf[:4])
	// Output: 1048580 bytes, starting with head
}

// Before buffers are used again, every operation on them must have ended, whether it failed or not.
func ExampleCounter_Drain() {
	domain, _, peer := connected()
	defer func() { check(domain.Close()) }()

	batch := weft.Notify{Counter: domain.NewCounter()}
	check(peer.PostSend(0, []byte("small, so it leaves at once"), batch))
	check(peer.PostSend(0, make([]byte, 1<<20), batch)) // nobody receives this one
	check(batch.Counter.Wait(context.Background(), 1))

	check(batch.Counter.Close()) // gives up on the rest
	check(batch.Counter.Drain(context.Background()))
	fmt.Println(batch.Counter.Count())
	// Output: 1 1
}

func ExampleEndpointConfig_accept() {
	domain, err := weft.Open(nil)
	check(err)
	defer func() { check(domain.Close()) }()
	server, err := domain.NewEndpoint(&weft.EndpointConfig{Accept: func(p *weft.Peer) error {
		if p.Info().Name != "worker" {
			return errors.New("workers only")
		}
		return nil
	}})
	check(err)
	listener, err := server.Listen("shm://")
	check(err)

	stranger, err := domain.NewEndpoint(nil)
	check(err)
	_, err = stranger.Dial(context.Background(), listener.Addr().String())
	fmt.Println(errors.Is(err, weft.ErrDenied))
	// Output: true
}

// connected returns a server, and a peer that sends to it.
func connected() (*weft.Domain, *weft.Endpoint, *weft.Peer) {
	domain, err := weft.Open(nil)
	check(err)
	server, err := domain.NewEndpoint(nil)
	check(err)
	listener, err := server.Listen("shm://")
	check(err)
	client, err := domain.NewEndpoint(nil)
	check(err)
	peer, err := client.Dial(context.Background(), listener.Addr().String())
	check(err)
	return domain, server, peer
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}
