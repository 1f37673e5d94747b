package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/proxy"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/stream"
)

type proxyOptions struct {
	security securityOptions
	metrics  string
}

func newProxy() *cobra.Command {
	var o proxyOptions
	cmd := &cobra.Command{
		Use:   "proxy FROM TO",
		Short: "Join a Weft address to an ordinary TCP or Unix socket",
		Long: `Listen at FROM, and join each connection to a new one to TO, until interrupted. That lets programs
without Weft use a Weft stream. One address is Weft's, and the other an ordinary socket's:

  plain://host:port     ordinary TCP
  unix:///dir/x.sock    a Unix socket
  plain+fd://3          as FROM, an inherited socket of either kind; fd://3 is one for Weft

The flags for secrets and TLS are for the Weft side. An ordinary socket has neither, so listening on
one beyond loopback takes --insecure. A Unix socket is made for this user alone.`,
		Example: `  weft proxy plain://localhost:8080 shm://api      # curl can reach a Weft server
  weft proxy shm://db unix:///run/postgresql/.s.PGSQL.5432
  weft proxy :7000 plain://localhost:6379 --secret-file secret`,
		Args: cobra.MatchAll(cobra.ExactArgs(2), func(_ *cobra.Command, args []string) error {
			if proxy.IsOrdinary(args[0]) == proxy.IsOrdinary(args[1]) {
				return errors.New("exactly one of FROM and TO must start with plain://, unix:// or plain+fd://")
			}
			return nil
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(o.run),
	}
	registerMetrics(cmd, &o.metrics, "")
	o.security.register(cmd)
	return cmd
}

func (o *proxyOptions) run(cmd *cobra.Command) error {
	service := newService(cmd)
	defer service.close()
	cfg, err := service.config(&o.security)
	if err != nil {
		return err
	}
	cfg.Logger = service.log
	p := proxy.Proxy{From: cmd.Flags().Arg(0), To: cmd.Flags().Arg(1), Config: func() *stream.Config {
		c := &stream.Config{Config: cfg}
		c.TLS = service.currentTLS()
		return c
	}}
	var metricsURL string
	if o.metrics != "" {
		p.Monitor = metrics.New()
		server, err := serveMetrics(cmd, o.metrics, p.Monitor)
		if err != nil {
			return err
		}
		defer func() { _ = server.Close() }()
		metricsURL = server.URL
	}
	return p.Run(cmd.Context(), func(addr string) {
		served{Addr: addr, Metrics: metricsURL}.print(cmd.OutOrStdout(), false)
		service.ready()
	})
}
