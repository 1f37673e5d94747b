package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/manager"
)

// portOptions are the flags that all ib commands have.
type portOptions struct {
	kernel   mad.KernelConfig
	client   mad.ClientConfig
	sim      bool
	mKeyFile string
}

func (o *portOptions) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.kernel.Device, "ca", "", "the `name` of the channel adapter to use, or of its SMI device (default: the first InfiniBand one with a link)")
	flags.IntVar(&o.kernel.Port, "port", 0, "the `number` of its port")
	flags.BoolVar(&o.sim, "sim", false, "use the simulator $IBSIM_SOCKNAME, from the node $SIM_HOST")
	flags.IntVar(&o.client.Window, "window", 8, "requests in flight")
	flags.IntVar(&o.client.DestinationWindow, "destination-window", 2, "requests in flight to one node; a switch drops those that overrun it")
	flags.DurationVar(&o.client.Timeout, "timeout", 200*time.Millisecond, "how long to wait for a reply before sending again; a later one still counts")
	flags.IntVar(&o.client.Tries, "tries", 11, "how often a request is sent")
	flags.StringVar(&o.mKeyFile, "m-key-file", "", "`file` with the M_Key, as a number")
	cmd.MarkFlagsMutuallyExclusive("sim", "ca")
	cmd.MarkFlagsMutuallyExclusive("sim", "port")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.PreRunE = func(*cobra.Command, []string) error { return o.validate() }
}

func (o *portOptions) validate() error {
	if c := o.client; c.Window < 1 || c.Window > mad.MaxWindow || c.Tries < 1 || c.Tries > 255 || c.Timeout <= 0 {
		return fmt.Errorf("--window is from 1 to %d, --tries from 1 to 255, and --timeout above 0", mad.MaxWindow)
	}
	if window := o.client.DestinationWindow; window < 1 || window > mad.MaxWindow {
		return fmt.Errorf("--destination-window is from 1 to %d", mad.MaxWindow)
	}
	return nil
}

func (o *portOptions) readMKey() (err error) {
	o.client.MKey, err = readKey("--m-key-file", o.mKeyFile, 0)
	return err
}

// readKey returns the usual key if there is no path.
func readKey(flag, path string, usual uint64) (uint64, error) {
	if path == "" {
		return usual, nil
	}
	text, err := readCredential(flag, path)
	if err != nil {
		return 0, err
	}
	key, err := strconv.ParseUint(strings.TrimSpace(string(text)), 0, 64)
	if err != nil {
		return 0, fmt.Errorf("%s: %q has no number of 64 bits, such as 0x1a2b", flag, path)
	}
	return key, nil
}

func (o *portOptions) openPort(notes io.Writer) (manager.Port, error) {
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
