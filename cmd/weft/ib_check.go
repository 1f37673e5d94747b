package main

import (
	"errors"

	"github.com/spf13/cobra"
)

type checkOptions struct {
	source   sourceOptions
	criteria criteriaOptions
	json     bool
}

func newIBCheck() *cobra.Command {
	var o checkOptions
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find links that have errors, are slow or are down, and cables that have moved",
		Long: `Find links with errors, links that run below what both ends support, cabled ports that are not
active, duplicate GUIDs and LIDs, and a missing subnet manager. With --expect, it also finds nodes
and cables that are missing, replaced, moved, new or slower. Without it, it notes switches with few
uplinks and hosts that break the rail pattern. With --from, it checks a file, and needs no fabric.

It exits with 1 if it has found something, and otherwise with 3 if it could not check everything.
Notes and accepted findings do not change the status.`,
		Example: `  weft ib check
  weft ib discover --format json --counters > monday.json
  weft ib check --since monday.json --expect monday.json
  ibnetdiscover 2>&1 | weft ib check --from - --expect plan.net
  weft ib check > known.txt; weft ib check --accept known.txt`,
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
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
	o.source.register(cmd)
	o.criteria.register(cmd)
	return cmd
}

func (o *checkOptions) run(cmd *cobra.Command) (found bool, err error) {
	if err := o.criteria.readFiles(); err != nil {
		return false, err
	}
	s, err := o.source.structure(cmd, withCounters)
	if err != nil { // what is missing of a walk that was cut short would look like findings
		return false, err
	}
	report := o.criteria.check(s, &o.source)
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
