package weft_test

import (
	"context"
	"fmt"

	"github.com/weft/weft"
)

// A rank connects to all ranks at once, itself included. After that it can tell the rank of any sender.
func ExampleAddressVector_PostPeer() {
	ctx := context.Background()
	domain, err := weft.Open(nil)
	check(err)
	defer func() { check(domain.Close()) }()

	var ranks [3]*weft.Endpoint // which would usually be processes
	var addrs []string
	for i := range ranks {
		ranks[i], err = domain.NewEndpoint(nil)
		check(err)
		listener, err := ranks[i].Listen("shm://")
		check(err)
		addrs = append(addrs, listener.Addr().String())
	}
	vectorOf := func(rank int) *weft.AddressVector {
		vector := ranks[rank].NewAddressVector()
		_, err := vector.Insert(addrs...)
		check(err)
		return vector
	}

	vector, connected := vectorOf(0), domain.NewCounter()
	for rank := range addrs {
		check(vector.PostPeer(rank, weft.Notify{Counter: connected}))
	}
	check(connected.Wait(ctx, uint64(len(addrs))))

	root, err := vectorOf(2).Peer(ctx, 0)
	check(err)
	check(root.Send(ctx, 0, nil))

	m, err := ranks[0].Recv(ctx, weft.Any(), nil)
	check(err)
	fmt.Println(vector.Index(m.From))
	// Output: 2 true
}

// A peer puts floats in a region, and the owner reads them in place.
func ExampleView() {
	ctx := context.Background()
	domain, _, peer := connected()
	defer func() { check(domain.Close()) }()

	region, err := domain.Alloc(4*4, weft.RemoteRead|weft.RemoteWrite)
	check(err)
	weights, err := weft.View[float32](region.Bytes())
	check(err)

	remote, err := peer.Attach(ctx, region.Key())
	check(err)
	check(remote.Put(ctx, 4, weft.Bytes([]float32{0.5, 1.5})))
	fmt.Println(weights)
	// Output: [0 0.5 1.5 0]
}
