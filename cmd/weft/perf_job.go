package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weft/weft"
	"github.com/weft/weft/collective"
	"github.com/weft/weft/internal/perf"
)

func isCollective(test string) bool { return perf.Test(test).Collective() }

func (o *perfOptions) checkJob(flags *pflag.FlagSet) error {
	switch {
	case !o.inJob:
	case slices.ContainsFunc(o.plan.Tests, func(t perf.Test) bool { return !t.Collective() }):
		return errors.New("collectives run in a job, and the other tests between two processes: name only one kind")
	case flags.Changed("connect"), flags.Changed("registered"):
		return errors.New("--connect and --registered do not go with collectives")
	case slices.ContainsFunc(o.plan.Sizes, func(s perf.Size) bool { return s%4 != 0 }):
		return errors.New("--size: collectives are on float32 values, so it must be a multiple of 4")
	}
	return nil
}

func (o *perfOptions) measureInJob(ctx context.Context, cmd *cobra.Command, cfg weft.Config) (err error) {
	g, err := collective.Join(ctx, &collective.Config{Config: cfg})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.Close()) }()
	if g.Rank() != 0 {
		_, err := o.plan.RunInJob(ctx, g, func(int, int, perf.Trial) {})
		return err
	}
	show := progressLine(cmd.ErrOrStderr())
	report, err := o.plan.RunInJob(ctx, g, showTrials(show))
	show("")
	if err != nil {
		return err
	}
	return o.print(cmd, report)
}
