package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/exporter"
	"github.com/weft/weft/metrics"
)

type exporterOptions struct {
	fabricOptions
	metrics  string
	interval time.Duration
}

func newIBExporter() *cobra.Command {
	var o exporterOptions
	cmd := &cobra.Command{
		Use:   "exporter",
		Short: "Serve the state and the counters of every port to Prometheus",
		Long: `Read the fabric at an interval, and serve the last sweep at /metrics until interrupted. A scrape
never touches the fabric. Alert rules and a Grafana dashboard are in Weft's directory deploy.`,
		Example: `  weft ib exporter --metrics :9315 --interval 30s`,
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if o.interval <= 0 {
				return errors.New("--interval must be above 0")
			}
			return nil
		}),
		RunE: work(o.run),
	}
	registerMetrics(cmd, &o.metrics, "localhost:9315")
	cmd.Flags().DurationVar(&o.interval, "interval", time.Minute, "from one sweep to the next")
	o.register(cmd)
	return cmd
}

// run opens the port anew for each sweep, so that it outlasts a reset of the adapter.
func (o *exporterOptions) run(cmd *cobra.Command) error {
	service := newService(cmd)
	defer service.close()
	if err := o.readFiles(); err != nil {
		return err
	}
	port, err := o.openPort(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	_ = port.Close() // it was only to fail early
	e := exporter.New(func(ctx context.Context) (*ib.Fabric, error) {
		f, err := o.visit(ctx, io.Discard, sweepCounters)
		if err != nil && ctx.Err() == nil {
			service.log.Error("the sweep has failed", "err", err)
		}
		return f, err
	})
	server, err := serveMetrics(cmd, o.metrics, metrics.New(), e)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintln(cmd.OutOrStdout(), "metrics at", server.URL)
	service.ready()
	e.Run(cmd.Context(), o.interval)
	return server.Close()
}

// sweepCounters fails unless it has read some. Those that it has missed are among the sweep's problems.
func sweepCounters(ctx context.Context, c *mad.Client, f *ib.Fabric) error {
	ports := slices.Collect(f.Ports())
	err := ib.ReadCounters(ctx, c, f, ports)
	if errors.Is(err, ib.ErrIncomplete) && slices.ContainsFunc(ports, hasCounters) {
		return nil
	}
	return err
}
