package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/topology"
)

// sourceOptions are the flags of the ib commands that take their fabric from a port or from a file.
type sourceOptions struct {
	fabricOptions
	from string
}

func (o *sourceOptions) register(cmd *cobra.Command) {
	o.fabricOptions.register(cmd)
	cmd.Flags().StringVar(&o.from, "from", "", "read the fabric from this `file`, or - for standard input: "+savedFormats)
	for _, flag := range []string{"sim", "ca", "port"} {
		cmd.MarkFlagsMutuallyExclusive("from", flag)
	}
}

const savedFormats = "from discover --format json or net, from ibnetdiscover, or a cabling plan"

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
