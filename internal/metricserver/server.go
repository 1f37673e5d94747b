// Package metricserver serves Prometheus metrics and the snapshot for the commands.
package metricserver

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/snapshot"
	"github.com/weft/weft/metrics"
)

// A Server answers at /metrics and /debug/weft, to anyone who can reach it.
type Server struct {
	URL    string
	server *http.Server
}

// Serve serves the snapshot and the metrics of m, those of the other collectors, and the figures of this process, until Close. The address is a
// host:port, or that of an inherited TCP socket.
func Serve(addr string, m *metrics.Monitor, cs ...prometheus.Collector) (*Server, error) {
	l, err := listen(addr)
	if err != nil {
		return nil, fmt.Errorf("metrics: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(cs...)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	mux.Handle(snapshot.Path, m)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(l) }() // it retries every error but that of Close
	return &Server{"http://" + l.Addr().String() + "/metrics", server}, nil
}

func listen(addr string) (net.Listener, error) {
	if !connect.IsInherited(addr) {
		return net.Listen("tcp", addr)
	}
	l, err := connect.ListenInherited(addr, func(bound net.Addr) error {
		if bound.Network() != "tcp" {
			return errors.New("a TCP socket is needed")
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("listen %q: %w", addr, err)
	}
	return l, nil
}

// Close stops the server.
func (s *Server) Close() error { return s.server.Close() }
