package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"text/tabwriter"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
)

// What keeps a summary to a screen or two.
const (
	maxCables   = 64 // with more, none is listed
	maxSwitches = 32 // shared among the tiers
	maxTiers    = 8
	maxManagers = 8
	maxProblems = 16
)

// Summary writes an overview of a fabric. It is short for one of any size, and has every cable of a small one.
func Summary(w io.Writer, structure *fattree.Structure) error {
	f, t, out := structure.Fabric, tiersOf(structure), NewPrinter(w)
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	table := NewPrinter(columns)
	table.Print(census(structure), "\n")
	if s := origin(f); s != "" {
		table.Print(s, "\n")
	}
	writeRates(table, f)
	writeManagers(table, f)
	writeSwitches(table, t)
	writeCables(table, f, t)
	section(table, "Problems", f.Problems, maxProblems, func(p ib.Problem) string {
		if p.Port == nil {
			return problemText(p)
		}
		return PortName(p.Port) + ": " + problemText(p)
	})
	return cmp.Or(table.Flush(), columns.Flush(), out.Flush())
}

// section writes a title and up to limit rows, or nothing if there are none.
func section[T any](w Printer, title string, items []T, limit int, row func(T) string) {
	if len(items) == 0 {
		return
	}
	w.Printf("\n%s\n", title)
	for _, item := range items[:min(limit, len(items))] {
		w.Printf("  %s\n", row(item))
	}
	if len(items) > limit {
		w.Printf("  ... and %d more\n", len(items)-limit)
	}
}

func writeRates(w Printer, f *ib.Fabric) {
	links, gbps := map[string]int{}, map[string]float64{}
	for p := range f.Links() {
		rate := RateOf(p)
		links[rate.String()]++
		gbps[rate.String()] = rate.Gbps()
	}
	names := slices.SortedFunc(maps.Keys(links), func(a, b string) int {
		return cmp.Or(cmp.Compare(gbps[b], gbps[a]), cmp.Compare(a, b))
	})
	section(w, "Links", names, len(names), func(name string) string {
		if gbps[name] == 0 {
			return fmt.Sprintf("%d\t%s", links[name], name)
		}
		return fmt.Sprintf("%d\t%s (%g Gb/s)", links[name], name, gbps[name])
	})
}

// Unseen reports whether so much of f is missing that nothing follows from what it lacks.
func Unseen(f *ib.Fabric) bool {
	return slices.ContainsFunc(f.Problems, func(p ib.Problem) bool {
		return errors.Is(p.Err, ib.ErrNoLink) || errors.Is(p.Err, ib.ErrCutShort)
	})
}

// HasStates reports whether f says more than a file of ibnetdiscover, which has no states, managers or supported rates.
func HasStates(f *ib.Fabric) bool {
	for p := range f.Ports() {
		if p.State != 0 {
			return true
		}
	}
	return false
}

func writeManagers(w Printer, f *ib.Fabric) {
	if len(f.Managers) == 0 && !Unseen(f) && HasStates(f) {
		w.Print("\nNo subnet manager answered.\n")
	}
	section(w, "Subnet managers", f.Managers, maxManagers, func(m ib.Manager) string {
		return fmt.Sprintf("%s\t%s\t%s\tpriority %d", PortName(m.Port), lidText(m.Port), managerRole(m), m.Priority)
	})
}

func writeSwitches(w Printer, t tiers) {
	all, top := len(t.switches()), min(len(t.nodes)-1, maxTiers)
	if above := len(slices.Concat(t.nodes[top+1:]...)); above > 0 {
		w.Printf("\nTiers above %d: %s\n", top, count(above, "switch", "switches"))
	}
	for tier := top; tier > 0; tier-- {
		limit := all
		if all > maxSwitches {
			limit = maxSwitches / top
		}
		title := fmt.Sprintf("Tier %d: %s", tier, count(len(t.nodes[tier]), "switch", "switches"))
		section(w, title, t.nodes[tier], limit, func(n *ib.Node) string {
			used := 0
			for _, p := range n.Ports {
				if p.Peer != nil {
					used++
				}
			}
			return fmt.Sprintf("%s\t%v\t%s\t%d of %d ports in use", nodeName(n), guidText(n), lidText(n.Port(0)), used, n.NumPorts)
		})
	}
}

func writeCables(w Printer, f *ib.Fabric, t tiers) {
	var uppers []*ib.Port
	for a, b := range f.Links() {
		if len(uppers) == maxCables {
			return
		}
		upper, _ := t.downward(a, b)
		uppers = append(uppers, upper)
	}
	slices.SortFunc(uppers, func(a, b *ib.Port) int {
		return cmp.Or(cmp.Compare(t.Tier(b.Node), t.Tier(a.Node)), byName(a.Node, b.Node), cmp.Compare(a.Number, b.Number))
	})
	section(w, "Cables", uppers, maxCables, func(p *ib.Port) string {
		row := fmt.Sprintf("%s\t%s\t%s\t%s", PortName(p), PortName(p.Peer), lidText(p.Peer), RateOf(p).String())
		for _, state := range []ib.PortState{p.State, p.Peer.State} {
			if state != 0 && state != ib.Active {
				return row + ", " + state.String()
			}
		}
		return row
	})
}

func guidText(n *ib.Node) string {
	if !naming.HasGUID(n) {
		return "no GUID"
	}
	return n.GUID.String()
}

func lidText(p *ib.Port) string {
	if p == nil || p.LID == 0 {
		return "no LID"
	}
	return "LID " + strconv.Itoa(int(p.LID))
}
