package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/perf"
)

type perfOptions struct {
	plan            perf.Plan
	sizes           []string
	json, child     bool
	inJob           bool // the tests are collectives
	listen, connect string
	transport       string
	security        securityOptions
}

func newPerf() *cobra.Command {
	var o perfOptions
	cmd := &cobra.Command{
		Use:   "perf [TEST]...",
		Short: "Measure messages, remote memory, streams and collectives",
		Long: `Measure Weft between two processes, beside a plain socket and the time that one cache line
takes from core to core. Without --listen or --connect it starts the second process itself.

  latency     blocking Send and Recv, to and fro; reported one way
  rate        small posted messages, one way, 32 in flight
  bandwidth   the same with large messages
  callers     many goroutines on one connection, each making blocking calls that are echoed
  put         posted writes to a region whose owner makes no calls, 32 in flight
  get         blocking reads of it
  fadd        blocking FetchAdd on 8 bytes of it

  stream-latency, stream-bandwidth    Write and Read on a stream.Conn

  operations  not a measurement: it tries every kind of operation, and verifies every byte

Put, get and fadd are shown beside the same copy or addition within one process. Callers is
shown beside a socket on which the same calls are multiplexed, and their writes batched, by hand.
With no test named it runs them all, or with --size only latency, bandwidth, put and get,
or with --callers only callers.

With --check and no test named, operations runs first, which makes the run an acceptance test
of a network or an RDMA device. Each of its checks has 30 seconds. After one fails, the others
go on over a new connection, nothing is measured, and the exit status is 1. With --check or
operations, the report begins with a description of both ends, and is printed even after a
failure, so that it can be pasted into a bug report.

The tests of collectives run among the ranks of a job, so start them with weft run, mpirun,
mpiexec, srun or torchrun. Rank 0 prints the time of the slowest rank. Their values are float32.

  barrier
  broadcast, reduce, allreduce                          the size is that of the vector
  reducescatter, gather, scatter, allgather, alltoall   the size is that of one rank's block`,
		Example: `  weft perf
  weft perf latency --size 64
  weft perf bandwidth --size 4K,1MiB --check --json
  weft perf callers --callers 16,256 --size 1K
  weft perf --transport tcp
  weft perf --transport rdma
  weft perf put get --registered
  weft perf operations

  weft run -n 4 weft perf barrier allreduce --size 8,16MiB
  srun --mpi=pmi2 -N 8 weft perf alltoall

  weft perf --listen shm:///run/app/perf.sock     # in one container
  weft perf --connect shm:///run/app/perf.sock    # in another

  weft perf --listen :7000 --secret-file secret            # on one host
  weft perf --connect host:7000 --secret-file secret       # on another
  weft perf --connect host:7000 --secret-file secret --transport rdma --check   # test RDMA between them`,
		PreRunE: o.parse,
		RunE:    work(o.run),
	}
	for _, test := range slices.Concat([]perf.Test{perf.Operations}, perf.Tests, perf.Collectives) {
		cmd.ValidArgs = append(cmd.ValidArgs, string(test))
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.sizes, "size", nil, "`sizes` of messages and transfers, such as 64, 4K or 1MiB (default: several for each test)")
	flags.IntSliceVar(&o.plan.Callers, "callers", nil, "`numbers` of goroutines in the callers test (default: 1,8,64,512)")
	flags.DurationVar(&o.plan.Duration, "duration", 250*time.Millisecond, "how long each measurement runs")
	flags.BoolVar(&o.plan.Check, "check", false, "verify every byte, which slows the run, and describe both ends; with no test named, run operations first")
	flags.BoolVar(&o.plan.Registered, "registered", false, "use registered memory, which peers cannot map, for put, get and fadd")
	flags.BoolVar(&o.json, "json", false, "print JSON")
	flags.StringVar(&o.listen, "listen", "", "be the far end, at this `address`, until interrupted")
	flags.StringVar(&o.connect, "connect", "", "measure against the far end at this `address`")
	flags.StringVar(&o.transport, "transport", "", "use only this `transport`: shm, rdma or tcp (default: the fastest)")
	o.security.register(cmd)
	flags.BoolVar(&o.child, "child", false, "with --listen, stop when standard input ends")
	flags.Lookup("child").Hidden = true
	_ = cmd.RegisterFlagCompletionFunc("size",
		cobra.FixedCompletions([]string{"8", "64", "4K", "64K", "1MiB"}, cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("transport",
		cobra.FixedCompletions(slices.Sorted(maps.Keys(ownAddresses)), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

// ownAddresses has where the command's own second process listens.
var ownAddresses = map[string]string{"shm": "shm://", "rdma": "rdma://127.0.0.1:0", "tcp": "tcp://127.0.0.1:0"}

func (o *perfOptions) parse(cmd *cobra.Command, args []string) error {
	flags := cmd.Flags()
	measuring := len(args) > 0 || slices.ContainsFunc([]string{"connect", "size", "callers", "duration", "check", "registered", "json"}, flags.Changed)
	o.inJob = slices.ContainsFunc(args, isCollective)
	switch {
	case flags.Changed("listen") && measuring:
		return errors.New("--listen stands alone: the end that connects chooses what is measured")
	case !o.inJob && !flags.Changed("listen") && !flags.Changed("connect") && slices.ContainsFunc(securityFlags, flags.Changed):
		return errors.New("the flags for secrets and TLS go with --listen or --connect, or with collectives")
	case flags.Changed("transport") && ownAddresses[o.transport] == "":
		return fmt.Errorf("--transport: there is no %q; choose from %q", o.transport, slices.Sorted(maps.Keys(ownAddresses)))
	case o.plan.Duration <= 0:
		return errors.New("--duration must be above 0")
	}
	for _, arg := range args {
		if !slices.Contains(cmd.ValidArgs, arg) {
			return fmt.Errorf("there is no test %q; choose from %q", arg, cmd.ValidArgs)
		}
		o.plan.Tests = append(o.plan.Tests, perf.Test(arg))
	}
	return cmp.Or(o.parseSizes(), o.parseCallers(), o.checkJob(flags))
}

func (o *perfOptions) parseSizes() error {
	for _, text := range o.sizes {
		size, err := perf.ParseSize(text)
		if err != nil {
			return fmt.Errorf("--size: %w", err)
		}
		o.plan.Sizes = append(o.plan.Sizes, size)
	}
	return nil
}

func (o *perfOptions) parseCallers() error {
	for _, n := range o.plan.Callers {
		if n < 1 || n > perf.MaxCallers {
			return fmt.Errorf("--callers: choose from 1 to %d, not %d", perf.MaxCallers, n)
		}
	}
	switch {
	case len(o.plan.Callers) == 0:
	case len(o.plan.Tests) == 0:
		o.plan.Tests = []perf.Test{perf.Callers}
	case !slices.Contains(o.plan.Tests, perf.Callers):
		return errors.New("--callers goes with the callers test")
	}
	return nil
}

func (o *perfOptions) run(cmd *cobra.Command) error {
	if cmd.Flags().Changed("listen") && !o.child {
		return o.serve(cmd)
	}
	ctx := cmd.Context()
	cfg, err := o.security.config()
	if err != nil {
		return err
	}
	cfg.Transports = o.transports()
	switch {
	case o.inJob:
		return o.measureInJob(ctx, cmd, cfg)
	case cmd.Flags().Changed("listen"): // as the second process, which is no service
		return perf.Serve(perf.WhileParentLives(ctx), &cfg, o.listen, perf.Announce(cmd.OutOrStdout()))
	case cmd.Flags().Changed("connect"):
		return o.measure(ctx, cmd, &cfg, o.connect)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	second := exec.Command(self, "perf", "--listen", cmp.Or(ownAddresses[o.transport], "127.0.0.1:0"), "--child")
	second.Args = append(second.Args, o.security.rdma.args()...)
	second.Stderr = cmd.ErrOrStderr()
	child, err := perf.StartServer(second)
	if err != nil {
		return err
	}
	return errors.Join(o.measure(ctx, cmd, &cfg, child.Addr), child.Stop())
}

func (o *perfOptions) transports() []string {
	if o.transport == "" {
		return nil
	}
	return []string{o.transport}
}

func (o *perfOptions) serve(cmd *cobra.Command) error {
	service := newService(cmd)
	defer service.close()
	cfg, err := service.config(&o.security)
	if err != nil {
		return err
	}
	cfg.Transports, cfg.Logger = o.transports(), warningLog(cmd)
	return perf.Serve(cmd.Context(), &cfg, o.listen, func(addr string) {
		perf.Announce(cmd.OutOrStdout())(addr)
		service.ready()
	})
}

func (o *perfOptions) measure(ctx context.Context, cmd *cobra.Command, cfg *weft.Config, addr string) error {
	show := progressLine(cmd.ErrOrStderr())
	report, err := o.plan.Run(ctx, cfg, addr, showTrials(show))
	show("")
	switch {
	case report.Client != nil && !errors.Is(err, connect.ErrAddress):
		return errors.Join(err, o.print(cmd, newCheckReport(report, o.transport)))
	case err != nil:
		return err
	}
	return o.print(cmd, report)
}

func showTrials(show func(string)) func(step, steps int, t perf.Trial) {
	return func(step, steps int, t perf.Trial) { show(fmt.Sprintf("[%d/%d] %v", step, steps, t)) }
}

func (o *perfOptions) print(cmd *cobra.Command, report fmt.Stringer) error {
	if o.json {
		return printJSON(cmd.OutOrStdout(), report)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), report.String())
	return err
}
