package provider

import (
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"

	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/libfabric/internal/fi"
)

func TestMain(m *testing.M) { Main(m, map[string]Role{"mortal": mortal, "abandoner": abandoner}) }

// mortal sends one message with tag 1 to the address given, says its own, and waits to be killed.
func mortal(args []string) {
	n := openNode(Config{}, netip.AddrPort{})
	n.enable()
	to := n.av.Insert(netip.MustParseAddrPort(args[0]))
	Must(0, n.e.Send(&Request{Kind: fi.Tagged | fi.Send, Addr: to, Tag: 1, Buf: []byte("last")}))
	Must(Wait(n.cq, 1, Patience, new(lastEntry)))
	Say(n.e.Name().String())
	Hear()
}

// A node is a domain with one endpoint.
type node struct {
	t        *testing.T
	d        *Domain
	e        *Endpoint
	av       *AV
	cq       *CQ
	deferred deferredRing
	log      logBuffer
	close    func() // may be called again
}

func openNode(cfg Config, at netip.AddrPort) *node {
	n := new(node)
	cfg.Deferred, cfg.Logger = &n.deferred, slog.New(slog.NewTextHandler(&n.log, &slog.HandlerOptions{Level: LevelAlways}))
	n.d = Must(OpenDomain(cfg))
	n.e = Must(n.d.OpenEndpoint(EndpointInfo{Caps: fi.DirectedRecv | fi.Source, Addr: at}))
	n.av, n.cq = n.d.OpenAV(), n.d.OpenCQ(true)
	n.deferred.endpoint = n.e
	n.close = sync.OnceFunc(func() {
		for _, c := range []io.Closer{n.e, n.av, n.cq, n.d} {
			Must(0, c.Close())
		}
	})
	return n
}

func (n *node) enable() {
	Must(0, n.e.BindAV(n.av))
	Must(0, n.e.BindCQ(n.cq, fi.Send|fi.Recv))
	Must(0, n.e.Enable())
}

func newNodeAt(t *testing.T, cfg Config, at netip.AddrPort) *node {
	n := openNode(cfg, at)
	n.t = t
	t.Cleanup(n.close)
	n.enable()
	return n
}

func newNode(t *testing.T, cfg Config) *node { return newNodeAt(t, cfg, netip.AddrPort{}) }

// newPair returns two nodes that have each other at index 0, and no connection yet.
func newPair(t *testing.T, cfg Config) (a, b *node) {
	a, b = newNode(t, cfg), newNodeAt(t, cfg, netip.MustParseAddrPort("127.0.0.2:0")) // nothing else takes its port if it restarts
	a.insert(b)
	b.insert(a)
	return a, b
}

func connectedPair(t *testing.T, cfg Config) (a, b *node) {
	a, b = newPair(t, cfg)
	a.inject(0, 0, "hello")
	b.expect(0, 0, "hello")
	return a, b
}

func eachTransport(t *testing.T, test func(*testing.T, Config)) {
	t.Run("shm", func(t *testing.T) { test(t, Config{}) })
	t.Run("tcp", func(t *testing.T) { test(t, Config{Transports: []string{"tcp"}}) })
}

func (n *node) insert(other *node) uint64 { return n.av.Insert(other.e.Name()) }

// stall keeps n from admitting peers and serving keys.
func (n *node) stall() (resume func()) {
	n.d.mu.Lock()
	resume = sync.OnceFunc(n.d.mu.Unlock)
	n.t.Cleanup(resume)
	return resume
}

// eventually waits for a condition that needs the lock. It handles no completions.
func (n *node) eventually(what string, holds func() bool) {
	n.t.Helper()
	Eventually(n.t, what, func() bool {
		n.d.mu.Lock()
		defer n.d.mu.Unlock()
		return holds()
	})
}

func (n *node) awaitDisconnect(index uint64) {
	n.t.Helper()
	n.eventually("the connection ends", func() bool { return Must(n.e.linkAt(index)).current() == nil })
}

func injection(to, tag uint64, buf []byte) *Request {
	return &Request{Kind: fi.Tagged | fi.Send, Flags: fi.Inject | Silent, Addr: to, Tag: tag, Buf: buf}
}

func (n *node) inject(to, tag uint64, text string) {
	n.t.Helper()
	Eventually(n.t, "an inject is taken", func() bool { return n.e.Send(injection(to, tag, []byte(text))) == nil })
}

func taggedReceive(from, tag uint64, id uintptr) *Request {
	return &Request{Kind: fi.Tagged | fi.Recv, Addr: from, Tag: tag, Context: id, Buf: make([]byte, 64)}
}

func (n *node) post(from, tag uint64, id uintptr) {
	n.t.Helper()
	NoError(n.t, n.e.Receive(taggedReceive(from, tag, id)))
}

// next waits for an entry, which may be an error.
func (n *node) next() Entry {
	n.t.Helper()
	var sink lastEntry
	_, err := Wait(n.cq, 1, Patience, &sink)
	if Errno(err) == fi.EAVAIL {
		return Must(n.cq.ReadError())
	}
	NoError(n.t, err)
	return sink.Entry
}

func (n *node) expectEnd(id uintptr, errno fi.Errno) {
	n.t.Helper()
	e := n.next()
	Equal(n.t, "context", e.Context, id)
	Equal(n.t, fmt.Sprint("the number of ", e.Err), Errno(e.Err), errno)
}

func (n *node) expectMessage(id uintptr, text string) {
	n.t.Helper()
	e := n.next()
	NoError(n.t, e.Err)
	Equal(n.t, "context", e.Context, id)
	Equal(n.t, "message", string(e.Buf[:e.Len]), text)
}

func (n *node) expect(from, tag uint64, text string) {
	n.t.Helper()
	const id = 1000
	n.post(from, tag, id)
	n.expectMessage(id, text)
}

const testKey = 7

// register returns a region with testKey. The test closes it, or else its cleanup does.
func (n *node) register(size int) (mem []byte, closeRegion func()) {
	mem = make([]byte, size)
	r := Must(n.d.Register(Registration{Buffers: [][]byte{mem}, Access: targets, Key: testKey}))
	closeRegion = sync.OnceFunc(func() { Must(0, r.Close()) })
	n.t.Cleanup(closeRegion)
	return mem, closeRegion
}

// write starts a write to testKey at index 0. Without an id it is injected.
func (n *node) write(text string, id uintptr) {
	n.t.Helper()
	r := &Request{Kind: fi.RMA | fi.Write, Buf: []byte(text), Context: id}
	if id == 0 {
		r.Flags = fi.Inject | Silent
	}
	NoError(n.t, n.e.Access(r, Target{Key: testKey, Len: len(text)}))
}

type lastEntry struct{ Entry }

func (s *lastEntry) Put(_ int, e *Entry) { s.Entry = *e }

// A deferredRing stands in for the C side's.
type deferredRing struct {
	mu       sync.Mutex
	endpoint *Endpoint
	requests []Request
}

func (r *deferredRing) add(request *Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, *request)
}

func (r *deferredRing) Drain() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.requests {
		r.endpoint.Defer(&r.requests[i])
	}
	r.requests = r.requests[:0]
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(part string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), part)
}
