package routing

import (
	"cmp"
	"math"
	"slices"

	"github.com/weft/weft/internal/subnet/fattree"
)

// neighbors has, by Graph index, the switch at the end of each cable to another switch.
type neighbors [][]int32

func neighborsOf(g Graph) neighbors {
	next := make(neighbors, len(g))
	for i, s := range g {
		next[i] = make([]int32, 0, len(s.Ports))
		for number, p := range s.Ports {
			if g.joins(i, number) {
				next[i] = append(next[i], p.Switch)
			}
		}
	}
	return next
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

// rank returns the Graph indexes from the root on. Each has a neighbor before it, so that all can go up to the root.
// The result depends on GUIDs and port numbers, but not on the order of g.
func rank(g Graph, previous *Routes) (method string, order []int32) {
	if len(g) == 0 {
		return upDown, nil
	}
	next := neighborsOf(g)
	leaves := leavesOf(g, next)
	tier, _ := next.distances(leaves...)
	if next.layered(tier) {
		root := previous.rootIn(g, fatTree)
		if root < 0 || tier[root] != 0 {
			root = least(g, leaves, func(s int32) int { return -next.uplinks(s, tier) })
		}
		return fatTree, next.rankFromLeaf(root, tier)
	}
	root := previous.rootIn(g, upDown)
	if root < 0 {
		root = center(g, next)
	}
	// By GUID within a distance, so that a lost cable turns few others around.
	distance, order := next.distances(root)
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

func leavesOf(g Graph, next neighbors) (leaves []int32) {
	hosts := make([]int, len(g))
	for i, s := range g {
		hosts[i] = s.hosts()
	}
	for i, n := range hosts {
		if fattree.IsLeaf(n, slices.Values(next[i]), func(s int32) int { return hosts[s] }) {
			leaves = append(leaves, int32(i))
		}
	}
	return leaves
}

// distances returns how far each switch is from the nearest of some, or -1, and those that are reached, nearest first.
func (next neighbors) distances(from ...int32) (distance []int, reached []int32) {
	distance = slices.Repeat([]int{-1}, len(next))
	reached = append(make([]int32, 0, len(next)), from...)
	for _, s := range from {
		distance[s] = 0
	}
	for i := 0; i < len(reached); i++ {
		for _, s := range next[reached[i]] {
			if distance[s] < 0 {
				distance[s] = distance[reached[i]] + 1
				reached = append(reached, s)
			}
		}
	}
	return distance, reached
}

// layered reports whether more than three quarters of the cables join different tiers.
func (next neighbors) layered(tier []int) bool {
	ends, rising := 0, 0
	for s := range next {
		ends += len(next[s])
		rising += next.uplinks(int32(s), tier)
	}
	return 4*rising > 3*ends/2
}

func (next neighbors) uplinks(s int32, tier []int) (n int) {
	for _, peer := range next[s] {
		if tier[peer] > tier[s] {
			n++
		}
	}
	return n
}

// rankFromLeaf ranks all that is above the root from the bottom, and then the rest from the top. A path that climbs the
// tree and descends it then never goes up after down, and spines reach each other by way of the root. With a spine as the
// root, the other spines would be valleys that no route may cross.
func (next neighbors) rankFromLeaf(root int32, tier []int) []int32 {
	order, seen := []int32{root}, make([]bool, len(next))
	seen[root] = true
	for i := 0; i < len(order); i++ {
		for _, s := range next[order[i]] {
			if !seen[s] && tier[s] > tier[order[i]] {
				seen[s] = true
				order = append(order, s)
			}
		}
	}
	frontier, top := make([][]int32, slices.Max(tier)+1), 0
	for i := 0; i < len(order); i++ {
		for _, s := range next[order[i]] {
			if !seen[s] {
				seen[s] = true
				frontier[tier[s]] = append(frontier[tier[s]], s)
				top = max(top, tier[s])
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

// center returns the switch that is nearest to the others in sum.
func center(g Graph, next neighbors) int32 {
	_, all := next.distances(0)
	return least(g, all, func(s int32) (sum int) {
		distance, _ := next.distances(s)
		for _, d := range distance {
			sum += d
		}
		return sum
	})
}

// least returns the switch with the least score, and of several that with the least GUID.
func least(g Graph, switches []int32, score func(int32) int) (best int32) {
	low := math.MaxInt
	for _, s := range switches {
		if n := score(s); n < low || n == low && g[s].GUID < g[best].GUID {
			best, low = s, n
		}
	}
	return best
}
