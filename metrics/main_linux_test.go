package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/snapshot"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/rpc"
	"github.com/weft/weft/stream"
)

func TestMain(m *testing.M) {
	Main(m, map[string]Role{"hostile client": hostileClient, "server": serveCalls})
}

// local has the two ends use shared memory where there is any.
const local = "localhost:0"

// A world is one test, with a monitor of its domain.
type world struct {
	testing.TB
	*metrics.Monitor
	ctx    context.Context
	domain *weft.Domain
}

func newWorld(tb testing.TB, cfg *weft.Config) *world {
	d := openDomain(tb, cfg)
	return &world{tb, metrics.New(d), Context(tb), d}
}

func openDomain(tb testing.TB, cfg *weft.Config) *weft.Domain {
	d := Must(weft.Open(cfg))
	tb.Cleanup(func() { _ = d.Close() }) // some tests leave something to drop
	return d
}

func (w *world) get(h http.Handler) string {
	w.Helper()
	response := httptest.NewRecorder()
	h.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/", nil))
	if response.Code != http.StatusOK {
		w.Fatalf("status %d: %s", response.Code, response.Body)
	}
	return response.Body.String()
}

func (w *world) snapshot() *snapshot.Snapshot {
	return Must(snapshot.Decode(strings.NewReader(w.get(w.Monitor)), 1<<30))
}

// exposition fails on anything that is inconsistent.
func (w *world) exposition() string {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(w.Monitor)
	return w.get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
}

// scrape returns the value of each series.
func (w *world) scrape() map[string]float64 {
	values := map[string]float64{}
	for line := range strings.Lines(w.exposition()) {
		if space := strings.LastIndexByte(line, ' '); line[0] != '#' {
			values[line[:space]] = Must(strconv.ParseFloat(strings.TrimSpace(line[space:]), 64))
		}
	}
	return values
}

// await waits until the series have these values.
func (w *world) await(want map[string]float64) {
	w.Helper()
	var wrong []string
	defer func() {
		if wrong != nil {
			w.Log(strings.Join(wrong, "\n"))
		}
	}()
	Eventually(w, "the metrics are right", func() bool {
		got := w.scrape()
		wrong = nil
		for series, value := range want {
			if v, found := got[series]; !found || v != value {
				wrong = append(wrong, fmt.Sprintf("%s: got %v (found: %v), want %v", series, v, found, value))
			}
		}
		return wrong == nil
	})
}

// connect returns the two ends of a connection from another domain to a new endpoint.
func (w *world) connect(cfg *weft.Config, endpoint *weft.EndpointConfig) (here, there *weft.Peer) {
	e := Must(w.domain.NewEndpoint(endpoint))
	there = Must(Must(openDomain(w, cfg).NewEndpoint(endpoint)).Dial(w.ctx, Must(e.Listen(local)).Addr().String()))
	return e.Peers()[0], there
}

func (w *world) listen(name string) *stream.Listener {
	l := Must(stream.Listen(local, nil))
	w.Cleanup(func() { NoError(w, l.Close()) })
	w.AddListener(name, l)
	return l
}

func (w *world) pair(l *stream.Listener) (client, server *stream.Conn) {
	client, server = Must(stream.Dial(w.ctx, l.Addr().String(), nil)), Must(l.AcceptConn())
	w.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func succeed(context.Context, *rpc.Request) error { return nil }

// serve starts a server that has the method "ok".
func (w *world) serve(name string) (server *rpc.Server, addr string) {
	server = Must(rpc.NewServer(w.domain, nil))
	server.Handle("ok", succeed)
	w.AddRPC(name, server)
	return server, Must(server.Listen(local)).Addr().String()
}

func (w *world) client(name, addr string) *rpc.Client {
	c := Must(rpc.NewClient(w.domain, addr, nil))
	w.AddRPC(name, c)
	return c
}
