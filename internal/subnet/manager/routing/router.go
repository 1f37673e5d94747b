package routing

import "math"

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
	tables, old [][]uint8 // by node; old is nil without previous routes, and has nil for a new switch
	load        []cost    // by link

	// The rest is by node, and about the LID at hand.
	out            []int32 // the link by which it forwards, or none
	best, bestDown []cost  // without the low byte
	outDown        []int32 // the link of bestDown
	mustDescend    []bool
	flow           []cost
	feeders        []int32
}

func newRouter(routes, previous *Routes) *router {
	n := len(routes.net.nodes)
	r := &router{
		network: routes.net, tables: make([][]uint8, n), load: make([]cost, len(routes.net.links)),
		out: make([]int32, n), best: make([]cost, n), bestDown: make([]cost, n), outDown: make([]int32, n),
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
	if r.old != nil {
		r.countOldRoutes()
	}
	p := newPaths(r.network)
	for s, n := range r.nodes {
		p.find(int32(s))
		for _, lid := range n.hosts {
			r.route(p, lid, oneRoute)
		}
		if n.lid != 0 {
			r.route(p, n.lid, 0) // only management goes there
		}
	}
}

// countOldRoutes loads the links with all that the previous tables send over them, so that the few entries that change
// can avoid the many that stay.
func (r *router) countOldRoutes() {
	for s, n := range r.nodes {
		for _, lid := range n.hosts {
			r.recall(lid, int32(s))
			r.count(oneRoute)
		}
	}
}

// recall sets out from the previous tables.
func (r *router) recall(lid uint16, destination int32) {
	for s := range r.out {
		r.out[s] = none
	}
	for s, table := range r.old {
		if int(lid) < len(table) {
			r.out[s] = r.nodes[s].link(table[lid])
		}
	}
	r.out[destination] = none
}

// route sets the entries for a LID, each route to which adds weight to its links.
func (r *router) route(p *paths, lid uint16, weight cost) {
	destination := p.order[0]
	r.recall(lid, destination)
	if !p.allowAll(r.out) {
		if r.old != nil {
			r.count(-weight)
		}
		r.choose(p)
		r.settle(p, weight)
	}
	for s, l := range r.out {
		if l != none {
			r.tables[s][lid] = r.links[l].port
		}
	}
	r.tables[destination][lid] = r.byLID[lid].port
}

// count adds weight to the links for each host's route by out, as far as that leads.
func (r *router) count(weight cost) {
	clear(r.feeders)
	for s, l := range r.out {
		r.flow[s] = weight * cost(len(r.nodes[s].hosts))
		if l != none {
			r.feeders[r.links[l].peer]++
		}
	}
	for s := range int32(len(r.out)) {
		// A node passes its flow on once all that feed it have.
		for r.feeders[s] == 0 && r.out[s] != none {
			l := r.out[s]
			peer := r.links[l].peer
			r.load[l] += r.flow[s]
			r.flow[peer] += r.flow[s]
			r.feeders[s] = -1
			r.feeders[peer]--
			s = peer
		}
	}
}

// choose finds each node's cheapest step, and its cheapest step down. A step that is in out already is the only choice.
func (r *router) choose(p *paths) {
	r.best[p.order[0]], r.bestDown[p.order[0]] = 0, 0
	for _, s := range p.order[1:] {
		n, c, kept := &r.nodes[s], &p.of[s], r.out[s]
		ups, downs := p.steps[n.first:c.upEnd], p.steps[n.firstDown:c.downEnd]
		keep := p.allow(s, kept)
		if keep && kept < n.firstDown {
			ups = []step{{kept, r.links[kept].peer}}
		} else if keep {
			ups, downs = nil, []step{{kept, r.links[kept].peer}}
		}
		best, down := cheapest(ups, r.load, r.best), cheapest(downs, r.load, r.bestDown)
		if !keep || kept >= n.firstDown {
			best = min(best, down)
		}
		r.best[s], r.out[s] = best&^whichLink, n.first+int32(best&whichLink)
		r.bestDown[s], r.outDown[s] = down&^whichLink, n.first+int32(down&whichLink)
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
	clear(r.mustDescend)
	clear(r.flow)
	for i := len(p.order) - 1; i > 0; i-- {
		s := p.order[i]
		if r.mustDescend[s] {
			r.out[s] = r.outDown[s]
		}
		l := r.out[s]
		peer, flow := r.links[l].peer, r.flow[s]+weight*cost(len(r.nodes[s].hosts))
		if peer > s {
			r.mustDescend[peer] = true
		}
		r.load[l] += flow
		r.flow[peer] += flow
	}
}
