package main

import (
	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/topology"
)

// rootsOption is the flag of the commands that need a fabric's tiers.
type rootsOption struct {
	rootsFile string
	roots     fattree.Roots
}

func (o *rootsOption) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.rootsFile, "roots", "", "`file` with the name or GUID of a switch of the top tier on each line (default: found from the hosts)")
}

func (o *rootsOption) readRoots() (err error) {
	o.roots, err = readFile(o.rootsFile, topology.ReadRoots)
	return err
}
