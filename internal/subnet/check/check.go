// Package check finds what is wrong with a fabric that has been discovered. It sends nothing.
package check

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// Options say what a fabric is measured against. Each may be nil.
type Options struct {
	Thresholds Thresholds
	Since      *ib.Fabric // only what the counters have gained since this snapshot counts
	Expect     *ib.Fabric // has the cables that there should be
}

// Run checks f. The same fabric gives the same report, in the same order.
func Run(f *ib.Fabric, o Options) Report {
	c := checker{fabric: f, Options: o}
	c.Nodes = len(f.Nodes)
	for range f.Links() {
		c.Cables++
	}
	if render.Unseen(f) {
		c.problems()
		return c.Report
	}
	c.managers()
	c.duplicateGUIDs()
	c.duplicateLIDs()
	c.problems()
	if o.Expect != nil {
		c.cabling()
	}
	c.states()
	c.rates()
	c.counters()
	return c.Report
}

type checker struct {
	Options
	Report
	fabric *ib.Fabric
	// unmanaged says that no manager has brought up any port, which one finding says for all of them.
	unmanaged bool
}

func (c *checker) find(kind Kind, p *ib.Port, format string, args ...any) {
	c.Findings = append(c.Findings, Finding{kind, p, fmt.Sprintf(format, args...)})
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

// A portID is the same for a port in any snapshot.
type portID struct {
	node   ib.GUID
	number int
}

func idOf(p *ib.Port) portID { return portID{p.Node.GUID, p.Number} }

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
