package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/survey"
	"github.com/weft/weft/internal/subnet/topology"
)

func newIB() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ib",
		Short: "Map an InfiniBand fabric, find its bad links, and manage it",
		Long: `Map an InfiniBand fabric, find its bad links, and manage it. Nothing is written to the fabric, except by
counters --reset and sm --write. A real port needs root; --sim uses the simulator ibsim instead.`,
		Example: `  weft ib discover
  weft ib check --expect good.json
  weft ib exporter --metrics :9315`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newIBDiscover(), newIBCheck(), newIBCounters(), newIBTrace(), newIBExporter(), newIBManager())
	return cmd
}

const namingPorts = `A port is named by a LID, a GUID with 0x, its node's description, or the name of its switch or host, such as
leaf-3 for MF0;leaf-3:MQM9701/U1. A host's name stands for all its adapters. /NUMBER or [NUMBER] picks a port.`

// fabricOptions are the flags of the ib commands that read a fabric.
type fabricOptions struct {
	portOptions
	namesFile string
	timeLimit time.Duration

	names   topology.Names
	renamed map[*ib.Node]string // the descriptions that names replaced in the last fabric
}

func (o *fabricOptions) register(cmd *cobra.Command) {
	o.portOptions.register(cmd)
	cmd.Flags().DurationVar(&o.timeLimit, "time-limit", 5*time.Minute, "how long reading the fabric may take in all")
	cmd.Flags().StringVar(&o.namesFile, "node-name-map", "", "`file` of GUIDs and names that replace the descriptions, as for infiniband-diags")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if o.timeLimit <= 0 {
			return errors.New("--time-limit must be above 0")
		}
		return o.validate()
	}
}

// readFile returns nothing if there is no path.
func readFile[T any](path string, read func(name string, r io.Reader) (T, error)) (v T, err error) {
	if path == "" {
		return v, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return v, err
	}
	defer func() { _ = file.Close() }()
	return read(path, file)
}

func (o *fabricOptions) readFiles() (err error) {
	if o.names, err = readFile(o.namesFile, topology.ReadNames); err != nil {
		return err
	}
	return o.readMKey()
}

// visit discovers the fabric, and then does more there. It returns what it has of the fabric, also with an error.
func (o *fabricOptions) visit(ctx context.Context, notes io.Writer, more visitor) (f *ib.Fabric, err error) {
	port, err := o.openPort(notes)
	if err != nil {
		return nil, err
	}
	client, err := mad.NewClient(port, &o.client)
	if err != nil {
		return nil, errors.Join(err, port.Close())
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	ctx, cancel := context.WithTimeout(ctx, o.timeLimit)
	defer cancel()
	if f, err = ib.Discover(ctx, client); f != nil {
		o.renamed = o.names.Apply(f)
	}
	if err == nil && more != nil {
		err = more(ctx, client, f)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the --time-limit of %v has passed", o.timeLimit)
	}
	return f, err
}

type visitor func(context.Context, *mad.Client, *ib.Fabric) error

// withCounters reads those that can be read. The fabric shows why any cannot, which the callers report in their own ways.
func withCounters(ctx context.Context, c *mad.Client, f *ib.Fabric) error {
	if f.Local.State != ib.Active {
		return nil
	}
	if err := ib.ReadCounters(ctx, c, f, nil); !errors.Is(err, ib.ErrIncomplete) {
		return err
	}
	return nil
}

// once is visit for a command that reads its files first.
func (o *fabricOptions) once(cmd *cobra.Command, more visitor) (*ib.Fabric, error) {
	if err := o.readFiles(); err != nil {
		return nil, err
	}
	return o.visit(cmd.Context(), cmd.ErrOrStderr(), more)
}

// incomplete prints the problems, and returns an error if there are any.
func incomplete(cmd *cobra.Command, problems []ib.Problem) error {
	if len(problems) == 0 {
		return nil
	}
	survey.WriteProblems(cmd.ErrOrStderr(), problems)
	return errors.New("not all of the fabric could be read")
}

// mentionProblems is for a command about some ports, which need not fail for a problem elsewhere, but may be explained by it.
func mentionProblems(cmd *cobra.Command, f *ib.Fabric) {
	if f != nil {
		survey.WriteProblems(cmd.ErrOrStderr(), f.Problems)
	}
}
