package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/topology"
)

// sourceOptions are the flags of the ib commands that take their fabric from a port or from a file.
type sourceOptions struct {
	fabricOptions
	rootsOption
	from string
}

func (o *sourceOptions) register(cmd *cobra.Command) {
	o.fabricOptions.register(cmd)
	o.rootsOption.register(cmd)
	cmd.Flags().StringVar(&o.from, "from", "", "read the fabric from this `file`, or - for standard input: "+savedFormats)
	for _, flag := range []string{"sim", "ca", "port"} {
		cmd.MarkFlagsMutuallyExclusive("from", flag)
	}
}

const savedFormats = "from discover --format json or net, from ibnetdiscover, or a cabling plan"

// structure reads the fabric, and finds its tiers. It returns what it has of the fabric, also with an error.
func (o *sourceOptions) structure(cmd *cobra.Command, more visitor) (*fattree.Structure, error) {
	if err := o.readRoots(); err != nil {
		return nil, err
	}
	f, err := o.fabric(cmd, more)
	if f == nil {
		return nil, err
	}
	roots, missing := o.roots.In(f)
	for _, name := range missing[:min(len(missing), 20)] { // no error, since a spine may well be off
		_, _ = fmt.Fprintf(cmd.ErrOrStderr(), "weft: --roots: the fabric has no switch %.64q\n", name)
	}
	return fattree.StructureOf(f, roots...), err
}

// fabric is once, unless there is a file to read. Then more is not called, and the fabric may have no Local port.
func (o *sourceOptions) fabric(cmd *cobra.Command, more visitor) (*ib.Fabric, error) {
	if o.from == "" {
		return o.once(cmd, more)
	}
	if err := o.readFiles(); err != nil {
		return nil, err
	}
	f, err := o.readSaved(cmd)
	if err != nil {
		return nil, err
	}
	o.renamed = o.names.Apply(f)
	return f, nil
}

func (o *sourceOptions) readSaved(cmd *cobra.Command) (*ib.Fabric, error) {
	if o.from != "-" {
		return readFile(o.from, topology.Read)
	}
	// An interrupt does not end a read of standard input, but closing the pipe does.
	r, w := io.Pipe()
	stop := context.AfterFunc(cmd.Context(), func() { w.CloseWithError(cmd.Context().Err()) })
	defer stop()
	defer func() { _ = r.Close() }()
	go func() {
		_, err := io.Copy(w, cmd.InOrStdin())
		w.CloseWithError(err)
	}()
	return topology.Read("standard input", r)
}
