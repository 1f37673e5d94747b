package routing

import "slices"

// maxRounds bounds how often relieve goes through all LIDs.
const maxRounds = 8

// relieve changes single entries to take routes off the links that carry more than the limit. At first all routes to a host
// converge, which is best in a regular tree. But where a leaf has one cable less than it has hosts, or hosts on a spine fill
// some links, that leaves one link with the routes to two hosts.
func (r *router) relieve(limit cost) {
	p := newPaths(r.network)
	for round, moved := 0, true; round < maxRounds && moved && r.busiest() > limit; round++ {
		moved = false
		for s, n := range r.nodes {
			if r.hosts[s] == 0 {
				continue
			}
			p.find(int32(s))
			for _, lid := range n.lids {
				if r.weight(lid) != 0 && r.relieveRoutesTo(p, lid, limit) {
					moved = true
				}
			}
		}
	}
}

// relieveRoutesTo takes the farthest nodes first, so that all that flows through a node is known when it is its turn.
func (r *router) relieveRoutesTo(p *paths, lid uint16, limit cost) (moved bool) {
	out, flow, mustDescend := r.out, r.flow, r.mustDescend
	r.read(r.tables, out, lid)
	copy(flow, r.hosts)
	clear(mustDescend)
	for _, s := range slices.Backward(p.order[1:]) {
		if flow[s] != 0 && r.busiestBefore(out[s], none) > limit {
			if better := r.bestStep(p, s); better != out[s] {
				r.addLoad(out[s], -flow[s]*oneRoute)
				r.addLoad(better, flow[s]*oneRoute)
				out[s], r.tables[s][lid], moved = better, r.links[better].port, true
			}
		}
		peer := r.links[out[s]].peer
		flow[peer] += flow[s]
		mustDescend[peer] = mustDescend[peer] || peer > s
	}
	return moved
}

// bestStep returns the link by which node s should forward. Another than the present one must leave each link that gains the
// flow with less than the busiest that loses it has now, so that moves cannot undo each other.
func (r *router) bestStep(p *paths, s int32) int32 {
	c, present := &p.of[s], r.out[s]
	steps := [][]step{p.steps[c.firstDown:c.downEnd], p.steps[c.first:c.upEnd]}
	if r.mustDescend[s] {
		steps = steps[:1]
	}
	best, lowest := present, impassable
	for _, some := range steps {
		for _, st := range some {
			if p.turnsUp(r.out, s, st.peer) {
				continue
			}
			joint := r.firstShared(present, st.link)
			if load := r.busiestBefore(st.link, joint) + r.flow[s]*oneRoute; load < min(lowest, r.busiestBefore(present, joint)) {
				best, lowest = st.link, load
			}
		}
	}
	return best
}

// onward returns the link that follows l on the way to the LID at hand, or none at its switch.
func (r *router) onward(l int32) int32 { return r.out[r.links[l].peer] }

// firstShared returns the link at which the routes by two steps of a node meet, or none.
func (r *router) firstShared(a, b int32) int32 {
	for a != b {
		a, b = r.onward(a), r.onward(b)
	}
	return a
}

// busiestBefore returns the greatest load on the route by link l, up to the link end.
func (r *router) busiestBefore(l, end int32) (most cost) {
	for ; l != end; l = r.onward(l) {
		most = max(most, r.load[l])
	}
	return most &^ whichLink
}

func (r *router) addLoad(l int32, routes cost) {
	for ; l != none; l = r.onward(l) {
		r.load[l] += routes
	}
}
