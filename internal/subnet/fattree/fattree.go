// Package fattree tells leaves from spines, and hosts from the adapters inside switches, so that a fabric is drawn and checked
// as it is routed.
//
// Having hosts does not make a switch a leaf: spines have storage or management hosts, and every switch may have an
// aggregation node. What tells the tiers apart is that of two neighbors, the upper is nearer to most of the fabric's hosts.
// Where that does not hold, the operator names the roots, and the upper is the one that is nearer to those.
package fattree

// Tiers say how high each switch of a Graph is.
type Tiers struct {
	Of []int // by index; 0 for a leaf
	// Rising is the share of the cables that join different tiers: 1 in a fat-tree, and 0 in a torus.
	Rising float64
}

// Find returns the tiers of g.
func Find(g Graph) Tiers {
	t := Tiers{Of: g.tiersAbove(g.leaves())}
	t.Rising = g.shareAcross(t.Of)
	return t
}

// shareAcross returns the share of the cables whose ends have different levels, or 0 if there are no cables.
func (g Graph) shareAcross(level []int) float64 {
	across, ends := 0, 0
	for i, s := range g {
		ends += len(s.Neighbors)
		for _, next := range s.Neighbors {
			if level[next] != level[i] {
				across++
			}
		}
	}
	return float64(across) / float64(max(ends, 1))
}

// tiersAbove returns each switch's distance from the leaves.
func (g Graph) tiersAbove(leaves []int32, far []int) []int {
	if len(leaves) == 0 {
		return make([]int, len(g))
	}
	tier, _ := g.Distances(g.lowestLeaves(leaves, far)...)
	for _, s := range leaves {
		tier[s] = 0
	}
	for s := range tier {
		tier[s] = max(tier[s], 0) // a switch that no leaf reaches
	}
	return tier
}

// lowestLeaves leaves out those at another depth. A leaf for storage that is cabled to the cores would pull them down a tier,
// and a small switch below a leaf would push everything up. Leaves at one depth are an even number of cables apart.
func (g Graph) lowestLeaves(leaves []int32, far []int) []int32 {
	distance, _ := g.Distances(leaves[0])
	if g.shareAcross(distance) < 0.9 { // with so many shortcuts, that says nothing
		return leaves
	}
	var groups [2][]int32
	var hosts, depth [2]int
	for _, s := range leaves {
		for parity := range groups {
			if distance[s] < 0 || distance[s]%2 == parity {
				groups[parity] = append(groups[parity], s)
				hosts[parity], depth[parity] = hosts[parity]+g[s].Hosts, max(depth[parity], far[s])
			}
		}
	}
	deeper := 0
	if depth[1] > depth[0] {
		deeper = 1
	}
	if 4*hosts[deeper] < hosts[0]+hosts[1] {
		return groups[1-deeper]
	}
	return groups[deeper]
}
