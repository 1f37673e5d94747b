package rpc_test

import (
	"context"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rpc"
)

// BenchmarkCall measures a round trip to another process, over the fastest transport.
func BenchmarkCall(b *testing.B) {
	c := newClient(b, Start(b, "echo server", ways[0].address).Line(), nil)
	expectEcho(b, c, shortBody)
	request, reply := sized(shortBody), rpc.Message{}
	for b.Loop() {
		if err := c.Call(context.Background(), "echo", request, &reply); err != nil {
			b.Fatal(err)
		}
	}
}
