package stream_test

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/weft/weft/internal/connect"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/rdma"
	"github.com/weft/weft/stream"
)

func TestMain(m *testing.M) {
	driver := Must(rdma.New(nil))
	if host := RDMAHost(); host != "" {
		ways = []way{{"rdma", "rdma", fixed("rdma://" + net.JoinHostPort(host, "0")), func(c *stream.Config) {
			c.RDMA, c.Insecure = driver, true
		}}}
	}
	Main(m, roles, driver)
}

func TestOverRDMA(t *testing.T) { OverRDMA(t, 5*time.Minute) }

// A way is one way to connect.
type way struct {
	name, transport string
	address         func(*testing.T) string
	secure          func(*stream.Config)
}

func fixed(address string) func(*testing.T) string { return func(*testing.T) string { return address } }

func withSecret(c *stream.Config) { c.Secret = []byte("the secret of the tests") }

var mutualTLS = Authority("streams").Mutual("peer")

var ways = []way{
	{"shm name", "shm", fixed("shm://"), nil},
	{"shm file", "shm", func(t *testing.T) string {
		dir := Must(os.MkdirTemp("", "weft")) // t.TempDir can be too long for a socket
		t.Cleanup(func() { NoError(t, os.RemoveAll(dir)) })
		return "shm://" + dir + "/s"
	}, nil},
	{"shm by host and port", "shm", fixed("localhost:0"), withSecret},
	{"tcp IPv4", "tcp", fixed("tcp://127.0.0.1:0"), nil},
	{"tcp IPv6", "tcp", fixed("tcp://[::1]:0"), withSecret},
	{"tcp TLS", "tcp", fixed("tcp://127.0.0.1:0"), func(c *stream.Config) { c.TLS = mutualTLS }},
}

func (w way) config(cfg *stream.Config) *stream.Config {
	c := *cmp.Or(cfg, &stream.Config{})
	if w.secure != nil {
		w.secure(&c)
	}
	return &c
}

// A world is one test on one transport.
type world struct {
	*testing.T
	way
	ctx context.Context
}

// portable reports whether this is the build with that tag, which has only TCP.
func portable() bool { return new(connect.Config).Probe("shm") != nil }

func onEveryTransport(t *testing.T, test func(*world)) {
	for _, way := range ways {
		if way.transport == "shm" && portable() {
			continue
		}
		t.Run(way.name, func(t *testing.T) {
			Need(t, way.name != "tcp IPv6" || HasIPv6(), "IPv6 on loopback")
			test(&world{t, way, Context(t)})
		})
	}
}

func (w *world) listen(cfg *stream.Config) *stream.Listener {
	l := Must(stream.Listen(w.address(w.T), w.config(cfg)))
	w.Cleanup(func() { NoError(w, l.Close()) })
	return l
}

func (w *world) own(c *stream.Conn, err error) *stream.Conn {
	w.Helper()
	NoError(w, err)
	Equal(w, "the transport", c.Info().Transport, w.transport)
	w.Cleanup(func() { NoError(w, c.Close()) })
	return c
}

func (w *world) dial(l *stream.Listener, cfg *stream.Config) *stream.Conn {
	w.Helper()
	return w.own(stream.Dial(w.ctx, l.Addr().String(), w.config(cfg)))
}

func (w *world) pair() (client, server *stream.Conn) {
	l := w.listen(nil)
	return w.dial(l, nil), w.own(l.AcceptConn())
}

// spawn starts a process that dials, and returns the other end of its connection.
func (w *world) spawn(role string) (*Process, *stream.Conn) {
	l := w.listen(nil)
	return Start(w, role, w.name, l.Addr().String()), w.own(l.AcceptConn())
}

func (w *world) write(c *stream.Conn, data []byte) {
	w.Helper()
	n, err := c.Write(data)
	NoError(w, err)
	Equal(w, "the bytes written", n, len(data))
}

// expect reads as many bytes as want has, and checks them.
func (w *world) expect(c *stream.Conn, want []byte) {
	w.Helper()
	got := make([]byte, len(want))
	NoError(w, errorOf(io.ReadFull(c, got)))
	Equal(w, "the bytes read are those written", bytes.Equal(got, want), true)
}

func readError(c *stream.Conn) error { return errorOf(c.Read(make([]byte, 1))) }

func errorOf[T any](_ T, err error) error { return err }

const (
	parting = 100 << 10 // fits in any link
	endless = 64 << 20  // fits in none
)

func dialler(then func(*stream.Conn)) Role {
	return func(args []string) {
		for _, way := range ways {
			if way.name == args[0] {
				then(Must(stream.Dial(context.Background(), args[1], way.config(nil))))
			}
		}
	}
}

// writer ends at once, except over RDMA, where what a device has not yet sent ends with the process.
func writer(then func(*stream.Conn)) Role {
	return dialler(func(c *stream.Conn) {
		Must(c.Write(Pattern(1, parting)))
		if c.Info().Transport == "rdma" {
			Hear()
		}
		then(c)
	})
}

var roles = map[string]Role{
	"idle": dialler(func(*stream.Conn) { Hear() }),
	"write and wait": writer(func(*stream.Conn) {
		Say("written")
		Hear()
	}),
	"keep only the loans":   dialler(keepOnlyTheLoans),
	"write and exit":        writer(func(*stream.Conn) {}),
	"write, close and exit": writer(func(c *stream.Conn) { Must(0, c.Close()) }),
}
