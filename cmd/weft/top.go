package main

import (
	"fmt"
	"net/url"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/top"
)

const minTopInterval = 10 * time.Millisecond

type topOptions struct {
	url      *url.URL
	interval time.Duration
	once     bool
}

func newTop() *cobra.Command {
	var o topOptions
	cmd := &cobra.Command{
		Use:   "top URL",
		Short: "Watch the peers, streams and calls of a running process",
		Long: `Show the peers, streams and calls of a running process, with their rates. Those that are held back
come first, each with the reason. Press q to quit.

The process is a weft command with --metrics, or a program that uses package metrics. URL is its
host:port, the URL of its metrics, or that of its snapshot, which is at /debug/weft unless URL has
another path.

If the output is not a terminal, top behaves as with --once.`,
		Example: `  weft top localhost:9470
  weft top http://node7:9470/metrics --once | less`,
		Args:              cobra.MatchAll(cobra.ExactArgs(1), o.check),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(o.run),
	}
	cmd.Flags().DurationVar(&o.interval, "interval", time.Second, "the time between snapshots, over which rates are measured")
	cmd.Flags().BoolVar(&o.once, "once", false, "print all rows as plain text after one interval, and exit")
	return cmd
}

func (o *topOptions) check(_ *cobra.Command, args []string) (err error) {
	if o.interval < minTopInterval {
		return fmt.Errorf("--interval must be at least %v", minTopInterval)
	}
	o.url, err = top.ParseURL(args[0])
	return err
}

func (o *topOptions) run(cmd *cobra.Command) error {
	terminal, _ := cmd.OutOrStdout().(*os.File)
	if o.once || !isTerminal(cmd.OutOrStdout()) || os.Getenv("TERM") == "dumb" {
		return top.Once(cmd.Context(), o.url, o.interval, cmd.OutOrStdout())
	}
	return top.Live(cmd.Context(), o.url, o.interval, os.Stdin, terminal)
}
