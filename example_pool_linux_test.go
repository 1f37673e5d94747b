package weft_test

import (
	"context"
	"fmt"

	"github.com/weft/weft"
)

// A sender fills a buffer from a pool, and the receiver reads it where it lies. Between hosts the same program copies it.
func ExamplePeer_NewPool() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()

	pool, err := peer.NewPool(1<<20, 4)
	check(err)
	buf, err := pool.Get(ctx)
	check(err)
	copy(buf, "frame 1")
	sent := domain.NewCounter()
	check(peer.PostSendMessage(weft.Outgoing{Buf: buf, Lend: true}, weft.Notify{Counter: sent}))
	check(pool.Put(buf)) // it is handed out again only once the receiver is done with it

	claim, err := server.Claim(ctx, weft.Any())
	check(err)
	defer claim.Discard() // ends the loan
	frame, err := claim.Borrow(ctx)
	check(err)
	check(sent.Wait(ctx, 1))
	fmt.Printf("%s of %d bytes\n", frame[:7], len(frame))
	// Output: frame 1 of 1048576 bytes
}

// Once the receiver has attached an allocated region, it copies large messages straight from there.
func ExamplePeer_PostSend_fromRegion() {
	ctx := context.Background()
	domain, server, peer := connected()
	defer func() { check(domain.Close()) }()

	const keyTag, dataTag = 1, 2
	region, err := domain.Alloc(1<<20, weft.RemoteRead)
	check(err)
	check(peer.Send(ctx, keyTag, region.Key()))

	key := make([]byte, weft.MaxKeySize)
	m, err := server.Recv(ctx, weft.Match{Tag: keyTag}, key)
	check(err)
	_, err = m.From.Attach(ctx, key[:m.Len])
	check(err)

	// From here on, both ends make the same calls as for any other memory.
	copy(region.Bytes(), "one copy")
	sent := domain.NewCounter()
	check(peer.PostSend(dataTag, region.Bytes(), weft.Notify{Counter: sent}))
	buf := make([]byte, 1<<20)
	m, err = server.Recv(ctx, weft.Match{Tag: dataTag}, buf)
	check(err)
	check(sent.Wait(ctx, 1))
	fmt.Printf("%s of %d bytes\n", buf[:8], m.Len)
	// Output: one copy of 1048576 bytes
}
