package main

import (
	"log/slog"
	"net/url"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/metricserver"
	"github.com/weft/weft/metrics"
)

// infoLog returns a log that has informational lines too.
func infoLog(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

// warningLog returns the log of a command that listens.
func warningLog(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

func registerMetrics(cmd *cobra.Command, addr *string, byDefault string) {
	cmd.Flags().StringVar(addr, "metrics", byDefault,
		"serve Prometheus metrics, and a snapshot for weft top, at this `host:port` or fd://NAME, to anyone who can reach it")
}

// serveMetrics serves at the address of a --metrics flag.
func serveMetrics(cmd *cobra.Command, addr string, m *metrics.Monitor, others ...prometheus.Collector) (*metricserver.Server, error) {
	server, err := metricserver.Serve(addr, m, others...)
	if err != nil {
		return nil, err
	}
	if at, err := url.Parse(server.URL); err == nil {
		connect.WarnOfLoopback(warningLog(cmd), addr, at.Host)
	}
	return server, nil
}
