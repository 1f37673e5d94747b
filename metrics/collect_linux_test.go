package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/rpc"
	"github.com/weft/weft/stream"
)

func TestTheMetricsOfDomains(t *testing.T) {
	w := newWorld(t, nil)
	here, there := w.connect(nil, &weft.EndpointConfig{Name: "twin"})
	w.connect(nil, &weft.EndpointConfig{Name: "twin"})
	second := openDomain(t, nil)
	w.Monitor = metrics.New(w.domain, nil, second, w.domain)
	Must(second.Register(make([]byte, 24), 0))
	region := Must(w.domain.Register(make([]byte, 1000), weft.RemoteRead))
	NoError(t, Must(there.Attach(w.ctx, region.Key())).Get(w.ctx, 0, make([]byte, 30)))
	NoError(t, errors.Join(here.Send(w.ctx, 1, make([]byte, 5)), there.Send(w.ctx, 1, make([]byte, 64)), there.Send(w.ctx, 1, nil)))
	totals := map[string]float64{
		"weft_messages_sent_total": 1, "weft_sent_bytes_total": 5, "weft_messages_received_total": 2, "weft_received_bytes_total": 64,
		`weft_memory_served_bytes_total{op="get"}`: 30, `weft_memory_served_bytes_total{op="put"}`: 0,
	}
	w.await(totals)
	w.await(map[string]float64{
		"weft_endpoints": 2, `weft_peers{transport="` + here.Info().Transport + `"}`: 2, `weft_peers{transport="rdma"}`: 0,
		"weft_unmatched_messages": 2, "weft_unmatched_bytes": 2 * 448, `weft_regions{kind="registered"}`: 2, `weft_region_bytes{kind="registered"}`: 1024,
	})
	NoError(t, w.domain.Close())
	w.await(totals)
	w.await(map[string]float64{"weft_endpoints": 0, "weft_unmatched_messages": 0, `weft_regions{kind="registered"}`: 1})
}

func TestTheMetricsOfListeners(t *testing.T) {
	w := newWorld(t, nil)
	for range 2 {
		l := w.listen("twin")
		w.AddListener("again", l)
		c, s := w.pair(l)
		Must(c.Write(make([]byte, 10)))
		Must(io.ReadFull(s, make([]byte, 7)))
		Must(s.Write(make([]byte, 100)))
	}
	w.await(map[string]float64{
		`weft_streams{listener="twin"}`: 2, `weft_streams_accepted_total{listener="twin"}`: 2,
		`weft_stream_read_bytes_total{listener="twin"}`: 14, `weft_stream_written_bytes_total{listener="twin"}`: 200,
		`weft_waiting_streams{listener="twin",reason="unread"}`: 2, `weft_waiting_streams{listener="twin",reason="full"}`: 0,
	})
	Equal(t, "a listener counts twice", strings.Contains(w.exposition(), "again"), false)
}

func TestTheMetricsOfCalls(t *testing.T) {
	w := newWorld(t, nil)
	server, addr := w.serve("api")
	w.AddRPC("api", server)
	server.Handle("fail", func(context.Context, *rpc.Request) error { return rpc.NotFound })
	for range 2 {
		c := w.client("api", addr)
		NoError(t, c.Call(w.ctx, "ok", rpc.Message{}, nil))
		ErrorIs(t, c.Call(w.ctx, "fail", rpc.Message{}, nil), rpc.NotFound)
	}
	for _, role := range []string{"server", "client"} {
		prefix := "weft_rpc_" + role
		w.await(map[string]float64{
			prefix + `_calls_total{method="ok",name="api"}`:                            2,
			prefix + `_calls_in_progress{method="ok",name="api"}`:                      0,
			prefix + `_errors_total{code="not_found",method="fail",name="api"}`:        2,
			prefix + `_duration_seconds_count{method="ok",name="api"}`:                 2,
			prefix + `_duration_seconds_bucket{method="ok",name="api",le="67.108864"}`: 2,
		})
	}
}

func TestWatchingACallerCountsNothingTwice(t *testing.T) {
	w := newWorld(t, nil)
	server, addr := w.serve("api")
	server.Handle("watch", func(_ context.Context, r *rpc.Request) error {
		w.AddRPC("api", r.Caller())
		return nil
	})
	c := w.client("api", addr)
	NoError(t, c.Call(w.ctx, "watch", rpc.Message{}, nil))
	w.await(map[string]float64{`weft_rpc_server_calls_total{method="watch",name="api"}`: 1})
	NoError(t, c.Close())
	Eventually(t, "only the server is still watched", func() bool {
		w.scrape()
		return w.Watched() == 1
	})
}

func TestTheDocsNameEveryMetric(t *testing.T) {
	descriptions, docs := make(chan *prometheus.Desc, 100), string(Must(os.ReadFile("../docs/monitoring.md")))
	metrics.New().Describe(descriptions)
	close(descriptions)
	for d := range descriptions {
		name := strings.Replace(regexp.MustCompile(`weft_\w+`).FindString(d.String()), "rpc_client", "rpc_server", 1)
		Equal(t, name+" is documented", strings.Contains(docs, "`"+name+"`"), true)
	}
}

func TestNamesCannotAddSeriesWithoutBound(t *testing.T) {
	w := newWorld(t, nil)
	_, addr := w.serve("api")
	const clients, methods = 9, 140 // more than one name has room for, and more than one client has
	for i := range clients {
		c := w.client("gateway", addr)
		for j := range methods {
			ErrorIs(t, c.Call(w.ctx, fmt.Sprint("\xff", i, j), rpc.Message{}, nil), rpc.ErrUnknownMethod)
		}
	}
	var names, calls uint64
	for _, m := range w.snapshot().Methods {
		if m.Role == "client" {
			names, calls = names+1, calls+m.Calls
		}
	}
	Equal(t, "the methods are within the limit", names <= 1025, true)
	Equal(t, "the calls", calls, clients*methods)

	for i := range 300 {
		w.AddRPC(fmt.Sprint(i), &client{closed: true})
	}
	Equal(t, "the names beside the first two", len(w.snapshot().Methods)-int(names)-2, 256-2+1)
}

// A client has made one call, which took so many seconds.
type client struct {
	closed  bool
	seconds float64
}

func (c *client) Stats() rpc.Stats {
	return rpc.Stats{Closed: c.closed, Made: map[string]rpc.MethodStats{"once": {Calls: 1, LatencySeconds: c.seconds}}}
}

func TestRoundingNeverLowersASum(t *testing.T) {
	w := newWorld(t, nil)
	for i := range 20 {
		w.AddRPC("idle", &client{seconds: 1 / float64(3+i)})
	}
	last := 0.0
	for range 50 {
		now := w.snapshot().Methods[0].LatencySeconds
		Equal(t, fmt.Sprint(now, " is at least ", last), now >= last, true)
		last = now
	}
}

func TestClosedClientsDoNotAccumulate(t *testing.T) {
	w := newWorld(t, nil)
	for range 1000 {
		w.AddRPC("brief", &client{closed: true})
	}
	Equal(t, "they are let go without a scrape", w.Watched() < 10, true)
	w.await(map[string]float64{`weft_rpc_client_calls_total{method="once",name="brief"}`: 1000})
}

func TestAMonitorKeepsNoListenerOrStreamAlive(t *testing.T) {
	w := newWorld(t, nil)
	l := Must(stream.Listen(local, nil))
	w.AddListener("dropped", l)
	addr := l.Addr().String()
	client, server := Must(stream.Dial(w.ctx, addr, nil)), Must(l.AcceptConn())
	defer func() { NoError(t, client.Close()) }()
	unaccepted := Must(stream.Dial(w.ctx, addr, nil))
	defer func() { NoError(t, unaccepted.Close()) }()
	runtime.KeepAlive(l)
	collectUntilLost := func(c *stream.Conn) {
		result := Go(func() error { _, err := io.ReadAll(c); return err })
		Eventually(t, "the garbage collector ends the stream", func() bool {
			w.snapshot()
			runtime.GC()
			return len(result) > 0
		})
		ErrorIs(t, <-result, weft.ErrPeerLost)
	}
	collectUntilLost(unaccepted)
	Equal(t, "streams that have outlived their listener", len(w.snapshot().Streams), 1)
	Must(server.Write(make([]byte, 42)))
	collectUntilLost(client)
	w.await(map[string]float64{`weft_stream_written_bytes_total{listener="dropped"}`: 42, `weft_streams{listener="dropped"}`: 0})
	Equal(t, "listeners that are still read", w.Watched(), 0)
}

func TestNoCounterFallsWhileThingsClose(t *testing.T) {
	w := newWorld(t, nil)
	_, addr := w.serve("api")
	l := w.listen("streams")
	const workers, rounds = 3, 20
	var churning sync.WaitGroup
	for range workers {
		churning.Go(func() {
			for range rounds {
				caller := w.client("api", addr)
				Must(0, caller.Call(w.ctx, "ok", rpc.Message{}, nil))
				c, s := w.pair(l)
				_, _ = s.Write([]byte{1}) // its other end may be another worker's, and closed
				Must(0, errors.Join(s.Close(), c.Close(), caller.Close()))
			}
		})
	}
	done := Go(func() error { churning.Wait(); return nil })
	for last := w.scrape(); len(done) == 0; w.snapshot() {
		now := w.scrape()
		for series, value := range last {
			if now[series] < value && (strings.Contains(series, "_total") || strings.Contains(series, "_seconds")) {
				t.Errorf("%s has fallen from %v to %v", series, value, now[series])
			}
		}
		last = now
	}
	w.await(map[string]float64{
		`weft_rpc_client_calls_total{method="ok",name="api"}`: workers * rounds,
		`weft_streams_accepted_total{listener="streams"}`:     workers * rounds,
		"weft_endpoints": 1,
	})
}
