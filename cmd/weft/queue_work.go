package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/queuetool"
	"github.com/weft/weft/queue"
)

type workOptions struct {
	queueOptions
	worker queuetool.Worker
}

func newQueueWork() *cobra.Command {
	var o workOptions
	cmd := &cobra.Command{
		Use:   "work NAME -- COMMAND [ARG...]",
		Short: "Run a command for each item",
		Long: `Run a command for each item, until the queue is closed and empty. The item is the command's standard
input, or with --arg its last argument; no shell reads it. $WEFT_ITEM_HEADER has its header, and
$WEFT_ITEM_DELIVERIES how often it has been delivered.

An item is acknowledged only if the command exits with 0. Otherwise it goes back, until the queue's
--max-deliveries is reached; a queue without that retries for ever. Any number of workers can share a
queue, and the items of one that is killed go to the others, which counts as a failed delivery. An
interrupt stops the running commands, and their items go back even after their last delivery.`,
		Example: `  weft queue work jobs -j 8 --arg -- gzip --
  weft queue work frames --timeout 1m -- ./encode`,
		Args:              o.checkArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              work(o.run),
	}
	flags := cmd.Flags()
	flags.IntVarP(&o.worker.Jobs, "jobs", "j", 1, "how many commands run at once")
	flags.BoolVar(&o.worker.Command.ItemAsArgument, "arg", false, "pass the item as the last argument")
	flags.DurationVar(&o.worker.Command.Timeout, "timeout", 0, "stop a command that has run for longer than this, and count it as failed")
	o.register(cmd)
	o.registerTokens(cmd)
	o.registerReconnect(cmd, 5*time.Minute)
	return cmd
}

func (o *workOptions) checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case cmd.ArgsLenAtDash() != 1 || len(args) < 2:
		return errors.New("name one queue, and after -- the command")
	case o.worker.Jobs < 1 || o.worker.Jobs > queuetool.MaxJobs:
		return fmt.Errorf("--jobs must be from 1 to %d", queuetool.MaxJobs)
	case o.worker.Command.Timeout < 0:
		return errors.New("--timeout is negative")
	}
	return nil
}

// run does not use withClient, since an interrupt has to wait for the commands.
func (o *workOptions) run(cmd *cobra.Command) (err error) {
	service := newService(cmd)
	defer service.close()
	ctx, args := cmd.Context(), cmd.Flags().Args()
	o.worker.Command.Args, o.worker.Log = args[1:], service.log
	cfg, err := service.config(&o.security)
	if err := errors.Join(err, o.worker.Command.Check()); err != nil {
		return err
	}
	client, disconnect, err := o.dial(cmd, &cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, disconnect()) }()
	q, err := o.attach(ctx, client, args[0], queue.CanGet)
	if err != nil {
		return err
	}
	service.ready()
	summary, err := o.worker.Run(ctx, q)
	if ctx.Err() != nil {
		err = nil
	}
	if o.json {
		err = errors.Join(err, printJSON(cmd.OutOrStdout(), summary))
	}
	return err
}
