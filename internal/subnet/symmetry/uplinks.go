package symmetry

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// A cabling is how a switch is cabled to the tiers above and below it.
type cabling struct {
	*ib.Node
	kind      switchKind
	up        tally[*ib.Node]
	downlinks int
	neighbors map[*ib.Node]bool // switches only
}

// A switchKind tells a compute leaf from one for storage or management, which may have fewer uplinks by design.
type switchKind struct {
	model  model
	series string // of most of its hosts
}

func (f *fabric) cablingOf(n *ib.Node) *cabling {
	c := &cabling{Node: n, neighbors: map[*ib.Node]bool{}}
	var series tally[string]
	for _, p := range n.Ports {
		if p.Peer == nil || f.IsAggregationNode(p.Peer.Node) {
			continue
		}
		peer := p.Peer.Node
		if peer.Type == ib.Switch {
			c.neighbors[peer] = true
		}
		if f.Tier(peer) > f.Tier(n) {
			c.up.add(peer)
		} else if f.Tier(peer) < f.Tier(n) {
			c.downlinks++
		}
		if name := f.adapters[peer].series; name != "" && f.Tier(n) == 1 {
			series.add(name)
		}
	}
	c.kind = switchKind{f.modelOf(n), series.mode}
	return c
}

func (f *fabric) fewUplinks() (notes []Note) {
	if !f.Layered {
		return nil
	}
	all := map[*ib.Node]*cabling{}
	for _, n := range f.switches {
		all[n] = f.cablingOf(n)
	}
	for _, n := range f.switches {
		if all[n].up.total == 0 || slices.ContainsFunc(n.Ports, unread) { // a switch without uplinks is at the top
			continue
		}
		if fellows := all[n].betterCabled(f.siblings(all[n], all)); fellows != nil {
			notes = append(notes, Note{FewUplinks, n.Port(0), f.describeUplinks(all[n], fellows)})
		}
	}
	return notes
}

// siblings returns the other switches of c's tier that share a neighboring switch with it, in no order.
func (f *fabric) siblings(c *cabling, all map[*ib.Node]*cabling) []*cabling {
	found := map[*cabling]bool{}
	for neighbor := range c.neighbors {
		for n := range all[neighbor].neighbors {
			if n != c.Node && f.Tier(n) == f.Tier(c.Node) {
				found[all[n]] = true
			}
		}
	}
	return slices.Collect(maps.Keys(found))
}

// betterCabled returns the siblings against which c lacks uplinks, or nil. They are those of its kind. A switch that is
// the only one of its kind is held to all its siblings, but only if it has nearly as many uplinks.
func (c *cabling) betterCabled(siblings []*cabling) []*cabling {
	fellows := slices.DeleteFunc(slices.Clone(siblings), func(s *cabling) bool { return s.kind != c.kind })
	unique := len(fellows) == 0
	if unique {
		fellows = siblings
	}
	expected := usual(fellows, uplinks)
	lacking := expected - c.up.total
	nearly := expected > 2 && lacking <= max(1, expected/8)
	if lacking <= 0 || !nearly && (unique || c.smallerByDesign(fellows)) {
		return nil
	}
	return fellows
}

// smallerByDesign recognizes a switch with half the uplinks or fewer, which has no more downlinks for each than its fellows.
func (c *cabling) smallerByDesign(fellows []*cabling) bool {
	up, down := usual(fellows, uplinks), usual(fellows, func(s *cabling) int { return s.downlinks })
	return 2*c.up.total <= up && c.downlinks*up <= down*c.up.total
}

func uplinks(c *cabling) int { return c.up.total }

// usual returns the greatest count that more than half of the switches reach.
func usual(switches []*cabling, count func(*cabling) int) int {
	if len(switches) == 0 {
		return 0
	}
	counts := make([]int, len(switches))
	for i, s := range switches {
		counts[i] = count(s)
	}
	slices.Sort(counts)
	return counts[(len(counts)-1)/2]
}

func (f *fabric) describeUplinks(c *cabling, fellows []*cabling) string {
	expected, noun := usual(fellows, uplinks), "uplinks"
	if c.up.total == 1 {
		noun = "uplink"
	}
	text := fmt.Sprintf("%s has %d %s where like switches have %d", f.labels[c.Node], c.up.total, noun, expected)
	var gaps []string
	explained := 0
	for parent, cables := range c.usualParents(fellows) {
		if has := c.up.counts[parent]; has < cables {
			gaps, explained = append(gaps, fmt.Sprintf("%d of %d to %s", has, cables, f.labels[parent])), explained+cables-has
		}
	}
	if explained != expected-c.up.total {
		return text
	}
	slices.SortFunc(gaps, naming.Compare)
	return text + ": " + strings.Join(gaps, ", ")
}

// usualParents returns how many cables to each parent are usual among the fellows that share a parent with c.
func (c *cabling) usualParents(fellows []*cabling) map[*ib.Node]int {
	fellows = slices.DeleteFunc(slices.Clone(fellows), func(s *cabling) bool { return !c.sharesParent(s) })
	cables := map[*ib.Node]int{}
	for _, fellow := range fellows {
		for parent := range fellow.up.counts {
			if _, done := cables[parent]; !done {
				cables[parent] = usual(fellows, func(s *cabling) int { return s.up.counts[parent] })
			}
		}
	}
	return cables
}

func (c *cabling) sharesParent(other *cabling) bool {
	for parent := range c.up.counts {
		if other.up.counts[parent] > 0 {
			return true
		}
	}
	return false
}
