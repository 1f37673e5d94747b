package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/check"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/subnet/topology"
)

var fabricFormats = map[string]func(io.Writer, *fattree.Structure) error{
	"text": render.Summary,
	"dot":  render.DOT,
	"json": func(w io.Writer, s *fattree.Structure) error { return topology.WriteJSON(w, s.Fabric) },
	"net":  func(w io.Writer, s *fattree.Structure) error { return topology.WriteNet(w, s.Fabric) },
	"html": func(w io.Writer, s *fattree.Structure) error {
		return render.HTML(w, s, mapEntries(check.Run(s.Fabric, check.Options{})))
	},
}

// mapEntries returns every line of a report, for the map.
func mapEntries(r check.Report) (entries []render.Entry) {
	for _, f := range r.Findings {
		entries = append(entries, render.Entry{Class: render.Finding, Kind: string(f.Kind), Port: f.Port, Text: f.Text})
	}
	for _, text := range r.Unchecked {
		entries = append(entries, render.Entry{Class: render.NotChecked, Text: text})
	}
	return entries
}

func newIBDiscover() *cobra.Command {
	var o fabricOptions
	var format string
	var counters, asJSON bool
	formats := slices.Sorted(maps.Keys(fabricFormats))
	cmd := &cobra.Command{
		Use:   "discover",
		Short: "Find the nodes and cables",
		Long: `Find the nodes and cables, with or without a subnet manager. If some cannot be read, it prints the
rest, names those, and exits with 1.

  text   a summary
  json   all that was found, for programs and for check --expect and --since
  net    the format of ibnetdiscover, which ibsim loads
  dot    for Graphviz
  html   one page that needs no network, with the findings of check`,
		Example: `  weft ib discover
  weft ib discover --format json --counters > snapshot.json
  weft ib discover --format html > fabric.html`,
		Args: cobra.MatchAll(cobra.NoArgs, func(*cobra.Command, []string) error {
			if fabricFormats[format] == nil {
				return fmt.Errorf("--format: there is no %q; choose from %q", format, formats)
			}
			return nil
		}),
		RunE: work(func(cmd *cobra.Command) error {
			if asJSON {
				format = "json"
			}
			var more visitor
			if counters || format == "html" {
				more = withCounters
			}
			f, err := o.once(cmd, more)
			if f == nil {
				return err
			}
			if counters && (f.Local.State == ib.Initializing || f.Local.State == ib.Armed) {
				err = errors.Join(err, ib.ErrNotRouted)
			}
			return errors.Join(fabricFormats[format](cmd.OutOrStdout(), fattree.StructureOf(f)), err, incomplete(cmd, f.Problems))
		}),
	}
	cmd.Flags().StringVar(&format, "format", "text", "text, json, net, dot or html")
	cmd.Flags().BoolVar(&asJSON, "json", false, "the same as --format json")
	cmd.MarkFlagsMutuallyExclusive("format", "json")
	cmd.Flags().BoolVar(&counters, "counters", false, "read the counters too, for json")
	o.register(cmd)
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}
