package routing

// paths are the shortest legal ways to one switch, which all of its LIDs share.
//
// A table knows nothing of where a packet came from, so a switch that is entered by a hop down must go on down. Such a hop
// therefore counts only if it leads to a switch that has a shortest way down. That still reaches all: the lowest node with
// a way has one down, and so offers one to its neighbors above, up to the root; and every node can go up to the root.
type paths struct {
	net   *network
	order []int32 // the nodes, nearest first: so the destination is the first
	of    []choices
	steps []step // a node has the same part of these as of the links
}

// choices are what a node may do.
type choices struct {
	hops               int32
	first, upEnd       int32 // its steps up
	firstDown, downEnd int32 // its steps down
	descends           bool  // it has a step down, or is the destination
}

// A step is a link that leads one hop closer.
type step struct{ link, peer int32 }

func newPaths(net *network) *paths {
	return &paths{net: net, order: make([]int32, len(net.nodes)), of: make([]choices, len(net.nodes)), steps: make([]step, len(net.links))}
}

// find searches backward from the destination.
func (p *paths) find(destination int32) {
	nodes, of, steps := p.net.nodes, p.of, p.steps
	for s := range nodes {
		n := &nodes[s]
		of[s] = choices{hops: -1, first: n.first, upEnd: n.first, firstDown: n.firstDown, downEnd: n.firstDown}
	}
	of[destination].hops, of[destination].descends = 0, true
	order := p.order[:1]
	order[0] = destination
	for i := 0; i < len(order); i++ {
		to := order[i]
		n, hops := &nodes[to], of[to].hops+1
		first := n.firstDown
		if of[to].descends {
			first = n.first
		}
		for _, l := range p.net.links[first:n.end] {
			from := &of[l.peer]
			if from.hops < 0 {
				from.hops = hops
				order = append(order, l.peer)
			}
			switch {
			case from.hops != hops:
			case to < l.peer:
				steps[from.upEnd] = step{l.back, to}
				from.upEnd++
			default:
				steps[from.downEnd] = step{l.back, to}
				from.downEnd++
				from.descends = true
			}
		}
	}
	p.order = order
}

// allow reports whether link l, which is one of node s or none, is a step.
func (p *paths) allow(s, l int32) bool {
	if l == none {
		return false
	}
	peer := p.net.links[l].peer
	return p.of[peer].hops == p.of[s].hops-1 && (peer < s || p.of[peer].descends)
}

// allowAll reports whether the links by which each node forwards are steps that never turn from down to up.
func (p *paths) allowAll(out []int32) bool {
	for _, s := range p.order[1:] {
		if !p.allow(s, out[s]) || p.turnsUp(out, s, p.net.links[out[s]].peer) {
			return false
		}
	}
	return true
}

// turnsUp reports whether the hop from s to peer is down, and peer forwards up.
func (p *paths) turnsUp(out []int32, s, peer int32) bool {
	return peer > s && peer != p.order[0] && out[peer] < p.of[peer].firstDown
}
