package fattree

import (
	"cmp"
	"iter"
	"slices"
)

// leaves returns the switches of the lowest tier, and how far each switch is from the top. If the hosts are not mostly at the
// edge of the fabric, as in a mesh, all switches with hosts are leaves.
func (g Graph) leaves() (leaves []int32, far []int) {
	withHosts := g.where(func(s int32) bool { return g[s].Hosts > 0 && !g[s].Root })
	slices.SortFunc(withHosts, func(a, b int32) int { return cmp.Or(g[b].Hosts-g[a].Hosts, cmp.Compare(g[a].GUID, g[b].GUID)) })
	far = g.distanceFromTop(withHosts)
	isLeaf := make([]bool, len(g))
	for _, s := range withHosts {
		isLeaf[s] = !g.hasMoreHostsBelow(s, far)
	}
	for _, s := range slices.Backward(withHosts) {
		isLeaf[s] = isLeaf[s] && !g.joinsLeaves(s, isLeaf, far)
	}
	leaves = slices.DeleteFunc(slices.Clone(withHosts), func(s int32) bool { return !isLeaf[s] })
	if !g.mostlyOn(leaves, withHosts) {
		return withHosts, far
	}
	return append(leaves, g.emptyLeaves(leaves)...), far
}

// mostlyOn reports whether the leaves have a clear majority of the hosts, or a bare one because a few spines have many.
func (g Graph) mostlyOn(leaves, withHosts []int32) bool {
	hosts, all := g.hostsOn(leaves), g.hostsOn(withHosts)
	return 5*hosts > 3*all || 2*hosts > all && 3*len(leaves) > 2*len(withHosts)
}

// samples bounds the searches in a large fabric. It yields runs of switches, for each of which the first can stand.
func samples(switches []int32) iter.Seq[[]int32] {
	const most = 128
	return slices.Chunk(switches, max(1, (len(switches)+most-1)/most))
}

// distanceFromTop returns each switch's distance from the roots, or without those the sum of its distances to the hosts.
func (g Graph) distanceFromTop(withHosts []int32) []int {
	if roots := g.where(func(s int32) bool { return g[s].Root }); len(roots) > 0 {
		distance, _ := g.Distances(roots...)
		return distance
	}
	sum := make([]int, len(g))
	for alike := range samples(withHosts) {
		distance, reached := g.Distances(alike[0])
		hosts := g.hostsOn(alike)
		for _, s := range reached {
			sum[s] += hosts * distance[s]
		}
	}
	return sum
}

// hasMoreHostsBelow reports whether more hosts than its own are reached from a switch by going ever farther from the top.
func (g Graph) hasMoreHostsBelow(top int32, far []int) bool {
	below, seen, hosts := []int32{top}, map[int32]bool{}, 0
	for i := 0; i < len(below) && hosts <= g[top].Hosts; i++ {
		for _, s := range g[below[i]].Neighbors {
			if far[s] > far[below[i]] && !seen[s] {
				below, seen[s], hosts = append(below, s), true, hosts+g[s].Hosts
			}
		}
	}
	return hosts > g[top].Hosts
}

// joinsLeaves reports whether s has several leaves as neighbors that are farther from the top, or have far more hosts.
// The second decides where there are only two leaves, to which a spine is no nearer than they are to each other.
func (g Graph) joinsLeaves(s int32, isLeaf []bool, far []int) bool {
	below := 0
	for _, next := range g.distinctNeighbors(s) {
		if isLeaf[next] && (far[next] > far[s] || g[next].Hosts > 2*g[s].Hosts) {
			below++
		}
	}
	return below > 1
}

// emptyLeaves returns the leaves whose hosts are all off. Like the top tier they are farthest from the other leaves, but
// they are not on the way from one leaf to another. Unless the roots are named, they must also have no more cables than a leaf.
func (g Graph) emptyLeaves(leaves []int32) []int32 {
	distance, _ := g.Distances(leaves...)
	cables, named := 0, slices.ContainsFunc(g, func(s Switch) bool { return s.Root })
	for _, s := range leaves {
		cables = max(cables, len(g[s].Neighbors))
	}
	empty := g.where(func(s int32) bool {
		outermost := !slices.ContainsFunc(g[s].Neighbors, func(next int32) bool { return distance[next] >= distance[s] })
		return g[s].Hosts == 0 && !g[s].Root && distance[s] >= 2 && outermost && (named || len(g[s].Neighbors) <= cables)
	})
	if len(empty) == 0 {
		return nil
	}
	between := g.between(leaves)
	return slices.DeleteFunc(empty, func(s int32) bool { return between[s] })
}

// between marks the switches that are on a shortest path from one leaf to another.
func (g Graph) between(leaves []int32) []bool {
	marked := make([]bool, len(g))
	for alike := range samples(leaves) {
		distance, reached := g.Distances(alike[0])
		leadsToLeaf := make([]bool, len(g))
		for _, s := range leaves {
			leadsToLeaf[s] = true
		}
		for _, s := range slices.Backward(reached) {
			if slices.ContainsFunc(g[s].Neighbors, func(next int32) bool { return leadsToLeaf[next] && distance[next] > distance[s] }) {
				leadsToLeaf[s], marked[s] = true, true
			}
		}
	}
	return marked
}
