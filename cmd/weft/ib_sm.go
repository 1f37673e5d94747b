package main

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/manager"
	"github.com/weft/weft/internal/subnet/manager/admin"
	"github.com/weft/weft/metrics"
)

type managerOptions struct {
	portOptions
	manager.Config
	rootsOption
	opener                       opener
	once, dryRun, write, verbose bool
	smKeyFile, metrics           string
}

// An opener opens the port that the flags name.
type opener func(o *portOptions, notes io.Writer) (manager.Port, error)

const (
	highestPriority = 15
	defaultSMKey    = 1 // as OpenSM has it
	defaultLIDFile  = "/var/lib/weft/guid2lid"
)

func newIBManager() *cobra.Command { return newIBManagerAt((*portOptions).openPort) }

func newIBManagerAt(open opener) *cobra.Command {
	o := managerOptions{opener: open}
	cmd := &cobra.Command{
		Use:   "sm",
		Short: "Be the subnet manager: bring a fabric up, and keep it up",
		Long: `Give out LIDs, write routes, activate links and answer the hosts, until interrupted. If the fabric
has a master, stand by for it. On a real port this is a dry run, unless --write is given.
SIGHUP starts a sweep. It has run only on the simulator.`,
		Example: `  weft ib sm
  weft ib sm --write --metrics localhost:9316
  weft ib sm --sim --once`,
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if o.Priority > highestPriority || o.Interval <= 0 || o.HoldDown < 0 {
				return fmt.Errorf("--priority is from 0 to %d, --interval above 0, and --hold-down not below", highestPriority)
			}
			return nil
		}, o.checkBroadcast),
		RunE: work(o.run),
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.write, "write", false, "change a real fabric")
	flags.BoolVar(&o.dryRun, "dry-run", false, "show what would change, and write nothing")
	flags.BoolVar(&o.once, "once", false, "bring the fabric up and exit, which leaves hosts without an administrator")
	flags.BoolVar(&o.Force, "force", false, "remove partitions, LMC and M_Keys, overlook virtual ports and adaptive routing, and leave out ports that cannot be managed")
	flags.BoolVar(&o.TakeOver, "take-over", false, "displace a master that this one outranks")
	flags.Uint8Var(&o.Priority, "priority", 0, "the rank among managers, up to 15 (default 0, or 15 with --take-over)")
	flags.StringVar(&o.smKeyFile, "sm-key-file", "", "`file` with the SM_Key, as a number (default: the key 1, as in OpenSM)")
	flags.StringVar(&o.LIDFile, "lid-file", "", "`file` that remembers LIDs, in OpenSM's guid2lid format (default "+defaultLIDFile+")")
	flags.DurationVar(&o.Interval, "interval", 10*time.Second, "from one look at all switches, or at the master, to the next")
	flags.DurationVar(&o.HoldDown, "hold-down", time.Minute, "a link that goes down 5 times in this time is unused until quiet for as long; likewise with 10 error traps")
	flags.IntVar(&o.BroadcastMTU, "ipoib-mtu", 0, "the MTU of IPoIB's broadcast group in `bytes`, such as 4096 (default: the last master's, or 2048)")
	flags.Float64Var(&o.BroadcastGbps, "ipoib-rate", 0, "the rate of IPoIB's broadcast group in `Gb/s`, such as 100 (default: the last master's, or 10)")
	registerMetrics(cmd, &o.metrics, "")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "log every trap too")
	o.portOptions.register(cmd)
	o.rootsOption.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("write", "dry-run")
	cmd.MarkFlagsMutuallyExclusive("once", "take-over")
	cmd.MarkFlagsMutuallyExclusive("once", "metrics")
	cmd.MarkFlagsMutuallyExclusive("once", "ipoib-mtu")
	cmd.MarkFlagsMutuallyExclusive("once", "ipoib-rate")
	return cmd
}

func (o *managerOptions) checkBroadcast(cmd *cobra.Command, _ []string) error {
	if _, err := admin.MTUCode(o.BroadcastMTU); err != nil && cmd.Flags().Changed("ipoib-mtu") {
		return fmt.Errorf("--ipoib-mtu: %w", err)
	}
	if _, err := admin.RateCode(o.BroadcastGbps); err != nil && cmd.Flags().Changed("ipoib-rate") {
		return fmt.Errorf("--ipoib-rate: %w", err)
	}
	return nil
}

func (o *managerOptions) run(cmd *cobra.Command) (err error) {
	preview := o.dryRun || !o.write && !o.sim
	var service *service
	if !preview { // --once survives SIGHUP too, so that the fabric is not left half configured
		service = newService(cmd)
		defer service.close()
	}
	m, err := o.open(cmd)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	switch {
	case preview:
		if err = m.Preview(cmd.Context(), cmd.OutOrStdout()); err == nil && !o.dryRun {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "This was a dry run: --write changes the fabric.")
		}
		return err
	case o.once:
		if err = m.Once(cmd.Context()); err == nil {
			o.Log.Warn("hosts now have no administrator service: IPoIB and RDMA CM need a manager that stays")
		}
		return err
	case o.metrics != "":
		server, err := serveMetrics(cmd, o.metrics, metrics.New(), m)
		if err != nil {
			return err
		}
		defer func() { _ = server.Close() }()
		_, _ = fmt.Fprintln(cmd.OutOrStdout(), "metrics at", server.URL)
	}
	service.onHangup = m.RequestSweep
	service.ready() // before the fabric is up, since a standby never brings it up
	return m.Run(cmd.Context())
}

func (o *managerOptions) open(cmd *cobra.Command) (*manager.Manager, error) {
	if err := o.complete(cmd); err != nil {
		return nil, err
	}
	port, err := o.opener(&o.portOptions, cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	m, err := manager.New(port, o.Config)
	if err != nil {
		return nil, errors.Join(err, port.Close())
	}
	return m, nil
}

// complete fills in what the flags leave to defaults and to files.
func (o *managerOptions) complete(cmd *cobra.Command) (err error) {
	if o.TakeOver && !cmd.Flags().Changed("priority") {
		o.Priority = highestPriority
	}
	level := slog.LevelInfo
	if o.verbose {
		level = slog.LevelDebug
	}
	o.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
	if o.LongestReply = mad.MaxSize; o.sim {
		o.LongestReply = mad.Size
	}
	if o.LIDFile == "" && o.sim { // a simulated fabric is not to leave its LIDs to a real one
		dir, err := os.UserCacheDir()
		if err != nil {
			return fmt.Errorf("--lid-file is needed: %w", err)
		}
		o.LIDFile = filepath.Join(dir, "weft", "guid2lid.sim")
	} else if o.LIDFile == "" {
		o.LIDFile = defaultLIDFile
	}
	if err := o.readRoots(); err != nil {
		return err
	}
	if o.Key, err = readKey("--sm-key-file", o.smKeyFile, defaultSMKey); err == nil {
		err = o.readMKey()
	}
	o.Client, o.Roots = o.client, o.roots
	return err
}
