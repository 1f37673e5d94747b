package conformance

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"math/bits"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rdma"
)

func TestMain(m *testing.M) {
	if host := RDMAHost(); host != "" {
		transports = []way{{name: "rdma", transport: "rdma", address: fixed("rdma://" + net.JoinHostPort(host, "0")), secret: true}}
	}
	Main(m, roles, driver)
}

func TestOverRDMA(t *testing.T) { OverRDMA(t, 9*time.Minute) }

var driver = Must(rdma.New(nil))

// A way is one way to connect.
type way struct {
	name, transport string
	address         func(*testing.T) string // on which nobody listens yet
	secret, tls     bool
	variant         bool // of another, and so left to CI's ordinary build
}

func fixed(address string) func(*testing.T) string { return func(*testing.T) string { return address } }

var transports = []way{
	{name: "shm name", variant: true, transport: "shm", address: fixed("shm://")},
	{name: "shm by host and port", transport: "shm", address: fixed("127.0.0.1:0"), secret: true},
	{name: "tcp IPv4", transport: "tcp", address: fixed("tcp://127.0.0.1:0")},
	{name: "tcp IPv6", variant: true, transport: "tcp", secret: true, address: func(t *testing.T) string {
		Need(t, HasIPv6(), "IPv6 on loopback")
		return "tcp://[::1]:0"
	}},
	{name: "tcp TLS", variant: true, transport: "tcp", address: fixed("tcp://127.0.0.1:0"), tls: true},
}

// wayVariable names the way of the running test, for its processes too.
const wayVariable = "WEFT_TEST_WAY"

var mutualTLS = sync.OnceValue(func() *tls.Config {
	cfg := Authority("conformance").Mutual("peer")
	cfg.ServerName = "peer"
	return cfg
})

// secured returns cfg with the credentials of that way.
func secured(cfg *weft.Config) *weft.Config {
	c := *cmp.Or(cfg, &weft.Config{})
	if RDMAHost() != "" {
		c.RDMA, c.Insecure = cmp.Or[weft.Driver](c.RDMA, driver), true
	}
	for _, way := range transports {
		if way.name == os.Getenv(wayVariable) && way.secret {
			c.Secret = []byte("the secret of the conformance suite")
		} else if way.name == os.Getenv(wayVariable) && way.tls {
			c.TLS = mutualTLS()
		}
	}
	return &c
}

// A world is one test on one transport.
type world struct {
	*testing.T
	ctx context.Context
	way
}

func newWorld(t *testing.T, way way) *world { return &world{t, Context(t), way} }

func (w *world) address() string { return w.way.address(w.T) }

// shortTimeout is a PeerTimeout that a test waits out. It bounds the handshake too, which in the guest takes a tenth of a
// second, and on a busy machine several times that.
func shortTimeout() time.Duration { return when(InGuest(), 2*time.Second, time.Second/4) }

func need64Bits(t *testing.T) {
	if bits.UintSize < 64 {
		t.Skip("a 32-bit program has too few addresses")
	}
}

// beyondFourGiB starts a test that moves that much.
func beyondFourGiB(t *testing.T) {
	need64Bits(t)
	if Repeated() || testing.Short() {
		t.Skip("only the ordinary build without -short runs this")
	}
	Long(t)
}

func onEveryTransport(t *testing.T, test func(*world)) {
	for _, transport := range transports {
		if Repeated() && transport.variant {
			continue
		}
		t.Run(transport.name, func(t *testing.T) {
			if transport.variant {
				Long(t)
			}
			t.Setenv(wayVariable, transport.name)
			test(newWorld(t, transport))
		})
	}
}

// An end is a domain with one endpoint, and usually one peer.
type end struct {
	*weft.Endpoint
	w      *world
	domain *weft.Domain
	addr   string
	peer   *weft.Peer
}

func (w *world) open(cfg *weft.Config, endpoint *weft.EndpointConfig) *end {
	d := Must(weft.Open(secured(cfg)))
	w.Cleanup(func() { _ = d.Close() }) // many tests leave something to drop
	return &end{Endpoint: Must(d.NewEndpoint(endpoint)), w: w, domain: d}
}

func (w *world) server(cfg *weft.Config, endpoint *weft.EndpointConfig) *end {
	addr := w.address()
	s := w.open(cfg, endpoint)
	s.addr = Must(s.Listen(addr)).Addr().String()
	return s
}

// join connects a new client, and makes it the server's peer.
func (e *end) join(cfg *weft.Config) *end {
	c := e.w.open(cfg, nil)
	c.peer = Must(c.Dial(e.w.ctx, e.addr))
	e.meetNewest()
	return c
}

func (e *end) meetNewest() {
	peers := e.Peers()
	e.peer = peers[len(peers)-1]
}

// pair returns a client and a server with these settings.
func (w *world) pair(endpoint *weft.EndpointConfig) (client, server *end) {
	server = w.server(nil, endpoint)
	return server.join(nil), server
}

// spawn starts a process that dials e, and makes it the peer of e.
func (e *end) spawn(role string, args ...string) *Process {
	p := Start(e.w, role, append([]string{e.addr}, args...)...)
	p.Expect("connected")
	e.meetNewest()
	p.Tell("go")
	return p
}

// Throughout the suite, the bytes of a message follow from its tag and its length.

func (e *end) send(tag uint64, n int) {
	e.w.Helper()
	NoError(e.w, e.peer.Send(e.w.ctx, tag, Pattern(tag, n)))
}

// post posts a send, and returns the counter that it completes to.
func (e *end) post(tag uint64, n int) weft.Notify {
	e.w.Helper()
	done := weft.Notify{Counter: e.domain.NewCounter()}
	NoError(e.w, e.peer.PostSend(tag, Pattern(tag, n), done))
	return done
}

// expect receives with m, and checks that this message is what came.
func (e *end) expect(m weft.Match, tag uint64, n int) weft.Message {
	e.w.Helper()
	buf := make([]byte, n+1)
	got, err := e.Recv(e.w.ctx, m, buf)
	NoError(e.w, err)
	e.w.check(got, buf, tag, n)
	return got
}

func (w *world) check(got weft.Message, buf []byte, tag uint64, n int) {
	w.Helper()
	if got.Tag != tag || got.Len != n {
		w.Fatalf("got tag %d with %d bytes, want tag %d with %d", got.Tag, got.Len, tag, n)
	}
	if !bytes.Equal(buf[:n], Pattern(tag, n)) {
		w.Fatalf("the %d bytes with tag %d are not those sent", n, tag)
	}
}

// expectNothing checks that a receive with m blocks.
func (e *end) expectNothing(m weft.Match) {
	e.w.Helper()
	_, err := e.Recv(Briefly(e.w), m, make([]byte, large))
	ErrorIs(e.w, err, context.DeadlineExceeded)
}

// awaitUnmatched waits until exactly n messages wait.
func (e *end) awaitUnmatched(n int) {
	e.w.Helper()
	Eventually(e.w, "the messages have come", func() bool { return e.Stats().Unmatched == n })
}

// receives is posted receives, each with its index as ID.
type receives struct {
	e    *end
	cq   *weft.CQ
	bufs [][]byte
}

func (e *end) receives() *receives { return &receives{e: e, cq: Must(e.domain.NewCQ(64))} }

func (r *receives) post(m weft.Match, size int) weft.Notify {
	r.e.w.Helper()
	n := weft.Notify{CQ: r.cq, ID: uint64(len(r.bufs))}
	r.bufs = append(r.bufs, make([]byte, size))
	NoError(r.e.w, r.e.PostRecv(m, r.bufs[n.ID], n))
	return n
}

// next checks that the next completion is that of n, with this error.
func (r *receives) next(n weft.Notify, want error) weft.Completion {
	r.e.w.Helper()
	var out [1]weft.Completion
	_, err := r.cq.Wait(r.e.w.ctx, out[:])
	NoError(r.e.w, err)
	Equal(r.e.w, "the completion's ID", out[0].ID, n.ID)
	ErrorIs(r.e.w, out[0].Err, want)
	return out[0]
}

// expect checks that the next completion is that of n, with this message.
func (r *receives) expect(n weft.Notify, tag uint64, length int) {
	r.e.w.Helper()
	r.e.w.check(r.next(n, nil).Message, r.bufs[n.ID], tag, length)
}

func (r *receives) expectNothing() {
	r.e.w.Helper()
	_, err := r.cq.Wait(Briefly(r.e.w), make([]weft.Completion, 1))
	ErrorIs(r.e.w, err, context.DeadlineExceeded)
}

func allocations(f func()) int { return Allocations(when(InGuest(), 20, 200), f) }

// skipIfTLS ends a test of allocations under TLS, whose records do.
func (w *world) skipIfTLS() {
	if w.tls {
		w.Skip("crypto/tls allocates for each record that it reads")
	}
}

func tag(t uint64) weft.Match { return weft.Match{Tag: t} }

const (
	small = 24
	large = 3<<20 + 5 // more than a link holds at once
)

// sizes has both sides of every length at which the way of a message changes.
var sizes = []int{0, 1, 7, 8, 9, 40, 41, 104, 105, 512, 513, 4096, weft.EagerSize, weft.EagerSize + 1,
	64 << 10, 512<<10 - 1, 512 << 10, 1 << 20, large}
