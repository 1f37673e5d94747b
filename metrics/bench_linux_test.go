package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft/weft"
	. "github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/rpc"
)

// watch scrapes m and takes a snapshot ten times a second, until ctx ends.
func watch(ctx context.Context, m *metrics.Monitor) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m)
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			Must(registry.Gather())
			m.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
		}
	}
}

// serveCalls is a server with the method "ok". With an argument, it is watched.
func serveCalls(args []string) {
	d := Must(weft.Open(nil))
	server, m := Must(rpc.NewServer(d, nil)), metrics.New(d)
	server.Handle("ok", succeed)
	if len(args) > 0 {
		m.AddRPC("server", server)
		go watch(context.Background(), m)
	}
	Say(Must(server.Listen(local)).Addr().String())
	Hear()
}

// aloneAndWatched measures an operation twice. Its setup gets the arguments for a server.
func aloneAndWatched(b *testing.B, setup func(w *world, args []string) func() error) {
	for _, args := range [][]string{nil, {"watched"}} {
		b.Run(append(args, "alone")[0], func(b *testing.B) {
			w := newWorld(b, nil)
			operation := setup(w, args)
			if args != nil {
				go watch(b.Context(), w.Monitor)
			}
			for b.Loop() {
				if err := operation(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCall(b *testing.B) {
	aloneAndWatched(b, func(w *world, args []string) func() error {
		c, request := w.client("client", Start(w, "server", args...).Line()), rpc.Message{Body: make([]byte, 64)}
		return func() error { return c.Call(context.Background(), "ok", request, nil) }
	})
}

func BenchmarkStreamWriteAndRead(b *testing.B) {
	aloneAndWatched(b, func(w *world, _ []string) func() error {
		c, s := w.pair(w.listen("streams"))
		buf := make([]byte, 64)
		return func() error {
			_, writeErr := c.Write(buf)
			_, readErr := s.Read(buf)
			return errors.Join(writeErr, readErr)
		}
	})
}

func BenchmarkSendAndRecv(b *testing.B) {
	aloneAndWatched(b, func(w *world, _ []string) func() error {
		here, there := w.connect(nil, nil)
		e, buf, ctx := w.domain.Endpoints()[0], make([]byte, 64), context.Background()
		return func() error {
			sendErr := there.Send(ctx, 1, buf)
			_, recvErr := e.Recv(ctx, weft.AnyFrom(here), buf)
			return errors.Join(sendErr, recvErr)
		}
	})
}

// BenchmarkManyPeers reads a domain with 10,000 peers, which are the two ends of 5,000 connections.
func BenchmarkManyPeers(b *testing.B) {
	w := newWorld(b, nil)
	if w.domain.Info().Limits.Descriptors < 11_000 {
		b.Skip("it needs more descriptors")
	}
	addr, dialler := Must(Must(w.domain.NewEndpoint(nil)).Listen("shm://")).Addr().String(), Must(w.domain.NewEndpoint(nil))
	for range 5000 {
		Must(dialler.Dial(b.Context(), addr))
	}
	Equal(b, "the peers", len(w.snapshot().Peers), 10_000)
	b.Run("scrape", func(b *testing.B) {
		for b.Loop() {
			w.exposition()
		}
	})
	b.Run("snapshot", func(b *testing.B) {
		for b.Loop() {
			b.ReportMetric(float64(len(w.get(w.Monitor))), "bytes")
		}
	})
}
