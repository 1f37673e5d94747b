package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/weft/weft/internal/perf"
)

// A checkReport is the report of a run that checks. It has all that a bug report needs.
type checkReport struct {
	perf.Report
	RDMAPorts []portReport `json:"rdma_ports,omitempty"` // of this end
}

// newCheckReport adds the RDMA ports if the run used RDMA, or asked for it and could not connect.
func newCheckReport(r perf.Report, askedFor string) checkReport {
	if r.Transport == "rdma" || askedFor == "rdma" {
		return checkReport{r, reportPorts()}
	}
	return checkReport{Report: r}
}

func (r checkReport) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	printHost(table, "This end", r.Client)
	printHost(table, "The other end", r.Server)
	if len(r.RDMAPorts) > 0 {
		_, _ = fmt.Fprintln(table, "RDMA ports of this end")
	}
	for _, p := range r.RDMAPorts {
		p.print(table)
	}
	_ = table.Flush() // a strings.Builder never fails
	return text.String() + "\n" + r.Report.String()
}

func printHost(w io.Writer, title string, h *perf.HostInfo) {
	if h == nil {
		_, _ = fmt.Fprintf(w, "%s\n  unknown: it did not answer, or is an older weft\n", title)
		return
	}
	_, _ = fmt.Fprintf(w, "%s\n  weft\t%s\n  platform\t%s, kernel %s\n  locked memory\t%s\n", title, h.Version, h.Platform, h.Kernel, h.LockedMemory)
	if h.Route != "" {
		_, _ = fmt.Fprintf(w, "  route\t%s\n", h.Route)
	}
}
