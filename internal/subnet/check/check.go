// Package check finds what is wrong with a fabric that has been discovered. It sends nothing.
package check

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/render"
	"github.com/weft/weft/internal/subnet/symmetry"
)

// Options say what a fabric is measured against. Each may be left out.
type Options struct {
	Thresholds Thresholds
	Since      *ib.Fabric // only what the counters have gained since this snapshot counts
	Expect     *ib.Fabric // has the cables that there should be, and their widths and speeds
	Accept     *Exceptions
	// Aliases has the descriptions that a node name map has replaced. A plan or an exception may use either name.
	Aliases map[*ib.Node]string
	// FromFile says that the fabric was read from a file, which need not hold all that discovery finds.
	FromFile bool
	// Structure is that of the fabric. With it, and without Expect, there are notes on irregular cabling.
	Structure *fattree.Structure
}

// Run checks f. The same fabric gives the same report, in the same order.
func Run(f *ib.Fabric, o Options) Report {
	c := checker{fabric: f, Options: o, asExpected: map[*ib.Port]*ib.Port{}, usedExceptions: map[int]bool{}}
	c.Nodes = len(f.Nodes)
	for range f.Links() {
		c.Cables++
	}
	if render.Unseen(f) {
		c.problems()
		return c.Report
	}
	c.cablesOnly = o.FromFile && !render.HasStates(f)
	c.fileLimits()
	c.managers()
	c.duplicateGUIDs()
	c.duplicateLIDs()
	c.problems()
	if o.Expect != nil {
		c.cabling()
	}
	c.irregularities()
	c.states()
	c.rates()
	c.counters()
	c.unusedExceptions()
	return c.Report
}

type checker struct {
	Options
	Report
	fabric *ib.Fabric
	// cablesOnly says that the fabric is from a file without states, managers and supported rates, such as ibnetdiscover's.
	cablesOnly bool
	// unmanaged says that no manager has brought up any port, which one finding says for all of them.
	unmanaged bool
	// asExpected has the first end of each cable that is in its place or has moved, and that end in the expected fabric.
	asExpected     map[*ib.Port]*ib.Port
	usedExceptions map[int]bool
	// hostsAsWholes says that the plan gives several of a host's adapters as one node, and so not which goes where.
	hostsAsWholes bool
}

// find reports a finding about p, which may be nil, and its cable.
func (c *checker) find(kind Kind, p *ib.Port, format string, args ...any) {
	c.report(Finding{kind, p, fmt.Sprintf(format, args...)}, aboutCable(p))
}

func (c *checker) report(f Finding, about subject) {
	if c.accepts(f.Kind, about) {
		c.Accepted = append(c.Accepted, f)
	} else {
		c.Findings = append(c.Findings, f)
	}
}

func (c *checker) note(kind Kind, format string, args ...any) {
	c.Notes = append(c.Notes, Finding{Kind: kind, Text: fmt.Sprintf(format, args...)})
}

// irregularities notes what Expect, if there is one, cannot show.
func (c *checker) irregularities() {
	if c.Structure == nil || c.Expect != nil && !c.hostsAsWholes {
		return
	}
	for _, n := range symmetry.Notes(c.Structure) {
		if c.Expect == nil || n.Kind == symmetry.BrokenRail {
			c.Notes = append(c.Notes, Finding{Kind(n.Kind), n.Port, n.Text})
		}
	}
}

// fileLimits says in one note what the file of the fabric cannot show.
func (c *checker) fileLimits() {
	switch {
	case c.cablesOnly:
		rates := "the widths and speeds that ports support"
		if !anyPortOf(c.fabric, func(p *ib.Port) bool { return p.Width != 0 || p.Speed != 0 }) {
			rates = "widths, speeds"
		}
		c.note(FileLimits, "the file cannot show port states, subnet managers, %s, or error counters", rates)
	case c.FromFile && !hasCounters(c.fabric):
		c.note(FileLimits, "the file cannot show error counters, since it was saved without them")
	}
}

func anyPortOf(f *ib.Fabric, is func(*ib.Port) bool) bool {
	for p := range f.Ports() {
		if is(p) {
			return true
		}
	}
	return false
}

// maxAlike bounds the lines of Unchecked that have one cause, since such a cause often holds for every port.
const maxAlike = 20

// unchecked adds lines that have one cause. what names those beyond maxAlike.
func (c *checker) unchecked(lines []string, what string) {
	if len(lines) > maxAlike+1 {
		lines = append(lines[:maxAlike], fmt.Sprintf("%d more %s", len(lines)-maxAlike, what))
	}
	c.Unchecked = append(c.Unchecked, lines...)
}

func (c *checker) problems() {
	var lines []string
	for _, p := range c.fabric.Problems {
		if !errors.Is(p.Err, ib.ErrDuplicateGUID) {
			lines = append(lines, problemText(p))
		}
	}
	c.unchecked(lines, "things could not be read")
}

func problemText(p ib.Problem) string {
	text := render.Text(fmt.Sprint(p.Err))
	if p.Port == nil {
		return text
	}
	return ends(p.Port) + ": " + text
}

// cabled reports whether p has a cable, even if what is at its other end is unknown.
func cabled(p *ib.Port) bool { return p.Peer != nil || p.Number != 0 && p.Physical == ib.LinkUp }

// ends names p, and then its peer if it has one.
func ends(p *ib.Port) string {
	if p.Peer == nil {
		return render.PortName(p)
	}
	return render.PortName(p) + " to " + render.PortName(p.Peer)
}

// list joins the first few of names, so that a line stays a line.
func list(names []string) string {
	const most = 4
	if len(names) > most+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// An index finds the nodes of one snapshot by those of another.
type index map[ib.GUID]*ib.Node

func indexOf(f *ib.Fabric) index {
	x := make(index, len(f.Nodes))
	for _, n := range f.Nodes {
		x[n.GUID] = n
	}
	return x
}

// port returns the counterpart of p, or nil.
func (x index) port(p *ib.Port) *ib.Port {
	if n := x[p.Node.GUID]; n != nil {
		return n.Port(p.Number)
	}
	return nil
}
