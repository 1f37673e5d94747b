package routing

import (
	"math/rand/v2"
	"slices"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// A builder makes a Graph, with ports and LIDs in the order of the calls.
type builder struct {
	g    Graph
	lids uint16
}

// switches adds n with some hosts each, and returns the index of the first.
func (b *builder) switches(n, hosts int) int {
	for range n {
		b.lids++
		b.g = append(b.g, Switch{GUID: 0x100 + uint64(len(b.g)), LID: b.lids, Ports: make([]Port, 1)})
		b.hosts(len(b.g)-1, hosts)
	}
	return len(b.g) - n
}

func (b *builder) hosts(s, n int) {
	for range n {
		b.lids++
		b.g[s].Ports = append(b.g[s].Ports, Port{LID: b.lids})
	}
}

func (b *builder) cable(s, t int) {
	near := len(b.g[s].Ports)
	b.g[s].Ports = append(b.g[s].Ports, Port{})
	b.g[t].Ports = append(b.g[t].Ports, Port{Switch: int32(s), PeerPort: uint8(near)})
	b.g[s].Ports[near] = Port{Switch: int32(t), PeerPort: uint8(len(b.g[t].Ports) - 1)}
}

// twoLevels has the leaves first, each with some parallel cables to each spine.
func twoLevels(leaves, hosts, spines, parallel int) *builder {
	b := &builder{}
	b.switches(leaves, hosts)
	b.switches(spines, 0)
	for leaf := range leaves {
		for i := range spines * parallel {
			b.cable(leaf, leaves+i%spines)
		}
	}
	return b
}

// threeLevels is the full fat-tree of switches with k ports.
func threeLevels(k int) Graph {
	b, h := &builder{}, k/2
	leaves, middle, cores := b.switches(k*h, h), b.switches(k*h, 0), b.switches(h*h, 0)
	for s := range k * h {
		for i := range h {
			b.cable(leaves+s, middle+s/h*h+i)
			b.cable(middle+s, cores+s%h*h+i)
		}
	}
	return b.g
}

// torus is a ring if it has one row.
func torus(rows, columns, hosts int) Graph {
	b := &builder{}
	b.switches(rows*columns, hosts)
	for s := range rows * columns {
		b.cable(s, s/columns*columns+(s+1)%columns)
		if rows > 1 {
			b.cable(s, (s+columns)%(rows*columns))
		}
	}
	return b.g
}

// randomGraph has parallel cables, cables from a switch to itself, switches without hosts and gaps between LIDs.
func randomGraph(rng *rand.Rand) Graph {
	b, n, withHosts := &builder{}, 1+rng.IntN(24), rng.Float64()
	for s := range n {
		b.lids += uint16(rng.IntN(9))
		if b.switches(1, 0); rng.Float64() < withHosts {
			b.hosts(s, 1+rng.IntN(5))
		}
		if s > 0 {
			b.cable(s, rng.IntN(s))
		}
	}
	for range rng.IntN(3 * n) {
		b.cable(rng.IntN(n), rng.IntN(n))
	}
	return recabled(b.g, rng)
}

func clone(g Graph) Graph {
	g = slices.Clone(g)
	for i := range g {
		g[i].Ports = slices.Clone(g[i].Ports)
	}
	return g
}

// recabled is the same topology with other GUIDs and port numbers.
func recabled(g Graph, rng *rand.Rand) Graph {
	to, numbers := clone(g), make([][]int, len(g))
	for i, s := range g {
		numbers[i] = rng.Perm(len(s.Ports) - 1)
	}
	for i, s := range g {
		to[i].GUID = rng.Uint64()
		for j, p := range s.Ports[1:] {
			if p.toSwitch() {
				p.PeerPort = uint8(1 + numbers[p.Switch][p.PeerPort-1])
			}
			to[i].Ports[1+numbers[i][j]] = p
		}
	}
	return to
}

// subset has the given switches of g, in that order.
func subset(g Graph, keep []int) (to Graph) {
	for _, i := range keep {
		s := g[i]
		s.Ports = slices.Clone(s.Ports)
		for j, p := range s.Ports {
			if !p.toSwitch() {
				continue
			}
			if s.Ports[j].Switch = int32(slices.Index(keep, int(p.Switch))); s.Ports[j].Switch < 0 {
				s.Ports[j] = Port{}
			}
		}
		to = append(to, s)
	}
	return to
}

// cables returns one end of each cable between switches.
func cables(g Graph) (ends []outlet) {
	for i, s := range g {
		for number, p := range s.Ports {
			if p.toSwitch() && int(p.Switch) > i {
				ends = append(ends, outlet{int32(i), uint8(number)})
			}
		}
	}
	return ends
}

func without(g Graph, o outlet) Graph {
	g = clone(g)
	p := g[o.sw].Ports[o.port]
	g[o.sw].Ports[o.port], g[p.Switch].Ports[p.PeerPort] = Port{}, Port{}
	return g
}

func connected(g Graph) bool {
	_, reached := g.structure().Distances(0)
	return len(reached) == len(g)
}

// damaged lacks n random cables, or as many as it can spare.
func damaged(g Graph, n int, rng *rand.Rand) Graph {
	ends := cables(g)
	for _, i := range rng.Perm(len(ends)) {
		if n == 0 {
			break
		}
		if less := without(g, ends[i]); connected(less) {
			g, n = less, n-1
		}
	}
	return g
}

// traffic is what all hosts that send to all others do to the links between switches.
type traffic struct {
	routes, destinations int // the most on one link
	detours              int // the routes that are longer than the shortest path
}

func trafficOf(g Graph, tables [][]uint8) (t traffic) {
	type use struct{ routes, destinations, last int }
	links, hosts, next := make([][256]use, len(g)), make([][]uint16, len(g)), g.structure()
	for i, s := range g {
		for _, p := range s.Ports {
			if p.toHost() {
				hosts[i] = append(hosts[i], p.LID)
			}
		}
	}
	for to := range g {
		distance, _ := next.Distances(int32(to))
		for _, lid := range hosts[to] {
			for from := range g {
				hops := 0
				for s := from; s != to && len(hosts[from]) > 0; s = int(g[s].Ports[tables[s][lid]].Switch) {
					u := &links[s][tables[s][lid]]
					if u.routes += len(hosts[from]); u.last != int(lid) {
						u.destinations, u.last = u.destinations+1, int(lid)
					}
					t.routes, t.destinations = max(t.routes, u.routes), max(t.destinations, u.destinations)
					hops++
				}
				if hops > distance[from] {
					t.detours += len(hosts[from])
				}
			}
		}
	}
	return t
}

// changes counts the entries and blocks that differ.
func changes(a, b [][]uint8) (entries, blocks int) {
	for i := range a {
		last := -1
		for lid := range a[i] {
			if a[i][lid] != b[i][lid] {
				if entries++; lid/blockSize != last {
					blocks, last = blocks+1, lid/blockSize
				}
			}
		}
	}
	return entries, blocks
}
