package provider

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
	"github.com/weft/weft/rpc"
)

// Later releases have to go on understanding these bytes.

func TestBytesOfAName(t *testing.T) {
	for want, n := range map[string]name{
		"31302e302e302e31 3a 37303030":             {addr: netip.MustParseAddrPort("10.0.0.1:7000")},
		"31302e302e302e31 3a 37303030 20 37303031": {netip.MustParseAddrPort("10.0.0.1:7000"), 7001},
		"5b3a3a315d 3a 37303030 20 39":             {netip.MustParseAddrPort("[::1]:7000"), 9},
	} {
		SameBytes(t, "name", []byte(n.String()), want)
	}
	_, b := connectedPair(t, Config{})
	p := b.e.weft.Peers()[0]
	Equal(t, "the name as parsed", nameOf(p).String(), p.Info().Name)
	Equal(t, "its address", nameOf(p).addr, Must(b.av.Lookup(0)))
}

func openWeft(t *testing.T) *weft.Domain {
	d := Must(weft.Open(nil))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

const (
	goldenKey     = 0x0102030405060708
	goldenBase    = 0x1112131415161718
	goldenRequest = "0807060504030201"
	goldenReply   = "1817161514131211 01" // and Weft's key
)

func TestBytesOfTheKeyServer(t *testing.T) {
	for providerKeys, requested := range map[bool]uint64{false: goldenKey, true: 0} {
		n := newNode(t, Config{VirtualAddresses: true, ProviderKeys: providerKeys})
		r := Must(n.d.Register(Registration{Buffers: [][]byte{make([]byte, 8)}, Address: goldenBase, Access: targets, Key: requested}))
		t.Cleanup(func() { Must(0, r.Close()) })
		request, want := Unhex(goldenRequest), goldenReply
		if providerKeys {
			request, want = binary.LittleEndian.AppendUint64(nil, r.Key()), "1817161514131211 00"
		}
		client := Must(rpc.NewClient(openWeft(t), fmt.Sprint("127.0.0.1:", n.e.name.keyPort), nil))
		var reply rpc.Message
		NoError(t, client.Call(Context(t), "key.v1", rpc.Message{Header: request}, &reply))
		SameBytes(t, "reply", reply.Header, fmt.Sprintf("%s %x", want, r.weft.Key()))
		ErrorIs(t, client.Call(Context(t), "key.v1", rpc.Message{Header: make([]byte, 8)}, &reply), rpc.NotFound)
		ErrorIs(t, client.Call(Context(t), "key.v1", rpc.Message{Header: request[:7]}, &reply), rpc.InvalidArgument)
		NoError(t, client.Close())
	}
}

func TestBytesOfTheKeyClient(t *testing.T) {
	d, mem, requests := openWeft(t), make([]byte, 4), make(chan []byte, 1)
	region := Must(d.Register(mem, weft.RemoteWrite))
	server := Must(rpc.NewServer(d, nil))
	server.Handle("key.v1", func(ctx context.Context, r *rpc.Request) error {
		requests <- slices.Clone(r.Header)
		return r.Reply(ctx, rpc.Message{Header: append(Unhex(goldenReply), region.Key()...)})
	})
	keyPort := netip.MustParseAddrPort(Must(server.Listen("127.0.0.1:0")).Addr().String()).Port()
	owner := Must(d.NewEndpoint(&weft.EndpointConfig{Name: fmt.Sprint("127.0.0.1:1 ", keyPort)}))
	n := newNode(t, Config{})
	n.av.Insert(netip.MustParseAddrPort(Must(owner.Listen("127.0.0.1:0")).Addr().String()))

	NoError(t, n.e.Access(&Request{Kind: fi.RMA | fi.Write, Buf: []byte("x"), Context: 1}, Target{Key: goldenKey, Addr: goldenBase + 2, Len: 1}))
	n.expectEnd(1, 0)
	SameBytes(t, "request", Await(t, requests), goldenRequest)
	NoError(t, region.Close())
	SameBytes(t, "memory", mem, "00007800")
	NoError(t, server.Close())
}
