package routing

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/internal/subnet/fattree"
)

// structure returns the switches of g with the cables between them.
func (g Graph) structure() fattree.Graph {
	tree := make(fattree.Graph, len(g))
	for i, s := range g {
		tree[i] = fattree.Switch{GUID: s.GUID, Neighbors: make([]int32, 0, len(s.Ports)), Hosts: s.hosts(), Root: s.Root}
		for number, p := range s.Ports {
			if g.joins(i, number) {
				tree[i].Neighbors = append(tree[i].Neighbors, p.Switch)
			}
		}
	}
	return tree
}

// joins reports whether a port has a cable to another switch, on which both ends agree.
func (g Graph) joins(i, number int) bool {
	p := g[i].Ports[number]
	if !p.toSwitch() || int(p.Switch) == i {
		return false
	}
	far := g[p.Switch].Ports
	return int(p.PeerPort) < len(far) && far[p.PeerPort] == Port{Switch: int32(i), PeerPort: uint8(number)}
}

// A ranking orders the switches of a Graph.
type ranking struct {
	g    Graph
	tree fattree.Graph
	tier []int
}

// leastRising is the share of the cables that join different tiers, above which a graph is routed as a fat-tree.
const leastRising = 0.75

// rank returns the Graph indexes from the root on. Each has a neighbor before it, so that all can go up to the root.
// The result depends on GUIDs and port numbers, but not on the order of g.
func rank(g Graph, tree fattree.Graph, tiers fattree.Tiers, previous *Routes) (method string, order []int32) {
	if len(g) == 0 {
		return upDown, nil
	}
	r := ranking{g, tree, tiers.Of}
	if tiers.Rising > leastRising {
		root := previous.rootIn(g, fatTree)
		if root < 0 || r.tier[root] != 0 {
			root = r.bestLeaf()
		}
		return fatTree, r.fromLeaf(root)
	}
	root := previous.rootIn(g, upDown)
	if root < 0 {
		root = r.center()
	}
	// By GUID within a distance, so that a lost cable turns few others around.
	distance, order := tree.Distances(root)
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(cmp.Compare(distance[a], distance[b]), cmp.Compare(g[a].GUID, g[b].GUID))
	})
	return upDown, order
}

// rootIn returns the index in g of r's root, or -1 if it is gone, r is nil or of another method.
func (r *Routes) rootIn(g Graph, method string) int32 {
	if r == nil || r.Method != method || len(r.net.nodes) == 0 {
		return -1
	}
	return int32(slices.IndexFunc(g, func(s Switch) bool { return s.GUID == r.net.nodes[0].guid }))
}

// above returns a leaf and all that is above it, from the bottom, and marks those.
func (r ranking) above(leaf int32) (order []int32, seen []bool) {
	order, seen = []int32{leaf}, make([]bool, len(r.g))
	seen[leaf] = true
	for i := 0; i < len(order); i++ {
		for _, s := range r.tree[order[i]].Neighbors {
			if !seen[s] && r.tier[s] > r.tier[order[i]] {
				seen[s] = true
				order = append(order, s)
			}
		}
	}
	return order, seen
}

// bestLeaf returns the leaf that has the most switches above it. Of several it takes the one with the fewest hosts for each
// cable, since the routes between hosts on different spines pass through it.
func (r ranking) bestLeaf() int32 {
	return r.least(func(s int32) float64 {
		if r.tier[s] != 0 {
			return math.Inf(1)
		}
		above, _ := r.above(s)
		hosts, cables := r.tree[s].Hosts, len(r.tree[s].Neighbors)
		return float64(hosts)/float64(hosts+cables+1) - float64(len(above))
	})
}

// fromLeaf ranks all that is above the root from the bottom, and then the rest from the top. A path that climbs the
// tree and descends it then never goes up after down, and spines reach each other by way of the root. With a spine as the
// root, the other spines would be valleys that no route may cross.
func (r ranking) fromLeaf(root int32) []int32 {
	order, seen := r.above(root)
	frontier, top := make([][]int32, slices.Max(r.tier)+1), 0
	for i := 0; i < len(order); i++ {
		for _, s := range r.tree[order[i]].Neighbors {
			if !seen[s] {
				seen[s] = true
				frontier[r.tier[s]] = append(frontier[r.tier[s]], s)
				top = max(top, r.tier[s])
			}
		}
		for top > 0 && len(frontier[top]) == 0 {
			top--
		}
		if i == len(order)-1 && len(frontier[top]) > 0 {
			order = append(order, frontier[top][0])
			frontier[top] = frontier[top][1:]
		}
	}
	return order
}

// center returns the switch of the named roots, or else of all, that is nearest to the others in sum.
func (r ranking) center() int32 {
	named := slices.ContainsFunc(r.g, func(s Switch) bool { return s.Root })
	return r.least(func(s int32) (sum float64) {
		if named && !r.g[s].Root {
			return math.Inf(1)
		}
		distance, _ := r.tree.Distances(s)
		for _, d := range distance {
			sum += float64(d)
		}
		return sum
	})
}

// least returns the switch with the least score, and of several that with the least GUID.
func (r ranking) least(score func(int32) float64) (best int32) {
	low := math.Inf(1)
	for s := range int32(len(r.g)) {
		if n := score(s); n < low || n == low && r.g[s].GUID < r.g[best].GUID {
			best, low = s, n
		}
	}
	return best
}
