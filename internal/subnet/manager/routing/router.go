package routing

import (
	"math"
	"slices"
)

// A cost is the host-to-host routes on the links of a path, in sum. Below them, in the low byte, is which of its node's
// links the path begins with. So min chooses without a branch, and ties go to the lowest rank at every switch alike, which
// makes the routes to one host converge.
type cost int64

const (
	oneRoute   cost = 1 << 8
	whichLink       = oneRoute - 1
	impassable cost = math.MaxInt64
)

// A router fills in the tables, one LID after the other.
type router struct {
	*network
	tables, old [][]uint8 // by node; old has nil for a new switch, and is nil without previous routes
	load        []cost    // by link, with its low byte

	// The rest is by node, and about the LID at hand.
	out, outDown   []int32 // the link by which it forwards, or none; and by which it would if it had to go down
	best, bestDown []cost  // of those two, without the low byte
	mustDescend    []bool
	flow           []cost
	feeders        []int32
}

func newRouter(routes, previous *Routes) *router {
	n := len(routes.net.nodes)
	r := &router{
		network: routes.net, tables: make([][]uint8, n), load: make([]cost, len(routes.net.links)),
		out: make([]int32, n), outDown: make([]int32, n), best: make([]cost, n), bestDown: make([]cost, n),
		mustDescend: make([]bool, n), flow: make([]cost, n), feeders: make([]int32, n),
	}
	if previous != nil {
		r.old = make([][]uint8, n)
	}
	for s, n := range r.nodes {
		r.tables[s] = routes.Tables[n.index]
		for l := n.first; l < n.end; l++ {
			r.load[l] = cost(l - n.first)
		}
		if previous != nil && previous.net.byGUID[n.guid] != nil {
			r.old[s] = previous.Tables[previous.net.byGUID[n.guid].index]
		}
	}
	return r
}

func (r *router) run() {
	p, pending := newPaths(r.network), make([][]uint16, len(r.nodes))
	for s, n := range r.nodes {
		pending[s] = n.lids
	}
	if r.old != nil {
		pending = r.inherit(p)
	}
	for s, lids := range pending {
		if len(lids) > 0 {
			p.find(int32(s))
		}
		for _, lid := range lids {
			r.route(p, lid)
		}
	}
}

// route sets the entries for a LID.
func (r *router) route(p *paths, lid uint16) {
	weight := r.weight(lid)
	r.read(r.old, r.out, lid)
	if r.old != nil && weight != 0 {
		r.count(-weight)
	}
	r.choose(p)
	r.settle(p, weight)
	r.write(r.out, lid)
}

// weight is what a route to a LID adds to its links. Little goes to a switch or its aggregation node.
func (r *router) weight(lid uint16) cost {
	if !r.byLID[lid].host {
		return 0
	}
	return oneRoute
}

func (r *router) write(out []int32, lid uint16) {
	tables, links, end := r.tables, r.links, r.byLID[lid]
	for s, l := range out {
		if l != none {
			tables[s][lid] = links[l].port
		}
	}
	tables[end.node][lid] = end.port
}

// choose finds each node's cheapest step, and its cheapest step down. A step that is in out already goes before both.
func (r *router) choose(p *paths) {
	load, best, bestDown := r.load, r.best, r.bestDown
	best[p.order[0]], bestDown[p.order[0]] = 0, 0
	for _, s := range p.order[1:] {
		c := &p.of[s]
		var way cost
		down := cheapest(p.steps[c.firstDown:c.downEnd], load, bestDown)
		switch kept := r.out[s]; {
		case !p.allow(s, kept):
			way = min(down, cheapest(p.steps[c.first:c.upEnd], load, best))
		case kept < c.firstDown:
			way = load[kept] + best[r.links[kept].peer]
		default:
			down = load[kept] + bestDown[r.links[kept].peer]
			way = down
		}
		best[s], r.out[s] = way&^whichLink, c.first+int32(way&whichLink)
		if c.descends {
			bestDown[s], r.outDown[s] = down&^whichLink, c.first+int32(down&whichLink)
		}
	}
}

func cheapest(steps []step, load, onward []cost) cost {
	best := impassable
	for _, s := range steps {
		best = min(best, load[s.link]+onward[s.peer])
	}
	return best
}

// settle makes the nodes that are entered by a hop down go on down, and adds weight to the links for each host's route.
func (r *router) settle(p *paths, weight cost) {
	out, flow, mustDescend := r.out, r.flow, r.mustDescend
	clear(mustDescend)
	copy(flow, r.hosts)
	for _, s := range slices.Backward(p.order[1:]) {
		if mustDescend[s] {
			out[s] = r.outDown[s]
		}
		peer := r.links[out[s]].peer
		if peer > s {
			mustDescend[peer] = true
		}
		if flow[s] != 0 {
			r.load[out[s]] += weight * flow[s]
			flow[peer] += flow[s]
		}
	}
}
