package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/launch/local"
)

func newRun() *cobra.Command {
	var job local.Job
	cmd := &cobra.Command{
		Use:   "run -n N [flags] PROGRAM [ARG...]",
		Short: "Start the ranks of a job on this host",
		Long: `Start N copies of a program, the ranks of a job, on this host. It needs Linux.

Each rank gets WEFT_RANK (0 to N-1), WEFT_SIZE (N) and WEFT_JOB, a random name by which the ranks meet
over shared memory. If WEFT_TRANSPORTS leaves out shm, they also get a loopback address in WEFT_ADDR,
and a random WEFT_SECRET unless you have set one. Flags after PROGRAM belong to the program.

Rank 0 reads standard input, and the others read /dev/null. Output is passed on in whole lines, so a
prompt without a newline does not appear at once. A line longer than 1 MiB is passed on in pieces.

SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2 are passed on to each rank's process group.
Ctrl-Z stops the ranks, and fg continues them. If a rank fails or the output cannot be written, the
remaining ranks get SIGTERM, and SIGKILL 2 seconds later. When the last rank has ended, or this command
is killed, every process that the ranks started is killed too.

The exit status is that of the first rank to fail, or 128 plus the number of the signal that killed it.
It is 127 if the program is not found, 126 if it cannot be executed, and 0 if all ranks succeed.`,
		Example: `  weft run -n 4 ./solver --steps 100
  weft run -n 2 --label printenv WEFT_RANK
  WEFT_TRANSPORTS=tcp weft run -n 8 --keep-going ./solver`,
		DisableFlagsInUseLine: true,

		RunE: func(cmd *cobra.Command, args []string) error {
			job.Command = args
			return runJob(cmd, job)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.IntVarP(&job.Ranks, "ranks", "n", 0, fmt.Sprintf("how many ranks to start, from 1 to %d (required)", local.MaxRanks))
	flags.BoolVar(&job.Label, "label", false, `start each line of output with "[RANK] "`)
	flags.BoolVar(&job.KeepGoing, "keep-going", false, "let the other ranks go on when one fails")
	return cmd
}

func runJob(cmd *cobra.Command, job local.Job) error {
	if !cmd.Flags().Changed("ranks") {
		return errors.New("give the number of ranks with -n, before the program")
	}
	if err := job.Check(); err != nil {
		return err
	}
	status, err := local.Launch(cmd.Context(), job, os.Stdin, cmd.OutOrStdout(), cmd.ErrOrStderr())
	switch {
	case err != nil:
		return exit{exitFailure, err}
	case status != 0:
		return jobStatus(status)
	}
	return nil
}

// A jobStatus is the exit status of a job whose failure has been reported. It holds even if the command was interrupted.
type jobStatus int

func (s jobStatus) Error() string { return fmt.Sprint("the job ended with status ", int(s)) }

// supervise is the main function of the second process that weft run starts.
func supervise() (status int) {
	if err := local.Supervise(); err != nil {
		_, _ = fmt.Fprintln(os.Stderr, "weft:", err)
		return exitFailure
	}
	return 0
}
