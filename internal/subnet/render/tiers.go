package render

import (
	"iter"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
)

// tiers has the nodes by their distance from the hosts. Tier 0 is all that are not switches.
type tiers struct {
	of    map[*ib.Node]int
	nodes [][]*ib.Node // each by name
}

func tiersOf(f *ib.Fabric) tiers {
	t := tiers{of: make(map[*ib.Node]int, len(f.Nodes)), nodes: make([][]*ib.Node, 1)}
	queue := leaves(f)
	for _, n := range queue {
		t.of[n] = 1
	}
	for i := 0; i < len(queue); i++ {
		for next := range switchesNextTo(queue[i]) {
			if t.of[next] == 0 {
				t.of[next] = t.of[queue[i]] + 1
				queue = append(queue, next)
			}
		}
	}
	for _, n := range slices.SortedFunc(slices.Values(f.Nodes), byName) {
		if n.Type == ib.Switch && t.of[n] == 0 { // no host leads to it
			t.of[n] = 1
		}
		for len(t.nodes) <= t.of[n] {
			t.nodes = append(t.nodes, nil)
		}
		t.nodes[t.of[n]] = append(t.nodes[t.of[n]], n)
	}
	return t
}

func leaves(f *ib.Fabric) (found []*ib.Node) {
	hosts := map[*ib.Node]int{}
	for p := range f.Ports() {
		if p.Node.Type == ib.Switch && p.Peer != nil && p.Peer.Node.Type != ib.Switch {
			hosts[p.Node]++
		}
	}
	for _, n := range f.Nodes {
		if fattree.IsLeaf(hosts[n], switchesNextTo(n), func(s *ib.Node) int { return hosts[s] }) {
			found = append(found, n)
		}
	}
	return found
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

// flat reports whether most cables between switches stay within a tier, as in a ring or a torus.
func (t tiers) flat() bool {
	balance := 0
	for _, n := range t.switches() {
		for next := range switchesNextTo(n) {
			if t.of[next] == t.of[n] {
				balance++
			} else {
				balance--
			}
		}
	}
	return balance > 0
}

// downward returns the ends of a cable with that in the higher tier first.
func (t tiers) downward(a, b *ib.Port) (upper, lower *ib.Port) {
	if t.of[a.Node] < t.of[b.Node] || t.of[a.Node] == t.of[b.Node] && byName(a.Node, b.Node) > 0 {
		return b, a
	}
	return a, b
}
