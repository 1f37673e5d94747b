package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/subnet/survey"
)

type traceOptions struct {
	fabricOptions
	json bool
}

func newIBTrace() *cobra.Command {
	var o traceOptions
	cmd := &cobra.Command{
		Use:   "trace FROM TO",
		Short: "Show the cables that a packet takes from one port to another",
		Long: `Show the cables that a packet takes from one port to another, by the switches' own tables. Between hosts with
several adapters, it shows the route from each adapter to the other host's adapter of the same name.

` + namingPorts,
		Example: `  weft ib trace node1 node17
  weft ib trace "node1 mlx5_0" "node17 mlx5_3"`,
		Args: cobra.ExactArgs(2),
		RunE: work(o.run),
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON: an array for each route")
	o.register(cmd)
	return cmd
}

func (o *traceOptions) run(cmd *cobra.Command) error {
	f, err := o.once(cmd, func(ctx context.Context, c *mad.Client, f *ib.Fabric) error {
		pairs, err := survey.Pairs(f, cmd.Flags().Arg(0), cmd.Flags().Arg(1))
		if err != nil {
			return err
		}
		if len(pairs) == 1 {
			return o.show(ctx, cmd.OutOrStdout(), c, f, pairs[0])
		}
		return o.showEach(ctx, cmd.OutOrStdout(), c, f, pairs)
	})
	mentionProblems(cmd, f)
	return err
}

// showEach goes on after a route that fails, since the other rails may work.
func (o *traceOptions) showEach(ctx context.Context, w io.Writer, c *mad.Client, f *ib.Fabric, pairs []survey.Pair) error {
	var failures []error
	for _, pair := range pairs {
		if !o.json {
			if _, err := fmt.Fprintf(w, "%v:\n", pair); err != nil {
				return err
			}
		}
		if err := o.show(ctx, w, c, f, pair); err != nil {
			failures = append(failures, fmt.Errorf("%v: %w", pair, err))
		}
	}
	return errors.Join(failures...)
}

// show prints as much of a route as there is.
func (o *traceOptions) show(ctx context.Context, w io.Writer, c *mad.Client, f *ib.Fabric, pair survey.Pair) error {
	path, err := trace(ctx, c, f, pair)
	switch {
	case err != nil && path == nil:
		return err
	case o.json:
		return errors.Join(err, survey.WritePathJSON(w, path))
	}
	return errors.Join(err, survey.WritePath(w, path))
}

func trace(ctx context.Context, c *mad.Client, f *ib.Fabric, pair survey.Pair) ([]*ib.Port, error) {
	switch {
	case pair.LID != 0:
		return ib.Trace(ctx, c, pair.From, pair.LID)
	case pair.To.State <= ib.Down && len(f.Problems) > 0: // those say why
		return nil, fmt.Errorf("no LID of %s is known", render.PortName(pair.To))
	}
	return nil, fmt.Errorf("%s has no LID; is a subnet manager running?", render.PortName(pair.To))
}
