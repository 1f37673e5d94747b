package main

import (
	"log/slog"
	"net/url"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/metrics"
)

// warningLog returns the log of a command that listens.
func warningLog(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// serveMetrics serves at the address of a --metrics flag.
func serveMetrics(cmd *cobra.Command, addr string, c prometheus.Collector) (*metrics.Server, error) {
	server, err := metrics.Serve(addr, c)
	if err != nil {
		return nil, err
	}
	if at, err := url.Parse(server.URL); err == nil {
		connect.WarnOfLoopback(warningLog(cmd), addr, at.Host)
	}
	return server, nil
}
