package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/subnet/survey"
)

const naming = `A port is named by a LID, a GUID with 0x, or its node's description or the first word of that; and
/NUMBER or [NUMBER] picks one of a node's ports.`

type countersOptions struct {
	fabricOptions
	json, reset, all bool
}

func newIBCounters() *cobra.Command {
	var o countersOptions
	cmd := &cobra.Command{
		Use:   "counters [PORT...]",
		Short: "Show the counters of some ports, or of all",
		Long:  "Show the counters of some ports, or of all. Data is in bytes. It needs a subnet manager to have run.\n\n" + naming,
		Example: `  weft ib counters
  weft ib counters leaf-3/12 node17 --json
  weft ib counters leaf-3 --reset`,
		RunE: work(o.run),
	}
	cmd.Flags().BoolVar(&o.json, "json", false, "print an object for each port, on a line of its own")
	cmd.Flags().BoolVar(&o.all, "zeros", false, "show the error counters that are 0 too")
	cmd.Flags().BoolVar(&o.reset, "reset", false, "after reading them, set them to zero for every reader in the fabric")
	o.register(cmd)
	return cmd
}

func (o *countersOptions) run(cmd *cobra.Command) error {
	f, err := o.once(cmd, func(ctx context.Context, c *mad.Client, f *ib.Fabric) error { return o.show(ctx, cmd, c, f) })
	if f != nil && err == nil && cmd.Flags().NArg() == 0 {
		return incomplete(cmd, f.Problems)
	}
	mentionProblems(cmd, f)
	return err
}

func (o *countersOptions) show(ctx context.Context, cmd *cobra.Command, c *mad.Client, f *ib.Fabric) error {
	ports, err := chosenPorts(f, cmd.Flags().Args())
	if err != nil {
		return err
	}
	missed := ib.ReadCounters(ctx, c, f, ports)
	if missed != nil && !errors.Is(missed, ib.ErrIncomplete) {
		return missed
	}
	read := slices.DeleteFunc(ports, func(p *ib.Port) bool { return !hasCounters(p) })
	if len(read) == 0 {
		return errors.New("none of these ports has counters that could be read")
	}
	if err = o.print(cmd, read); err == nil && o.reset { // only what has been shown is reset
		err = ib.ResetCounters(ctx, c, f, read)
	}
	return errors.Join(missed, err)
}

func hasCounters(p *ib.Port) bool { return p.Counters != nil }

// mentionProblems is for a command about some ports, which need not fail for a problem elsewhere, but may be explained by it.
func mentionProblems(cmd *cobra.Command, f *ib.Fabric) {
	if f != nil {
		survey.WriteProblems(cmd.ErrOrStderr(), f.Problems)
	}
}

func (o *countersOptions) print(cmd *cobra.Command, ports []*ib.Port) error {
	if o.json {
		return survey.WriteCountersJSON(cmd.OutOrStdout(), ports)
	}
	return survey.WriteCounters(cmd.OutOrStdout(), ports, o.all)
}

func chosenPorts(f *ib.Fabric, names []string) (ports []*ib.Port, err error) {
	if len(names) == 0 {
		return slices.Collect(f.Ports()), nil
	}
	for _, name := range names {
		found, err := survey.Find(f, name)
		if err != nil {
			return nil, err
		}
		ports = append(ports, found...)
	}
	return ports, nil
}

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
