package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft/weft/queue"
)

type createOptions struct {
	queueOptions
	cfg                   queue.Config
	deadLetter, sharePool string
	routes                []string
	guarded, existOK      bool
}

func newQueueCreate() *cobra.Command {
	var o createOptions
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a queue",
		Example: `  weft queue create frames --max-items 8 --max-bytes 64M --when-full overwrite
  weft queue create failed && weft queue create jobs --max-deliveries 3 --dead-letter failed
  weft queue create tasks --max-hold 30s --exist-ok
  weft queue create private --tokens > tokens`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              o.withClient(o.run),
	}
	flags := cmd.Flags()
	flags.IntVar(&o.cfg.MaxItems, "max-items", 0, "the bound in items, waiting or unacknowledged (default 1024)")
	flags.Var(sizeFlag{&o.cfg.MaxBytes}, "max-bytes", "the bound in bytes (default 64M)")
	flags.Var(sizeFlag{&o.cfg.MaxItemSize}, "max-item-size", "the longest item (default: as long as fits)")
	flags.TextVar(&o.cfg.WhenFull, "when-full", queue.Block, "`policy` for a put that finds no room: block, fail or overwrite")
	flags.DurationVar(&o.cfg.MaxAge, "max-age", 0, "drop items that have waited for longer than this")
	flags.DurationVar(&o.cfg.MaxHold, "max-hold", 0, "deliver an item again once a consumer has held it for longer than this without extending the hold")
	flags.IntVar(&o.cfg.MaxDeliveries, "max-deliveries", 0, "deliver an item at most this many times, then drop it or move it to --dead-letter")
	flags.StringVar(&o.deadLetter, "dead-letter", "", "the `queue` for items past --max-deliveries")
	flags.Var(sizeFlag{&o.cfg.PoolBytes}, "pool-bytes", "the size of the pool of buffers (default: twice a full queue)")
	flags.StringVar(&o.sharePool, "share-pool", "", "use the pool of this `queue`")
	flags.StringSliceVar(&o.routes, "route", nil, "pass every item on to each of these `queues`")
	flags.BoolVar(&o.guarded, "tokens", false, "require a token for each of put, get and manage, and print the three")
	flags.BoolVar(&o.existOK, "exist-ok", false, "succeed if a queue with this name and equal settings exists")
	o.register(cmd)
	o.registerTokens(cmd)
	cmd.MarkFlagsMutuallyExclusive("tokens", "exist-ok") // new tokens never equal those of an existing queue
	return cmd
}

func (o *createOptions) run(cmd *cobra.Command, c *queue.Client) (err error) {
	ctx := cmd.Context()
	other := func(name string, needs queue.Rights) (q *queue.Queue) {
		if name != "" && err == nil {
			q, err = o.attach(ctx, c, name, needs)
		}
		return q
	}
	o.cfg.DeadLetter, o.cfg.SharePool = other(o.deadLetter, queue.CanPut), other(o.sharePool, queue.CanManage)
	var routes []*queue.Queue
	for _, name := range o.routes {
		routes = append(routes, other(name, queue.CanPut))
	}
	if err != nil {
		return err
	}
	if o.guarded {
		o.cfg.Tokens = queue.Tokens{Put: rand.Text(), Get: rand.Text(), Manage: rand.Text()}
	}
	q, err := c.Create(ctx, cmd.Flags().Arg(0), &o.cfg)
	if o.existOK && errors.Is(err, queue.ErrExists) {
		return o.checkExisting(cmd, c)
	} else if err != nil {
		return err
	}
	if err = q.Bind(ctx, routes...); err == nil {
		err = o.print(ctx, cmd.OutOrStdout(), q) // without its tokens, nobody could remove the queue
	}
	if err != nil {
		return errors.Join(err, q.Destroy(ctx))
	}
	return nil
}

// checkExisting changes nothing about a queue that somebody else has made, so it compares the routes too.
func (o *createOptions) checkExisting(cmd *cobra.Command, c *queue.Client) error {
	ctx := cmd.Context()
	q, err := c.Ensure(ctx, cmd.Flags().Arg(0), &o.cfg)
	if err != nil {
		return err
	}
	s, err := q.Status(ctx)
	if err != nil {
		return err
	}
	set := func(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
	if !slices.Equal(set(s.Routes), set(o.routes)) {
		return fmt.Errorf("%q exists already, and differs in its routes", s.Name)
	}
	return o.print(ctx, cmd.OutOrStdout(), q)
}

func (o *createOptions) print(ctx context.Context, w io.Writer, q *queue.Queue) (err error) {
	var made struct {
		queue.Status
		Tokens map[string]string `json:"tokens,omitempty"`
	}
	if t := o.cfg.Tokens; o.guarded && !o.json {
		_, err = fmt.Fprintf(w, "put    %s\nget    %s\nmanage %s\n", t.Put, t.Get, t.Manage)
	} else if o.guarded {
		made.Tokens = map[string]string{"put": t.Put, "get": t.Get, "manage": t.Manage}
	}
	if !o.json {
		return err
	}
	if made.Status, err = q.Status(ctx); err != nil {
		return err
	}
	return printJSON(w, made)
}

func newQueueRemove() *cobra.Command {
	var o queueOptions
	cmd := &cobra.Command{
		Use:               "rm NAME...",
		Short:             "Destroy queues, with the items in them",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: o.withClient(func(cmd *cobra.Command, c *queue.Client) (failures error) {
			removed := []string{}
			for _, name := range cmd.Flags().Args() {
				q, err := o.attach(cmd.Context(), c, name, queue.CanManage)
				if err == nil {
					err = q.Destroy(cmd.Context())
				}
				if failures = errors.Join(failures, err); err == nil {
					removed = append(removed, name)
				}
			}
			if o.json {
				return errors.Join(failures, printJSON(cmd.OutOrStdout(), map[string][]string{"removed": removed}))
			}
			return failures
		}),
	}
	o.register(cmd)
	o.registerTokens(cmd)
	return cmd
}

func newQueueEvict() *cobra.Command {
	var o queueOptions
	cmd := &cobra.Command{
		Use:   "evict NAME CLIENT",
		Short: "Take a queue's items away from a client",
		Long: `Detach a client from a queue, and deliver the items that it holds again. CLIENT is the ID that
weft queue ls shows. The memory of long items is reused only once that client has released it or exited.`,
		Args:              cobra.ExactArgs(2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: o.withClient(func(cmd *cobra.Command, c *queue.Client) error {
			ctx, client := cmd.Context(), cmd.Flags().Arg(1)
			q, err := o.attach(ctx, c, cmd.Flags().Arg(0), queue.CanManage)
			if err == nil {
				err = q.Evict(ctx, client)
			}
			if err != nil || !o.json {
				return err
			}
			return printJSON(cmd.OutOrStdout(), map[string]string{"evicted": client})
		}),
	}
	o.register(cmd)
	o.registerTokens(cmd)
	return cmd
}
