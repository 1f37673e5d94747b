package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/internal/queuetool"
	"github.com/weft/weft/metrics"
	"github.com/weft/weft/queue"
)

type serveOptions struct {
	queueOptions
	host      queue.HostConfig
	metrics   string
	saveEvery time.Duration
}

func newQueueServe() *cobra.Command {
	var o serveOptions
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Host queues until interrupted",
		Long: `Host queues until interrupted. Without --state they end with this process, and so do the items in them.

With --state the host starts from that file, and saves to it when it stops, so an orderly restart loses
nothing. A crash loses what came since the last save.`,
		Example: `  weft queue serve --state queues.state --metrics localhost:9470
  weft queue serve --addr :7000 --secret-file secret     # for other machines too`,
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if o.saveEvery < 0 || o.saveEvery > 0 && o.host.StateFile == "" {
				return errors.New("--save-every needs --state, and cannot be negative")
			}
			return nil
		}),
		RunE: work(o.run),
	}
	registerMetrics(cmd, &o.metrics, "")
	cmd.Flags().StringVar(&o.host.StateFile, "state", "", "start from this `file` if it exists, and save the queues to it when stopping")
	cmd.Flags().DurationVar(&o.saveEvery, "save-every", 0, "also save at this interval; requests wait while the items are written")
	cmd.Flags().IntVar(&o.host.MaxQueues, "max-queues", 1024, "how many queues there may be")
	cmd.Flags().Var(sizeFlag{&o.host.MaxMemory}, "max-memory", "the most that all queues could take if full (default: no limit)")
	o.register(cmd)
	return cmd
}

func (o *serveOptions) run(cmd *cobra.Command) (err error) {
	service := newService(cmd)
	defer service.close()
	cfg, err := service.config(&o.security)
	if err != nil {
		return err
	}
	cfg.Logger = warningLog(cmd)
	domain, err := weft.Open(&cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, domain.Close()) }()
	o.host.Logger = service.log
	host, err := queue.NewHost(domain, &o.host)
	if err != nil {
		return err
	}
	defer func() {
		if saveErr := host.Close(); saveErr != nil {
			err = errors.Join(err, stopError{saveErr})
		}
	}()
	l, err := host.Listen(o.address())
	if err != nil {
		return err
	}
	where := served{Addr: l.Addr().String()}
	if o.metrics != "" {
		server, err := serveMetrics(cmd, o.metrics, metrics.New(domain), queuetool.Collector{Client: host.NewClient()})
		if err != nil {
			return err
		}
		defer func() { _ = server.Close() }()
		where.Metrics = server.URL
	}
	where.print(cmd.OutOrStdout(), o.json)
	service.ready()
	o.saveUntilDone(cmd.Context(), host)
	return nil
}

// saveUntilDone only logs a failed save, since stopping would lose what the file lacks.
func (o *serveOptions) saveUntilDone(ctx context.Context, host *queue.Host) {
	for {
		var due <-chan time.Time
		if o.saveEvery > 0 {
			due = time.After(o.saveEvery) // from the end of the last save, so that a slow one cannot starve the clients
		}
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
		if err := host.Save(); err != nil {
			o.host.Logger.Error("queue: the state file is out of date", "err", err)
		}
	}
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
