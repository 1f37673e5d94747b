package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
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
		Short: "Map an InfiniBand fabric, and find its bad links",
		Long: `Map an InfiniBand fabric, and find its bad links. Nothing is written to the fabric, except by
counters --reset. A real port needs root; --sim uses the simulator ibsim instead.`,
		Example: `  weft ib discover
  weft ib check --expect good.json
  weft ib exporter --listen :9315`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newIBDiscover(), newIBCheck(), newIBCounters(), newIBTrace(), newIBExporter())
	return cmd
}

// fabricOptions are the flags that all ib commands have.
type fabricOptions struct {
	kernel             mad.KernelConfig
	client             mad.ClientConfig
	sim                bool
	keyFile, namesFile string
	timeLimit          time.Duration

	names topology.Names
}

func (o *fabricOptions) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.kernel.CA, "ca", "", "the `device` to use (default: the first InfiniBand one with a link)")
	flags.IntVar(&o.kernel.Port, "port", 0, "the `number` of its port")
	flags.BoolVar(&o.sim, "sim", false, "use the simulator $IBSIM_SOCKNAME, from the node $SIM_HOST")
	flags.IntVar(&o.client.Window, "window", 8, "requests in flight; a switch drops those that overrun it")
	flags.DurationVar(&o.client.Timeout, "timeout", 200*time.Millisecond, "how long a reply may take")
	flags.IntVar(&o.client.Tries, "tries", 11, "how often a request is sent")
	flags.DurationVar(&o.timeLimit, "time-limit", 5*time.Minute, "how long reading the fabric may take in all")
	flags.StringVar(&o.keyFile, "m-key-file", "", "`file` with the M_Key, as a number")
	flags.StringVar(&o.namesFile, "node-name-map", "", "`file` of GUIDs and names, as for infiniband-diags")
	cmd.MarkFlagsMutuallyExclusive("sim", "ca")
	cmd.MarkFlagsMutuallyExclusive("sim", "port")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if c := o.client; c.Window < 1 || c.Window > mad.MaxWindow || c.Tries < 1 || c.Tries > 255 || c.Timeout <= 0 || o.timeLimit <= 0 {
			return fmt.Errorf("--window is from 1 to %d, --tries from 1 to 255, and each time above 0", mad.MaxWindow)
		}
		return nil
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
	if o.names, err = readFile(o.namesFile, topology.ReadNames); err != nil || o.keyFile == "" {
		return err
	}
	text, err := readCredential("--m-key-file", o.keyFile)
	if err != nil {
		return err
	}
	if o.client.MKey, err = strconv.ParseUint(strings.TrimSpace(string(text)), 0, 64); err != nil {
		return fmt.Errorf("--m-key-file: %q has no number of 64 bits, such as 0x1a2b", o.keyFile)
	}
	return nil
}

func (o *fabricOptions) openPort(notes io.Writer) (mad.Port, error) {
	if o.sim {
		return mad.OpenSimulator(nil)
	}
	port, err := mad.OpenKernel(&o.kernel)
	if err != nil {
		return nil, err
	}
	if skipped := port.Skipped(); len(skipped) > 0 {
		_, _ = fmt.Fprintf(notes, "weft: using %v; %s\n", port, strings.Join(skipped, ", "))
	}
	return port, nil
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
		o.names.Apply(f)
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

// withCounters leaves a fabric without a subnet manager as it is, which the callers report in their own ways.
func withCounters(ctx context.Context, c *mad.Client, f *ib.Fabric) error {
	if err := ib.ReadCounters(ctx, c, f, nil); !errors.Is(err, ib.ErrNotRouted) {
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
