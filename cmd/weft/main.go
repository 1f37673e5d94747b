// Command weft carries bytes across Weft streams and queues, measures Weft, reads InfiniBand fabrics, and shows what works on this machine.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/connect"
	"github.com/weft/weft/internal/launch/local"
	"github.com/weft/weft/internal/perf"
)

const (
	exitFailure   = 1
	exitMisuse    = 2
	exitUnchecked = 3
)

func main() {
	if local.IsSupervisor() {
		os.Exit(supervise())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRoot(stdout)
	root.SetArgs(args)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[jobStatus](err); ok {
		return int(status)
	}
	ending, failed := errors.AsType[exit](err)
	if _, whileStopping := errors.AsType[stopError](err); ctx.Err() != nil && !whileStopping {
		ending, failed = exit{max(ending.status, exitFailure), errors.New("interrupted")}, true
		err = ending
	}
	if text := err.Error(); text != "" {
		_, _ = fmt.Fprintln(stderr, "weft:", strings.TrimPrefix(text, "weft: "))
	}
	if failed && !errors.Is(err, connect.ErrAddress) {
		return ending.status
	}
	_, _ = fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitMisuse
}

func newRoot(stdout io.Writer) *cobra.Command {
	root := &cobra.Command{
		Use:   "weft",
		Short: "RDMA-style communication for Go: use it from a shell, measure it, and see what works here",
		Long: `RDMA-style communication for Go: use it from a shell, measure it, and see what works here.

A command exits with 1 if it fails, and with 2 if it was used wrongly; ib check also has 3, and run
passes on the status of a rank. One that serves until interrupted then exits with 0. With --json, later
versions may add fields.

A command that serves takes an inherited socket as fd://3 or fd://NAME, tells systemd when it is ready,
uses renewed certificate files without a restart, and survives SIGHUP.`,
		Example: `  weft perf
  weft info
  source <(weft completion bash)`,
		Version:       perf.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,

		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			return errors.Join(refuseEmpty(cmd.Flags()), checkTLSSwitch(cmd.Flags()))
		},
	}
	root.AddCommand(newCat(), newProxy(), newQueue(), newTop(), newRun(), newIB(), newPerf(), newInfo())
	root.SetOut(stdout)
	checkBuiltins(root)
	return root
}

// checkBuiltins makes a wrong word after help or completion misuse. Cobra would print help and succeed, and a
// shell that sources the completion would then run that.
func checkBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		case "completion":
			cmd.RunE = func(*cobra.Command, []string) error {
				return errors.New("name a shell: bash, fish, powershell or zsh")
			}
		}
	}
}

// An exit is the end of a command that was used rightly and has not succeeded. Any other error is misuse.
type exit struct {
	status int
	cause  error // nil if the output says it all
}

func (e exit) Unwrap() error { return e.cause }

func (e exit) Error() string {
	if e.cause == nil {
		return ""
	}
	return e.cause.Error()
}

// A stopError is a failure of what a command does once it is interrupted. Any other error of such a command is only a
// consequence of the interrupt, and is not shown.
type stopError struct{ error }

// work makes the errors of a command's body failures.
func work(body func(*cobra.Command) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if err := body(cmd); err != nil {
			return exit{exitFailure, err}
		}
		return nil
	}
}

func printJSON[T any](w io.Writer, v T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(v)
}
