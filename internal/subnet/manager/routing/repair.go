package routing

import "sync"

// outgrownBy reports whether g should be routed afresh: no kept entry would use a new cable, and entries that were chosen
// for far fewer hosts are not spread for those that now send by them.
func (r *Routes) outgrownBy(g Graph) bool {
	return hostsIn(g) > 2*r.spreadFor || r.net.lacksCableOf(g)
}

func hostsIn(g Graph) (n int) {
	for _, s := range g {
		n += s.hosts()
	}
	return n
}

// inherit copies the entries of the LIDs that need no change, and returns the others by node. Meanwhile the links are
// loaded with all that the previous tables send over them, so that the few entries that change avoid the many that stay.
func (r *router) inherit(p *paths) (pending [][]uint16) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(r.countOldRoutes)

	pending = make([][]uint16, len(r.nodes))
	out := make([]int32, len(r.nodes))
	for s, n := range r.nodes {
		p.find(int32(s))
		for _, lid := range n.lids {
			if r.read(r.old, out, lid); p.allowAll(out) {
				r.write(out, lid)
			} else {
				pending[s] = append(pending[s], lid)
			}
		}
	}
	return pending
}

func (r *router) countOldRoutes() {
	for _, n := range r.nodes {
		for _, lid := range n.lids {
			if weight := r.weight(lid); weight != 0 {
				r.read(r.old, r.out, lid)
				r.count(weight)
			}
		}
	}
}

// read sets out to the links by which tables forward a LID, where those exist.
func (r *router) read(tables [][]uint8, out []int32, lid uint16) {
	for s := range out {
		out[s] = none
	}
	for s, table := range tables {
		if int(lid) < len(table) {
			out[s] = r.nodes[s].link(table[lid])
		}
	}
	out[r.byLID[lid].node] = none
}

// count adds weight to the links for each host's route by out, as far as that leads.
func (r *router) count(weight cost) {
	out, links, flow, feeders := r.out, r.links, r.flow, r.feeders
	clear(feeders)
	copy(flow, r.hosts)
	for _, l := range out {
		if l != none {
			feeders[links[l].peer]++
		}
	}
	for s := range int32(len(out)) {
		// A node passes its flow on once all that feed it have.
		for feeders[s] == 0 && out[s] != none {
			peer := links[out[s]].peer
			r.load[out[s]] += weight * flow[s]
			flow[peer] += flow[s]
			feeders[s] = -1
			feeders[peer]--
			s = peer
		}
	}
}
