package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/subnet/slurm"
	"github.com/weft/weft/internal/subnet/survey"
	"github.com/weft/weft/internal/subnet/topology"
)

type discoverOptions struct {
	source                sourceOptions
	criteria              criteriaOptions
	format                string
	json, counters, pKeys bool
}

var (
	fabricFormats = []string{"dot", "html", "json", "net", "slurm", "text"}
	// formatsOfFlags has the flags that mean nothing to some formats.
	formatsOfFlags = []struct {
		flags, formats []string
	}{
		{[]string{"expect", "since", "thresholds", "accept"}, []string{"html"}},
		{[]string{"p-keys"}, []string{"text", "json"}},
	}
)

func newIBDiscover() *cobra.Command {
	var o discoverOptions
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "Find the nodes and cables, or draw and convert a file of them",
		Long: `Find the nodes and cables, with or without a subnet manager. If some cannot be read, it prints the
rest, names those, and exits with 1. With --from, it reads a file, and needs no fabric.

  text   a summary
  json   all that was found, for programs and for check --expect and --since
  net    the format of ibnetdiscover, which ibsim loads
  dot    for Graphviz
  html   one page that needs no network, with the findings of check, whose flags it takes
  slurm  a topology.conf for Slurm's topology/tree`,
		Example: `  weft ib discover
  weft ib discover --format json --counters > snapshot.json
  weft ib discover --format html --expect snapshot.json > fabric.html
  weft ib discover --from ibnetdiscover.txt --format slurm > topology.conf`,
		Args: cobra.MatchAll(cobra.NoArgs, o.checkFormat),
		RunE: work(o.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.format, "format", "text", "text, json, net, dot, html or slurm")
	flags.BoolVar(&o.json, "json", false, "the same as --format json")
	flags.BoolVar(&o.counters, "counters", false, "read the counters too, for json")
	flags.BoolVar(&o.pKeys, "p-keys", false, "show each port's partition keys, in text or json")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	o.source.register(cmd)
	o.criteria.register(cmd)
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(fabricFormats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (o *discoverOptions) checkFormat(cmd *cobra.Command, _ []string) error {
	if !slices.Contains(fabricFormats, o.format) {
		return fmt.Errorf("--format: there is no %q; choose from %q", o.format, fabricFormats)
	}
	if o.json {
		o.format = "json"
	}
	for _, only := range formatsOfFlags {
		if i := slices.IndexFunc(only.flags, cmd.Flags().Changed); i >= 0 && !slices.Contains(only.formats, o.format) {
			return fmt.Errorf("--%s is for --format %s", only.flags[i], strings.Join(only.formats, " or "))
		}
	}
	return nil
}

func (o *discoverOptions) run(cmd *cobra.Command) error {
	if err := o.criteria.readFiles(); err != nil {
		return err
	}
	s, err := o.source.structure(cmd, o.readMore)
	if s == nil {
		return err
	}
	return errors.Join(o.write(cmd, s), err, o.missing(cmd, s.Fabric))
}

// readMore leaves what it cannot read among the fabric's problems.
func (o *discoverOptions) readMore(ctx context.Context, c *mad.Client, f *ib.Fabric) error {
	if o.pKeys {
		if err := ib.ReadPKeys(ctx, c, f); err != nil && !errors.Is(err, ib.ErrIncomplete) {
			return err
		}
	}
	if o.counters || o.format == "html" {
		return withCounters(ctx, c, f)
	}
	return nil
}

// missing says what the output lacks. A saved walk that was incomplete is no failure, since the file has been read whole.
func (o *discoverOptions) missing(cmd *cobra.Command, f *ib.Fabric) error {
	if o.source.from == "" {
		var unrouted error
		if o.counters && (f.Local.State == ib.Initializing || f.Local.State == ib.Armed) {
			unrouted = ib.ErrNotRouted
		}
		return errors.Join(unrouted, incomplete(cmd, f.Problems))
	}
	if incomplete(cmd, f.Problems) != nil {
		_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "weft: the saved walk was incomplete")
	}
	ports := slices.Collect(f.Ports())
	switch {
	case o.counters && !slices.ContainsFunc(ports, hasCounters):
		return errors.New("--counters: the file has none")
	case o.pKeys && !slices.ContainsFunc(ports, func(p *ib.Port) bool { return p.PKeys != nil }):
		return errors.New("--p-keys: the file has none")
	}
	return nil
}

func (o *discoverOptions) write(cmd *cobra.Command, s *fattree.Structure) error {
	w := cmd.OutOrStdout()
	switch o.format {
	case "json":
		return topology.WriteJSON(w, s.Fabric)
	case "net":
		return topology.WriteNet(w, s.Fabric)
	case "dot":
		return render.DOT(w, s)
	case "html":
		return render.HTML(w, s, o.criteria.check(s, &o.source).Entries())
	case "slurm":
		warnings, err := slurm.Write(w, s)
		for _, warning := range warnings {
			_, _ = fmt.Fprintln(cmd.ErrOrStderr(), "weft:", warning)
		}
		return err
	}
	if err := render.Summary(w, s); err != nil || !o.pKeys {
		return err
	}
	return survey.WritePKeys(w, s.Fabric)
}
