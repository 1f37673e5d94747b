package weft_test

import (
	"context"
	"fmt"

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
