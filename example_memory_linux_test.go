package weft_test

import (
	"context"
	"fmt"
	"os"

	"github.com/weft/weft"
)

// An event loop attaches a region without waiting for its owner.
func ExamplePeer_PostAttach() {
	domain, _, peer := connected()
	defer func() { check(domain.Close()) }()
	region, err := domain.Alloc(4096, weft.RemoteRead)
	check(err)

	attached := domain.NewCounter()
	remote, err := peer.PostAttach(region.Key(), weft.Notify{Counter: attached})
	check(err)
	check(attached.Wait(context.Background(), 1)) // the Remote can be used from here on
	fmt.Println(remote.Size())
	// Output: 4096
}

// A peer reads a file. On the same host it does so without the owner's help.
func ExampleDomain_RegisterFile() {
	ctx := context.Background()
	domain, _, peer := connected()
	defer func() { check(domain.Close()) }()

	f, err := os.CreateTemp("", "greeting")
	check(err)
	size, err := f.WriteString("hello from a file")
	check(err)
	region, err := domain.RegisterFile(f, 0, int64(size), weft.RemoteRead)
	check(err)
	check(f.Close()) // the region has a descriptor of its own
	check(os.Remove(f.Name()))

	remote, err := peer.Attach(ctx, region.Key())
	check(err)
	buf := make([]byte, 4)
	check(remote.Get(ctx, 13, buf))
	fmt.Printf("%s\n", buf)
	// Output: file
}
