package main

import (
	"errors"
	"maps"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/subnet/check"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/topology"
)

// criteriaOptions are the flags that say what a fabric is checked against.
type criteriaOptions struct {
	thresholds, since, expect, accept string

	against check.Options
}

func (o *criteriaOptions) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.thresholds, "thresholds", "", "`file` of lines such as SymbolErrorCounter=10 (default: 0 for every error)")
	flags.StringVar(&o.since, "since", "", "count only the errors since this `snapshot` from discover --format json --counters")
	flags.StringVar(&o.expect, "expect", "", "compare the cables and their rates with this `file`: "+savedFormats)
	flags.StringVar(&o.accept, "accept", "", "`file` of known findings: lines that check has printed, or such as degraded_link leaf-3[12]")
}

// readFiles is for before the fabric is read, so that a wrong file costs no walk.
func (o *criteriaOptions) readFiles() error {
	var problems [4]error
	o.against.Thresholds, problems[0] = readFile(o.thresholds, check.ReadThresholds)
	o.against.Since, problems[1] = readFile(o.since, topology.Read)
	o.against.Expect, problems[2] = readFile(o.expect, topology.Read)
	o.against.Accept, problems[3] = readFile(o.accept, check.ReadExceptions)
	return errors.Join(problems[:]...)
}

// check checks a fabric that source has returned.
func (o *criteriaOptions) check(s *fattree.Structure, source *sourceOptions) check.Report {
	against := o.against
	against.Structure, against.FromFile, against.Aliases = s, source.from != "", source.renamed
	if against.Expect != nil {
		against.Aliases = source.names.Apply(against.Expect)
		maps.Copy(against.Aliases, source.renamed)
	}
	return check.Run(s.Fabric, against)
}
