package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/survey"
)

type countersOptions struct {
	fabricOptions
	json, reset, all bool
}

func newIBCounters() *cobra.Command {
	var o countersOptions
	cmd := &cobra.Command{
		Use:   "counters [PORT...]",
		Short: "Show the counters of some ports, or of all",
		Long:  "Show the counters of some ports, or of all. Data is in bytes. It needs a subnet manager to have run.\n\n" + namingPorts,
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
