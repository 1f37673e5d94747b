package render

import (
	"iter"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
)

// tiers has the nodes of each tier. Tier 0 is all that are not switches.
type tiers struct {
	*fattree.Structure
	nodes [][]*ib.Node // each by name
}

func tiersOf(s *fattree.Structure) tiers {
	t := tiers{s, make([][]*ib.Node, 1)}
	for _, n := range slices.SortedFunc(slices.Values(s.Nodes), byName) {
		for len(t.nodes) <= s.Tier(n) {
			t.nodes = append(t.nodes, nil)
		}
		t.nodes[s.Tier(n)] = append(t.nodes[s.Tier(n)], n)
	}
	return t
}

// switchesNextTo yields the switch at the end of each of n's cables that leads to one.
func switchesNextTo(n *ib.Node) iter.Seq[*ib.Node] {
	return func(yield func(*ib.Node) bool) {
		for _, p := range n.Ports {
			if p.Peer != nil && p.Peer.Node.Type == ib.Switch && !yield(p.Peer.Node) {
				return
			}
		}
	}
}

// switches returns them from the lowest tier up.
func (t tiers) switches() []*ib.Node { return slices.Concat(t.nodes[1:]...) }

// downward returns the ends of a cable with that in the higher tier first.
func (t tiers) downward(a, b *ib.Port) (upper, lower *ib.Port) {
	if t.Tier(a.Node) < t.Tier(b.Node) || t.Tier(a.Node) == t.Tier(b.Node) && byName(a.Node, b.Node) > 0 {
		return b, a
	}
	return a, b
}
