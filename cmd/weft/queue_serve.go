package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/internal/queuetool"
	"github.com/weft/weft/queue"
)

type serveOptions struct {
	queueOptions
	host    queue.HostConfig
	metrics string
}

func newQueueServe() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Host queues until interrupted",
		Long:  "Host queues until interrupted. They end with this process, and so do the items in them.",
		Example: `  weft queue serve --metrics localhost:9470
  weft queue serve --addr :7000 --secret-file secret     # for other machines too`,
		Args: cobra.NoArgs,
		RunE: work(o.run),
	}
	cmd.Flags().StringVar(&o.metrics, "metrics", "", "serve Prometheus metrics at this `host:port`, to anyone who can reach it")
	cmd.Flags().IntVar(&o.host.MaxQueues, "max-queues", 1024, "how many queues there may be")
	cmd.Flags().Var(sizeFlag{&o.host.MaxMemory}, "max-memory", "the most that all queues could take if full (default: no limit)")
	o.register(cmd)
	return cmd
}

func (o *serveOptions) run(cmd *cobra.Command) (err error) {
	cfg, err := o.security.config()
	if err != nil {
		return err
	}
	cfg.Logger = warningLog(cmd)
	domain, err := weft.Open(&cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, domain.Close()) }()
	host, err := queue.NewHost(domain, &o.host)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, host.Close()) }()
	l, err := host.Listen(o.address())
	if err != nil {
		return err
	}
	where := served{Addr: l.Addr().String()}
	if o.metrics != "" {
		server, err := serveMetrics(cmd, o.metrics, queuetool.Collector{Client: host.NewClient()})
		if err != nil {
			return err
		}
		defer func() { _ = server.Close() }()
		where.Metrics = server.URL
	}
	where.print(cmd.OutOrStdout(), o.json)
	<-cmd.Context().Done()
	return nil
}

type served struct {
	Addr    string `json:"addr"`
	Metrics string `json:"metrics,omitempty"`
}

func (s served) print(w io.Writer, asJSON bool) {
	if asJSON {
		_ = json.NewEncoder(w).Encode(s) // on one line, for a script that waits for it
		return
	}
	if perf.Announce(w)(s.Addr); s.Metrics != "" {
		_, _ = fmt.Fprintln(w, "metrics at", s.Metrics)
	}
}
