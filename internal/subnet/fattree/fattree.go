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
	rising, ends := 0, 0
	for i, s := range g {
		for _, next := range s.Neighbors {
			if ends++; t.Of[next] != t.Of[i] {
				rising++
			}
		}
	}
	if ends > 0 {
		t.Rising = float64(rising) / float64(ends)
	}
	return t
}

// tiersAbove counts from the leaves that are at the same depth as most hosts. A leaf at another depth, such as one for
// storage that is cabled to the cores, would pull its neighbors down a tier.
func (g Graph) tiersAbove(leaves []int32) []int {
	if len(leaves) == 0 {
		return make([]int, len(g))
	}
	distance, _ := g.Distances(leaves[0])
	var even, odd []int32
	for _, s := range leaves {
		if distance[s] < 0 || distance[s]%2 == 0 {
			even = append(even, s)
		}
		if distance[s] < 0 || distance[s]%2 == 1 {
			odd = append(odd, s)
		}
	}
	from := leaves
	if inEven, inOdd := g.hostsOn(even), g.hostsOn(odd); inEven > 2*inOdd {
		from = even
	} else if inOdd > 2*inEven {
		from = odd
	}
	tier, _ := g.Distances(from...)
	for _, s := range leaves {
		tier[s] = 0
	}
	for s := range tier {
		tier[s] = max(tier[s], 0) // a switch that no leaf reaches
	}
	return tier
}
