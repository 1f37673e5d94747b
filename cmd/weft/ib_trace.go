package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/subnet/survey"
)

func newIBTrace() *cobra.Command {
	var o fabricOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "trace FROM TO",
		Short:   "Show the cables that a packet takes from one port to another",
		Long:    "Show the cables that a packet takes from one port to another, by the switches' own tables.\n\n" + naming,
		Example: `  weft ib trace node1 node17`,
		Args:    cobra.ExactArgs(2),
		RunE: work(func(cmd *cobra.Command) error {
			write := survey.WritePath
			if asJSON {
				write = survey.WritePathJSON
			}
			f, err := o.once(cmd, func(ctx context.Context, c *mad.Client, f *ib.Fabric) error {
				path, err := trace(ctx, c, f, cmd.Flags().Arg(0), cmd.Flags().Arg(1))
				if err == nil || path != nil {
					err = errors.Join(err, write(cmd.OutOrStdout(), path))
				}
				return err
			})
			mentionProblems(cmd, f)
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	o.register(cmd)
	return cmd
}

func trace(ctx context.Context, c *mad.Client, f *ib.Fabric, source, goal string) ([]*ib.Port, error) {
	from, fromErr := survey.Find(f, source)
	to, toErr := survey.Find(f, goal)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	lid := survey.LID(to[0], goal)
	switch {
	case lid != 0:
		return ib.Trace(ctx, c, from[0], lid)
	case to[0].State <= ib.Down && len(f.Problems) > 0: // those say why
		return nil, fmt.Errorf("no LID of %s is known", render.PortName(to[0]))
	}
	return nil, fmt.Errorf("%s has no LID; is a subnet manager running?", render.PortName(to[0]))
}
