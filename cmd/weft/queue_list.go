package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/weft/weft/internal/perf"
	"github.com/weft/weft/internal/queue/codec"
	"github.com/weft/weft/queue"
)

func newQueueList() *cobra.Command {
	var o queueOptions
	cmd := &cobra.Command{
		Use:               "ls [NAME...]",
		Short:             "Show queues, their figures, and who holds their items",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: o.withClient(func(cmd *cobra.Command, c *queue.Client) error {
			all, err := c.List(cmd.Context())
			if err == nil {
				all, err = named(all, cmd.Flags().Args())
			}
			if err != nil {
				return err
			} else if o.json {
				return printJSON(cmd.OutOrStdout(), append([]queue.Status{}, all...))
			}
			return errors.Join(printQueues(cmd.OutOrStdout(), all), printHolders(cmd.OutOrStdout(), all))
		}),
	}
	o.register(cmd)
	return cmd
}

// named picks the queues that have these names, or all if there are none.
func named(all []queue.Status, names []string) (picked []queue.Status, err error) {
	if len(names) == 0 {
		return all, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(all, func(s queue.Status) bool { return s.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("the host has no queue %q", name)
		}
		picked = append(picked, all[i])
	}
	return picked, nil
}

func printQueues(w io.Writer, all []queue.Status) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "NAME\tDEPTH\tUNACKED\tBYTES\tBOUND\tCLIENTS\tPUTS\tGETS\tREDELIVERED\tDROPS\tSTATE")
	for _, s := range all {
		var state []string
		if s.WriteClosed {
			state = append(state, "closed")
		}
		if len(s.Routes) > 0 {
			state = append(state, "to "+strings.Join(s.Routes, ","))
		}
		if n := waitingDeadLetters(&s); n > 0 {
			state = append(state, fmt.Sprintf("%d wait for room in %s", n, s.DeadLetter))
		}
		_, _ = fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d, %v\t%d\t%d\t%d\t%d\t%d\t%s\n", s.Name, s.Depth, s.Unacknowledged, s.Bytes,
			s.MaxItems, perf.Size(s.MaxBytes), s.Clients, s.Puts, s.Gets, s.Redeliveries, s.Drops(), cmp.Or(strings.Join(state, ", "), "open"))
	}
	return table.Flush()
}

// waitingDeadLetters returns 0 where the status does not tell them from held or routed items.
func waitingDeadLetters(s *queue.Status) int {
	if s.DeadLetter == "" || len(s.Routes) > 0 || len(s.Holders) >= codec.MaxHolders {
		return 0
	}
	n := s.Unacknowledged
	for _, h := range s.Holders {
		n -= h.Items
	}
	return n
}

// printHolders prints nothing if no item is held.
func printHolders(w io.Writer, all []queue.Status) error {
	if !slices.ContainsFunc(all, func(s queue.Status) bool { return len(s.Holders) > 0 }) {
		return nil
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nQUEUE\tCLIENT\tHOLDS\tFOR\tEXPIRED\tPID\tADDRESS\tNAME")
	for _, s := range all {
		for _, h := range s.Holders {
			pid, held := "-", "-"
			if h.PID != 0 {
				pid = strconv.Itoa(h.PID)
			}
			if h.Items > 0 {
				held = h.Held.Round(100 * time.Millisecond).String()
			}
			_, _ = fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%d\t%s\t%s\t%s\n",
				s.Name, h.Client, h.Items, held, h.Expired, pid, cmp.Or(h.Addr, "-"), cmp.Or(h.Name, "-"))
		}
	}
	return table.Flush()
}
