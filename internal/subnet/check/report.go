package check

import (
	"fmt"
	"io"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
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
	b := render.NewPrinter(w)
	for _, f := range r.Findings {
		at := ""
		if f.Port != nil { // nodes often share a description
			at = fmt.Sprintf(" (at %v)", f.Port)
		}
		b.Printf("%s: %s%s\n", f.Kind, f.Text, at)
	}
	for _, line := range r.Unchecked {
		b.Printf("not checked: %s\n", line)
	}
	b.Print(r.summary(), "\n")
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
	Kind Kind        `json:"kind"`
	At   *render.Ref `json:"at,omitempty"`
	Peer *render.Ref `json:"peer,omitempty"`
	Text string      `json:"text"`
}

// WriteJSON writes one object, whose lists are never null.
func (r Report) WriteJSON(w io.Writer) error {
	out := jsonReport{
		Findings:  make([]jsonFinding, len(r.Findings)),
		Unchecked: append([]string{}, r.Unchecked...),
		Checked:   jsonCounts{r.Nodes, r.Cables, r.CountedPorts, r.ExpectedCables},
	}
	for i, f := range r.Findings {
		out.Findings[i] = jsonFinding{Kind: f.Kind, At: render.RefTo(f.Port), Text: f.Text}
		if f.Port != nil {
			out.Findings[i].Peer = render.RefTo(f.Port.Peer)
		}
	}
	return render.JSON(w, out)
}
