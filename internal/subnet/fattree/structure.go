package fattree

import (
	"slices"

	"github.com/weft/weft/ib"
)

// A Structure is a fabric with its tiers and its hosts told apart.
type Structure struct {
	*ib.Fabric
	// Layered says that the switches form tiers, as in a fat-tree and unlike in a ring or a torus.
	Layered bool

	tier        map[*ib.Node]int
	aggregation map[*ib.Node]bool
}

// StructureOf finds the tiers of f. The roots, if any are given, are the switches of the top tier.
func StructureOf(f *ib.Fabric, roots ...*ib.Node) *Structure {
	s := &Structure{Fabric: f, tier: map[*ib.Node]int{}, aggregation: AggregationNodes(f)}
	switches := slices.DeleteFunc(slices.Clone(f.Nodes), func(n *ib.Node) bool { return n.Type != ib.Switch })
	tiers := Find(s.graph(switches, roots))
	for i, n := range switches {
		s.tier[n] = tiers.Of[i] + 1
	}
	s.Layered = tiers.Rising >= 0.5 || len(switches) == 1
	return s
}

func (s *Structure) graph(switches, roots []*ib.Node) Graph {
	index := make(map[*ib.Node]int32, len(switches))
	for i, n := range switches {
		index[n] = int32(i)
	}
	g := make(Graph, len(switches))
	for i, n := range switches {
		for _, p := range n.Ports {
			switch {
			case p.Peer == nil || p.Peer.Node == n:
			case p.Peer.Node.Type == ib.Switch:
				g[i].Neighbors = append(g[i].Neighbors, index[p.Peer.Node])
			case !s.aggregation[p.Peer.Node]:
				g[i].Hosts++
			}
		}
		g[i].GUID, g[i].Root = uint64(n.GUID), slices.Contains(roots, n)
	}
	return g
}

// Tier returns 1 for a leaf, 2 for a switch above the leaves and so on, and 0 for a node that is no switch.
func (s *Structure) Tier(n *ib.Node) int { return s.tier[n] }

// IsAggregationNode reports whether n is an adapter inside a switch.
func (s *Structure) IsAggregationNode(n *ib.Node) bool { return s.aggregation[n] }

// IsHost reports whether n is the adapter of a host.
func (s *Structure) IsHost(n *ib.Node) bool { return n.Type == ib.Adapter && !s.aggregation[n] }
