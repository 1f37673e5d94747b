package check

import (
	"fmt"
	"io"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// A Kind is a class of findings or notes. Scripts depend on these words.
type Kind string

// The kinds of findings.
const (
	NoMaster        Kind = "no_master"
	SeveralMasters  Kind = "several_masters"
	DuplicateGUID   Kind = "duplicate_guid"
	DuplicateLID    Kind = "duplicate_lid"
	MissingNode     Kind = "missing_node"
	ReplacedNode    Kind = "replaced_node"
	MissingCable    Kind = "missing_cable"
	MovedCable      Kind = "moved_cable"
	UnexpectedCable Kind = "unexpected_cable"
	InactiveLink    Kind = "inactive_link"
	DegradedLink    Kind = "degraded_link"
	SlowerLink      Kind = "slower_link"
	PortErrors      Kind = "port_errors"
)

var findingKinds = []Kind{
	NoMaster, SeveralMasters, DuplicateGUID, DuplicateLID, MissingNode, ReplacedNode, MissingCable, MovedCable, UnexpectedCable,
	InactiveLink, DegradedLink, SlowerLink, PortErrors,
}

// The kinds of notes, besides those of package symmetry.
const (
	FileLimits         Kind = "file_limits"
	IncompleteBaseline Kind = "incomplete_baseline"
	UnnamedNode        Kind = "unnamed_node"
	FasterLink         Kind = "faster_link"
	UnusedException    Kind = "unused_exception"
)

// A Finding is one thing that is wrong, or that a note points out.
type Finding struct {
	Kind Kind
	Port *ib.Port // of the fabric that was checked, or nil
	Text string   // one line
}

// A Report is the result of [Run].
type Report struct {
	Findings  []Finding
	Accepted  []Finding // findings that an exception covers
	Notes     []Finding // worth knowing, and no fault
	Unchecked []string  // what could not be checked, one line each

	Nodes, Cables  int
	CountedPorts   int // whose counters were checked
	ExpectedCables int
}

// Entries returns every line of the report, for the map.
func (r Report) Entries() (entries []render.Entry) {
	add := func(class render.Class, findings []Finding) {
		for _, f := range findings {
			entries = append(entries, render.Entry{Class: class, Kind: string(f.Kind), Port: f.Port, Text: f.Text})
		}
	}
	add(render.Finding, r.Findings)
	add(render.Accepted, r.Accepted)
	add(render.Note, r.Notes)
	for _, text := range r.Unchecked {
		entries = append(entries, render.Entry{Class: render.NotChecked, Text: text})
	}
	return entries
}

// WriteText writes a line for each finding, accepted finding, note and thing unchecked, and then a summary.
func (r Report) WriteText(w io.Writer) error {
	b := render.NewPrinter(w)
	for _, f := range r.Findings {
		b.Printf("%s: %s\n", f.Kind, f.located())
	}
	for _, f := range r.Accepted {
		b.Printf("accepted: %s: %s\n", f.Kind, f.located())
	}
	for _, f := range r.Notes {
		b.Printf("note: %s: %s\n", f.Kind, f.located())
	}
	for _, line := range r.Unchecked {
		b.Printf("not checked: %s\n", line)
	}
	b.Print(r.summary(), "\n")
	return b.Flush()
}

// located adds the port's GUID to the text, since nodes often share a description.
func (f Finding) located() string {
	if f.Port == nil || !naming.HasGUID(f.Port.Node) {
		return f.Text
	}
	return fmt.Sprintf("%s (at %v)", f.Text, f.Port)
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
	if len(r.Accepted) > 0 {
		text += fmt.Sprintf("; %d accepted", len(r.Accepted))
	}
	if len(r.Unchecked) > 0 {
		text += "; not everything could be checked"
	}
	return text + "."
}

type jsonReport struct {
	Findings  []jsonFinding `json:"findings"`
	Accepted  []jsonFinding `json:"accepted"`
	Notes     []jsonFinding `json:"notes"`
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
	Kind Kind        `json:"kind"`
	At   *render.Ref `json:"at,omitempty"`
	Peer *render.Ref `json:"peer,omitempty"`
	Text string      `json:"text"`
}

// WriteJSON writes one object, whose lists are never null.
func (r Report) WriteJSON(w io.Writer) error {
	return render.JSON(w, jsonReport{
		Findings:  findingsToJSON(r.Findings),
		Accepted:  findingsToJSON(r.Accepted),
		Notes:     findingsToJSON(r.Notes),
		Unchecked: append([]string{}, r.Unchecked...),
		Checked:   jsonCounts{r.Nodes, r.Cables, r.CountedPorts, r.ExpectedCables},
	})
}

func findingsToJSON(findings []Finding) []jsonFinding {
	out := make([]jsonFinding, len(findings))
	for i, f := range findings {
		out[i] = jsonFinding{Kind: f.Kind, At: render.RefTo(f.Port), Text: f.Text}
		if f.Port != nil {
			out[i].Peer = render.RefTo(f.Port.Peer)
		}
	}
	return out
}
