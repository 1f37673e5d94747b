// Package symmetry finds irregular cabling without a baseline, by comparing each switch, host and cable with others of its
// kind. It needs only what a file of ibnetdiscover has. Where a difference may well be by design, it says nothing.
package symmetry

import (
	"regexp"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// The kinds of note.
const (
	FewUplinks = "few_uplinks" // at port 0 of the switch
	BrokenRail = "broken_rail" // at the host's first port that is misplaced, or else at its first port
	SlowLink   = "slow_link"   // at an end of the cable
)

// A Note is an irregularity.
type Note struct {
	Kind string
	Port *ib.Port
	Text string // one line, fit for a terminal
}

// Notes returns the notes on a fabric, by kind and then in the order of their texts.
func Notes(s *fattree.Structure) []Note {
	f := newFabric(s)
	var all []Note
	for _, notes := range [][]Note{f.fewUplinks(), f.brokenRails(), f.slowLinks()} {
		slices.SortStableFunc(notes, func(a, b Note) int { return naming.Compare(a.Text, b.Text) })
		all = append(all, notes...)
	}
	return all
}

type fabric struct {
	*fattree.Structure
	switches []*ib.Node
	machines []naming.Machine
	adapters map[*ib.Node]adapterKind // of hosts
	labels   map[*ib.Node]string      // of switches
}

// An adapterKind is what like adapters of like hosts have in common.
type adapterKind struct {
	series string // "" if the host's name is unknown
	name   string
	device uint16
}

func newFabric(s *fattree.Structure) *fabric {
	f := &fabric{Structure: s, adapters: map[*ib.Node]adapterKind{}}
	var adapters []*ib.Node
	for _, n := range s.Nodes {
		if n.Type == ib.Switch {
			f.switches = append(f.switches, n)
		} else if s.IsHost(n) {
			adapters, f.adapters[n] = append(adapters, n), adapterKind{device: n.DeviceID}
		}
	}
	f.machines, _ = naming.Machines(adapters)
	for _, m := range f.machines {
		for _, a := range m.Adapters {
			f.adapters[a.Node] = adapterKind{seriesOf(m.Name), a.Adapter, a.DeviceID}
		}
	}
	f.labels = render.UniqueNames(f.switches)
	return f
}

var number = regexp.MustCompile(`\d+`)

// seriesOf returns a host's name with # for each number. Sites number the hosts of one kind, as in gpu001 and gpu002.
func seriesOf(host string) string { return number.ReplaceAllString(host, "#") }

// outnumbers reports whether so many alike make an exception of a few that differ: two against one, five against two, and
// about three to one from there on.
func outnumbers(many, few int) bool { return many+1 >= 3*few }

// unread reports whether p has a link whose other end has not answered.
func unread(p *ib.Port) bool { return p.Number > 0 && p.Peer == nil && p.State > ib.Down }

// A tally counts values.
type tally[T comparable] struct {
	counts map[T]int
	total  int
	mode   T // the most frequent value, and of several the first to get there
}

func (t *tally[T]) add(v T) {
	if t.counts == nil {
		t.counts = map[T]int{}
	}
	t.counts[v]++
	t.total++
	if t.counts[v] > t.counts[t.mode] {
		t.mode = v
	}
}
