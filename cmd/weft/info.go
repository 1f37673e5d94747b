package main

import (
	"encoding/json"
	"fmt"
	"io"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

func newInfo() *cobra.Command {
	var asJSON bool
	var options rdmaOptions
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show which transports and RDMA ports work here, and the limits that matter",
		Example: `  weft info
  weft info --json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: work(func(cmd *cobra.Command) error {
			driver, err := options.driver()
			if err != nil {
				return err
			}
			d, err := weft.Open(&weft.Config{RDMA: driver})
			if err != nil {
				return err
			}
			report := newInfoReport(d.Info())
			if err := d.Close(); err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), report)
			}
			return report.print(cmd.OutOrStdout())
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	options.register(cmd)
	return cmd
}

type infoReport struct {
	Version    string            `json:"version"`
	Protocol   int               `json:"protocol"`
	Platform   string            `json:"platform"`
	Transports []transportReport `json:"transports"`
	RDMAPorts  []portReport      `json:"rdma_ports"`
	Limits     limitReports      `json:"limits"`
}

type transportReport struct {
	Name  string `json:"name"`
	Works bool   `json:"works"`
	Error string `json:"error,omitempty"`
	Route string `json:"route,omitempty"`
}

type limitReport struct {
	Name    string
	Value   uint64 // 0 if it is unknown
	Bytes   bool
	Meaning string
}

type limitReports []limitReport

// MarshalJSON makes an object of them, with the unit in the name.
func (all limitReports) MarshalJSON() ([]byte, error) {
	values := map[string]uint64{}
	for _, l := range all {
		if l.Bytes {
			l.Name += "_bytes"
		}
		values[l.Name] = l.Value
	}
	return json.Marshal(values)
}

func newInfoReport(info weft.DomainInfo) infoReport {
	l := info.Limits
	r := infoReport{
		Version: perf.Version(), Protocol: info.Protocol, Platform: runtime.GOOS + "/" + runtime.GOARCH, RDMAPorts: reportPorts(),
		Limits: limitReports{
			{"descriptors", l.Descriptors, false, "one for each peer (ulimit -n)"},
			{"mappings", l.Mappings, false, "one for each peer (sysctl vm.max_map_count)"},
			{"eager_size", weft.EagerSize, true, "a longer message waits for its receive"},
			{"peer_budget", uint64(l.PeerBudget), true, "unreceived messages of one peer, by default"},
			{"budget", uint64(l.Budget), true, "unreceived messages of one endpoint, by default"},
			{"pending", uint64(l.MaxPending), false, "unfinished sends to one peer, and operations on its memory, by default"},
			{"cq_depth", uint64(l.CQDepth), false, "entries in a completion queue"},
			{"shm_name", uint64(l.ShmName), true, "the name in shm://name"},
			{"shm_path", uint64(l.ShmPath), true, "the path in shm:///dir/x.sock"},
		},
	}
	for _, t := range info.Transports {
		entry := transportReport{Name: t.Name, Works: t.Err == nil, Route: t.Route}
		if t.Err != nil {
			entry.Error = t.Err.Error()
		}
		r.Transports = append(r.Transports, entry)
	}
	return r
}

func (r infoReport) print(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "weft %s, protocol %d, %s\n\nTransports\n", r.Version, r.Protocol, r.Platform)
	for _, t := range r.Transports {
		state := "works"
		if !t.Works {
			state = "no: " + t.Error
		}
		fmt.Fprintf(&text, "  %s\t%s\n", t.Name, state)
		if t.Route != "" {
			fmt.Fprintf(&text, "  \tfirst choice: %s\n", t.Route)
		}
	}
	if len(r.RDMAPorts) > 0 {
		text.WriteString("\nRDMA ports\n")
	}
	for _, p := range r.RDMAPorts {
		p.print(&text)
	}
	text.WriteString("\nLimits\n")
	for _, l := range r.Limits {
		fmt.Fprintf(&text, "  %s\t%s\t%s\n", strings.ReplaceAll(l.Name, "_", " "), l.value(), l.Meaning)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, text.String()); err != nil {
		return err
	}
	return table.Flush()
}

func (l limitReport) value() string {
	switch {
	case l.Value == 0:
		return "unknown"
	case l.Bytes:
		return perf.Size(l.Value).String()
	}
	return fmt.Sprint(l.Value)
}
