package rpc_test

import (
	"bytes"
	"context"
	"math/bits"
	"net"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rdma"
	"github.com/weft/weft/rpc"
)

// roles has what the tests' processes do. Other files add theirs in init.
var roles = map[string]Role{}

func TestMain(m *testing.M) {
	driver := Must(rdma.New(nil))
	if bits.UintSize < 64 {
		ways = ways[1:] // there is no shared memory
	}
	if host := RDMAHost(); host != "" {
		ways = []way{{"rdma", "rdma://" + net.JoinHostPort(host, "0")}}
		domainConfig = &weft.Config{RDMA: driver, Insecure: true}
	}
	Main(m, roles, driver)
}

func TestOverRDMA(t *testing.T) { OverRDMA(t, 5*time.Minute) }

var domainConfig *weft.Config

// A way is how clients reach the server.
type way struct{ name, address string }

var ways = []way{{"shm", "shm://"}, {"tcp", "tcp://127.0.0.1:0"}}

func onEveryWay(t *testing.T, test func(*testing.T, way)) {
	for _, way := range ways {
		t.Run(way.name, func(t *testing.T) { test(t, way) })
	}
}

// A world is one test, with a server that has the method "echo", and a client that has not connected yet.
type world struct {
	*testing.T
	way
	ctx    context.Context
	server *rpc.Server
	addr   string
	client *rpc.Client
}

func openDomain(t testing.TB) *weft.Domain {
	d := Must(weft.Open(domainConfig))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func newWorld(t *testing.T, way way, server *rpc.ServerConfig, client *rpc.ClientConfig) *world {
	w := &world{T: t, way: way, ctx: Context(t), server: Must(rpc.NewServer(openDomain(t), server))}
	t.Cleanup(func() { NoError(t, w.server.Close()) })
	w.server.Handle("echo", echo)
	w.addr = Must(w.server.Listen(way.address)).Addr().String()
	w.client = newClient(t, w.addr, client)
	return w
}

// newClient returns a client in a domain of its own.
func newClient(t testing.TB, addr string, cfg *rpc.ClientConfig) *rpc.Client {
	c := Must(rpc.NewClient(openDomain(t), addr, cfg))
	t.Cleanup(func() { NoError(t, c.Close()) })
	return c
}

func echo(ctx context.Context, r *rpc.Request) error {
	body, err := r.Body(ctx)
	if err != nil {
		return err
	}
	return r.Reply(ctx, rpc.Message{Header: r.Header, Body: body})
}

// patterned returns a message whose bytes depend on the seed.
func patterned(seed uint64, header, body int) rpc.Message {
	return rpc.Message{Header: Pattern(^seed, header), Body: Pattern(seed, body)}
}

func sameMessage(a, b rpc.Message) bool {
	return bytes.Equal(a.Header, b.Header) && bytes.Equal(a.Body, b.Body)
}

// expectEcho checks that a client's call of "echo" with a body of this size succeeds.
func expectEcho(t testing.TB, c *rpc.Client, size int) {
	t.Helper()
	request, reply := patterned(uint64(size), 8, size), rpc.Message{}
	NoError(t, c.Call(Context(t), "echo", request, &reply))
	Equal(t, "the reply is the request", sameMessage(reply, request), true)
}

func failure[T any](_ T, err error) error { return err }
