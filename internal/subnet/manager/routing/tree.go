package routing

import "slices"

// Tree returns a multicast tree that joins the members, which are LIDs; unknown ones are ignored. It has, by Graph index,
// the port numbers in ascending order, with 0 for a switch that is a member itself, and nil for a switch off the tree.
//
// All trees are parts of one, in which each switch hangs on its neighbor of the lowest rank. So they too go up, then down.
func (r *Routes) Tree(members []uint16) [][]uint8 {
	nodes, links := r.net.nodes, r.net.links
	ports := make([][]uint8, len(r.Tables))
	add := func(s int32, port uint8) { ports[nodes[s].index] = append(ports[nodes[s].index], port) }
	below, all := make([]int, len(nodes)), 0
	for _, lid := range members {
		if e, ok := r.net.byLID[lid]; ok {
			add(e.node, e.port)
			below[e.node]++
			all++
		}
	}
	for s := int32(len(nodes)) - 1; s > 0; s-- {
		up := links[nodes[s].first]
		below[up.peer] += below[s]
		if 0 < below[s] && below[s] < all {
			add(s, up.port)
			add(up.peer, links[up.back].port)
		}
	}
	for i := range ports {
		slices.Sort(ports[i])
		ports[i] = slices.Compact(ports[i])
	}
	return ports
}
