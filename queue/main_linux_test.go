package queue_test

import (
	"bytes"
	"context"
	"math/bits"
	"net"
	"testing"
	"time"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/queue"
	"github.com/weft/weft/rdma"
)

func TestMain(m *testing.M) {
	driver := Must(rdma.New(nil))
	if bits.UintSize < 64 {
		remoteWays = remoteWays[1:] // there is no shared memory
	}
	if host := RDMAHost(); host != "" {
		remoteWays = []way{{"rdma", "rdma://" + net.JoinHostPort(host, "0")}}
		domainConfig = &weft.Config{RDMA: driver, Insecure: true}
	}
	Main(m, roles, driver)
}

func TestOverRDMA(t *testing.T) { OverRDMA(t, 5*time.Minute) }

var domainConfig *weft.Config

// A way is how clients reach the host.
type way struct {
	name, address string // no address for the host's own process
}

var (
	localWay   = way{"local", ""}
	remoteWays = []way{{"shm", "shm://"}, {"tcp", "tcp://127.0.0.1:0"}}
)

// long is a size that needs a buffer.
const long = 100_000

// A world is one test, with one host.
type world struct {
	*testing.T
	way
	ctx   context.Context
	host  *queue.Host
	addr  string
	admin *queue.Client
}

func openDomain(t testing.TB) *weft.Domain {
	d := Must(weft.Open(domainConfig))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func newWorld(t *testing.T, way way, cfg *queue.HostConfig) *world {
	w := &world{T: t, way: way, ctx: Context(t), host: Must(queue.NewHost(openDomain(t), cfg))}
	t.Cleanup(func() { NoError(t, w.host.Close()) })
	if way.address != "" {
		w.addr = Must(w.host.Listen(way.address)).Addr().String()
	}
	w.admin = w.client()
	return w
}

func onEveryWay(t *testing.T, test func(*world)) {
	if RDMAHost() == "" {
		on(t, []way{localWay}, test)
	}
	on(t, remoteWays, test)
}

func on(t *testing.T, ways []way, test func(*world)) {
	for _, way := range ways {
		t.Run(way.name, func(t *testing.T) { test(newWorld(t, way, nil)) })
	}
}

func (w *world) client() *queue.Client {
	if w.addr != "" {
		return dial(w.T, w.addr, nil)
	}
	c := w.host.NewClient()
	w.Cleanup(func() { _ = c.Close() })
	return c
}

func dial(t *testing.T, addr string, cfg *queue.ClientConfig) *queue.Client {
	c := Must(queue.Dial(Context(t), openDomain(t), addr, cfg))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (w *world) create(name string, cfg *queue.Config) *queue.Queue {
	w.Helper()
	q, err := w.admin.Create(w.ctx, name, cfg)
	NoError(w, err)
	return q
}

// attach returns a new client's handle.
func (w *world) attach(name string, tokens ...string) *queue.Queue {
	return Must(w.client().Attach(w.ctx, name, tokens...))
}

func text(s string) queue.Entry { return queue.Entry{Data: []byte(s)} }

func (w *world) put(q *queue.Queue, items ...string) {
	w.Helper()
	for _, item := range items {
		NoError(w, q.Put(w.ctx, text(item)))
	}
}

// get checks the next item, and leaves it unacknowledged.
func (w *world) get(q *queue.Queue, want string, deliveries int) queue.Item {
	w.Helper()
	item, err := q.Get(w.ctx)
	NoError(w, err)
	Equal(w, "the item", string(item.Data), want)
	Equal(w, "its deliveries", item.Deliveries, deliveries)
	return item
}

func (w *world) consume(q *queue.Queue, items ...string) {
	w.Helper()
	for _, want := range items {
		NoError(w, w.get(q, want, 1).Ack(w.ctx))
	}
}

func (w *world) expectEmpty(q *queue.Queue) {
	w.Helper()
	ErrorIs(w, failure(q.TryGet(w.ctx)), queue.ErrEmpty)
}

// filled returns a buffer with the pattern of this seed.
func (w *world) filled(q *queue.Queue, seed uint64, size int) *queue.Buffer {
	w.Helper()
	b, err := q.NewBuffer(w.ctx, size)
	NoError(w, err)
	copy(b.Bytes(), Pattern(seed, size))
	return b
}

func (w *world) getPattern(q *queue.Queue, seed uint64, size int) queue.Item {
	w.Helper()
	item, err := q.Get(w.ctx)
	NoError(w, err)
	Equal(w, "the item is what was put", bytes.Equal(item.Data, Pattern(seed, size)), true)
	return item
}

// status also checks that every item that was ever put is accounted for.
func (w *world) status(q *queue.Queue) queue.Status {
	w.Helper()
	s, err := q.Status(w.ctx)
	NoError(w, err)
	Equal(w, "the items accounted for", uint64(s.Depth+s.Unacknowledged)+s.Acks+s.Routed+s.DeadLettered+s.Drops(), s.Puts)
	return s
}

func (w *world) awaitWaiting(q *queue.Queue, puts, gets int) {
	w.Helper()
	Eventually(w, "the calls wait", func() bool {
		s := w.status(q)
		return s.WaitingPuts == puts && s.WaitingGets == gets
	})
}

// awaitClean waits until the queue has no item, and its pool is full.
func (w *world) awaitClean(q *queue.Queue) {
	w.Helper()
	Eventually(w, "all is given back", func() bool {
		s := w.status(q)
		return s.Depth+s.Unacknowledged+s.Bytes == 0 && s.PoolFree == s.PoolBytes
	})
}

func failure[T any](_ T, err error) error { return err }

func happened(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
