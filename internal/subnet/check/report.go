package check

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/weft/weft/ib"
)

// A Kind is a class of findings. Scripts depend on these words.
type Kind string

// The kinds.
const (
	NoMaster        Kind = "no_master"
	SeveralMasters  Kind = "several_masters"
	DuplicateGUID   Kind = "duplicate_guid"
	DuplicateLID    Kind = "duplicate_lid"
	MissingNode     Kind = "missing_node"
	MissingCable    Kind = "missing_cable"
	MovedCable      Kind = "moved_cable"
	UnexpectedCable Kind = "unexpected_cable"
	InactiveLink    Kind = "inactive_link"
	DegradedLink    Kind = "degraded_link"
	PortErrors      Kind = "port_errors"
)

// A Finding is one thing that is wrong.
type Finding struct {
	Kind Kind
	Port *ib.Port // of the fabric that was checked, or nil
	Text string   // one line
}

// A Report is the result of [Run].
type Report struct {
	Findings  []Finding
	Unchecked []string // what could not be checked, one line each

	Nodes, Cables  int
	CountedPorts   int // whose counters were checked
	ExpectedCables int
}

// ByPort returns the texts of the findings by their Port. One about a cable is at one of its ends only.
func (r Report) ByPort() map[*ib.Port][]string {
	texts := map[*ib.Port][]string{}
	for _, f := range r.Findings {
		if f.Port != nil {
			texts[f.Port] = append(texts[f.Port], f.Text)
		}
	}
	return texts
}

// WriteText writes a line for each finding and each thing unchecked, and then a summary.
func (r Report) WriteText(w io.Writer) error {
	b := bufio.NewWriter(w) // keeps the first error for Flush
	for _, f := range r.Findings {
		at := ""
		if f.Port != nil { // nodes often share a description
			at = fmt.Sprintf(" (at %v)", f.Port)
		}
		_, _ = fmt.Fprintf(b, "%s: %s%s\n", f.Kind, f.Text, at)
	}
	for _, line := range r.Unchecked {
		_, _ = fmt.Fprintf(b, "not checked: %s\n", line)
	}
	_, _ = fmt.Fprintln(b, r.summary())
	return b.Flush()
}

func (r Report) summary() string {
	text := count(len(r.Findings), "finding")
	if len(r.Findings) == 0 {
		text = "No findings"
	}
	text += fmt.Sprintf(" in %s, %s", count(r.Nodes, "node"), count(r.Cables, "cable"))
	if r.ExpectedCables > 0 {
		text += fmt.Sprintf(" (%d expected)", r.ExpectedCables)
	}
	text += " and the counters of " + count(r.CountedPorts, "port")
	if len(r.Unchecked) > 0 {
		text += "; not everything could be checked"
	}
	return text + "."
}

type jsonReport struct {
	Findings  []jsonFinding `json:"findings"`
	Unchecked []string      `json:"unchecked"`
	Checked   jsonCounts    `json:"checked"`
}

type jsonCounts struct {
	Nodes          int `json:"nodes"`
	Cables         int `json:"cables"`
	CountedPorts   int `json:"counted_ports"`
	ExpectedCables int `json:"expected_cables"`
}

type jsonFinding struct {
	Kind Kind      `json:"kind"`
	At   *jsonPort `json:"at,omitempty"`
	Peer *jsonPort `json:"peer,omitempty"`
	Text string    `json:"text"`
}

type jsonPort struct {
	GUID ib.GUID `json:"guid"` // of the node
	Port int     `json:"port"`
}

// WriteJSON writes one object, whose lists are never null.
func (r Report) WriteJSON(w io.Writer) error {
	out := jsonReport{
		Findings:  make([]jsonFinding, len(r.Findings)),
		Unchecked: append([]string{}, r.Unchecked...),
		Checked:   jsonCounts{r.Nodes, r.Cables, r.CountedPorts, r.ExpectedCables},
	}
	for i, f := range r.Findings {
		out.Findings[i] = jsonFinding{Kind: f.Kind, Text: f.Text}
		if p := f.Port; p != nil {
			out.Findings[i].At = &jsonPort{p.Node.GUID, p.Number}
			if p.Peer != nil {
				out.Findings[i].Peer = &jsonPort{p.Peer.Node.GUID, p.Peer.Number}
			}
		}
	}
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(out)
}
