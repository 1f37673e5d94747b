package routing

import (
	"slices"

	"github.com/weft/weft/internal/subnet/fattree"
)

func (r *router) busiest() cost {
	if len(r.load) == 0 {
		return 0
	}
	return slices.Max(r.load) &^ whichLink
}

func (r *router) meanLoad() int {
	sum := 0
	for _, load := range r.load {
		sum += int(load / oneRoute)
	}
	return share(sum, len(r.load))
}

// share returns the most that one of some links carries, if routes are divided evenly among them.
func share(routes, links int) int {
	if links == 0 {
		return 0
	}
	return (routes + links - 1) / links
}

// narrowestCut returns a load that no routing can stay below: the routes out of a switch, or out of a pod, have to share the
// cables that leave it. A pod is what hangs together below some tier.
func narrowestCut(tree fattree.Graph, tier []int) (load int) {
	all, top := 0, 0
	for s := range tree {
		all, top = all+tree[s].Hosts, max(top, tier[s])
	}
	for _, s := range tree {
		load = max(load, share(s.Hosts*(all-s.Hosts), len(s.Neighbors)))
	}
	for below := 1; below <= top; below++ {
		seen := make([]bool, len(tree))
		for first := range int32(len(tree)) {
			if !seen[first] && tier[first] < below {
				hosts, cables := measurePod(tree, first, seen, func(s int32) bool { return tier[s] < below })
				load = max(load, share(hosts*(all-hosts), cables))
			}
		}
	}
	return load
}

// measurePod marks the switches of the pod that first is in, and counts its hosts and the cables that leave it.
func measurePod(tree fattree.Graph, first int32, seen []bool, inside func(int32) bool) (hosts, cables int) {
	pod := []int32{first}
	seen[first] = true
	for i := 0; i < len(pod); i++ {
		hosts += tree[pod[i]].Hosts
		for _, s := range tree[pod[i]].Neighbors {
			if !inside(s) {
				cables++
			} else if !seen[s] {
				pod, seen[s] = append(pod, s), true
			}
		}
	}
	return hosts, cables
}
