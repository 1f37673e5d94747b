// Package metrics serves Prometheus metrics for the commands.
package metrics

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// A Server answers at /metrics, to anyone who can reach it.
type Server struct {
	URL    string
	server *http.Server
}

// Serve serves what c collects, and the figures of this process, until Close.
func Serve(addr string, c prometheus.Collector) (*Server, error) {
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("metrics: %w", err)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(c, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
	go func() { _ = server.Serve(l) }() // it retries every error but that of Close
	return &Server{"http://" + l.Addr().String() + "/metrics", server}, nil
}

// Close stops the server.
func (s *Server) Close() error { return s.server.Close() }
