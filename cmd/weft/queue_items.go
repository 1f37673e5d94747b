package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/queuetool"
	"github.com/weft/weft/queue"
)

type putOptions struct {
	queueOptions
	close bool
}

func newQueuePut() *cobra.Command {
	var o putOptions
	cmd := &cobra.Command{
		Use:   "put NAME [FILE...]",
		Short: "Put lines or whole files",
		Long: `Put each line of standard input as an item, without its newline. With files, put each as one item
that has its name as the header; "-" is all of standard input. An error names the first that did not go in.`,
		Example: `  find . -name '*.jpg' | weft queue put jobs --close
  weft queue put frames frame-*.raw`,
		Args: cobra.MinimumNArgs(1),
		RunE: o.withClient(o.run),
	}
	cmd.Flags().BoolVar(&o.close, "close", false, "then close the queue for writing, so that its consumers end")
	o.register(cmd)
	o.registerTokens(cmd)
	o.registerReconnect(cmd, 0)
	return cmd
}

func (o *putOptions) run(cmd *cobra.Command, c *queue.Client) error {
	ctx, needs, files := cmd.Context(), queue.CanPut, cmd.Flags().Args()[1:]
	if o.close {
		needs |= queue.CanManage
	}
	q, err := o.attach(ctx, c, cmd.Flags().Arg(0), needs)
	if err != nil {
		return err
	}
	p := &queuetool.Putter{Queue: q}
	if len(files) == 0 {
		err = p.Lines(ctx, cmd.InOrStdin())
	}
	for i := 0; i < len(files) && err == nil; i++ {
		if files[i] == "-" {
			err = p.Whole(ctx, nil, cmd.InOrStdin())
		} else {
			err = p.File(ctx, files[i])
		}
	}
	if err == nil && o.close {
		err = q.CloseWrite(ctx)
	}
	if o.json {
		err = errors.Join(err, printJSON(cmd.OutOrStdout(), p))
	}
	return err
}

type getOptions struct {
	queueOptions
	getter queuetool.Getter
}

func newQueueGet() *cobra.Command {
	var o getOptions
	cmd := &cobra.Command{
		Use:   "get NAME",
		Short: "Get items, as lines or as files",
		Long: `Write each item as a line, until the queue is closed and empty. An item is acknowledged once it is
written, and a pipe takes more than its reader may read: use --count rather than head, and
weft queue work to run a command for each item.

With --dir each item becomes a file, named by its header, and the output has the paths. No file is
replaced. With --json each item is an object on a line of its own.`,
		Example: `  weft queue get results > results.txt
  weft queue get frames --count 1 --raw > frame.raw
  weft queue get frames --dir out --no-wait`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("count") && o.getter.Count < 1 {
				return errors.New("--count must be at least 1")
			}
			return nil
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.withClient(o.run),
	}
	flags := cmd.Flags()
	flags.IntVarP(&o.getter.Count, "count", "n", 0, "stop after so many items, and fail if there are fewer")
	flags.BoolVar(&o.getter.NoWait, "no-wait", false, "stop when the queue is empty")
	flags.BoolVar(&o.getter.Raw, "raw", false, "write nothing between items")
	flags.StringVar(&o.getter.Dir, "dir", "", "write each item to a file in this `directory`")
	o.register(cmd)
	o.registerTokens(cmd)
	o.registerReconnect(cmd, 0)
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	cmd.MarkFlagsMutuallyExclusive("raw", "dir")
	return cmd
}

func (o *getOptions) run(cmd *cobra.Command, c *queue.Client) error {
	q, err := o.attach(cmd.Context(), c, cmd.Flags().Arg(0), queue.CanGet)
	if err == nil && o.getter.Dir != "" {
		err = os.MkdirAll(o.getter.Dir, 0o777)
	}
	if err != nil {
		return err
	}
	o.getter.JSON, o.getter.Terminal = o.json, isTerminal(cmd.OutOrStdout())
	o.getter.Reconnects = o.reconnect > 0
	got, err := o.getter.Run(cmd.Context(), q, cmd.OutOrStdout())
	if err == nil && got < o.getter.Count {
		return fmt.Errorf("%q had %d of %d items", q.Name(), got, o.getter.Count)
	}
	return err
}
