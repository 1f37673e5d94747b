package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/subnet/check"
	"github.com/weft/weft/internal/subnet/topology"
)

type checkOptions struct {
	fabricOptions
	thresholds, since, expect string
	json                      bool
}

func newIBCheck() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find links that have errors, are slow or are down, and cables that have moved",
		Long: `Find links with errors, links that run below what both ends support, cabled ports that are not
active, duplicate GUIDs and LIDs, and a missing subnet manager.

It exits with 1 if it has found something, and otherwise with 3 if it could not check everything.`,
		Example: `  weft ib check
  weft ib discover --format json --counters > monday.json
  weft ib check --since monday.json --expect monday.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			found, err := o.run(cmd)
			switch {
			case found:
				return exit{exitFailure, err}
			case err != nil:
				return exit{exitUnchecked, err}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.thresholds, "thresholds", "", "`file` of lines such as SymbolErrorCounter=10 (default: 0 for every error)")
	flags.StringVar(&o.since, "since", "", "count only the errors since this `snapshot` from discover --format json --counters")
	flags.StringVar(&o.expect, "expect", "", "compare the cables with this `file`, from discover --format json or ibnetdiscover")
	flags.BoolVar(&o.json, "json", false, "print JSON")
	o.register(cmd)
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command) (found bool, err error) {
	var against check.Options
	var problems [3]error
	against.Thresholds, problems[0] = readFile(o.thresholds, check.ReadThresholds)
	against.Since, problems[1] = readFile(o.since, topology.Read)
	against.Expect, problems[2] = readFile(o.expect, topology.Read)
	if err := errors.Join(problems[:]...); err != nil {
		return false, err
	}
	f, err := o.once(cmd, withCounters)
	if err != nil { // what is missing of a walk that was cut short would look like findings
		return false, err
	}
	if against.Expect != nil {
		o.names.Apply(against.Expect)
	}
	report := check.Run(f, against)
	if o.json {
		err = report.WriteJSON(cmd.OutOrStdout())
	} else {
		err = report.WriteText(cmd.OutOrStdout())
	}
	if err == nil && len(report.Unchecked) > 0 {
		err = errors.New("not everything could be checked")
	}
	return len(report.Findings) > 0, err
}
