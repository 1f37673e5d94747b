// Package ibsim runs that simulator and the tools that go with it, for tests and benchmarks.
package ibsim

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// A Plan is a fabric for the simulator. Hosts are named H0 and on, and clients sit on the first.
type Plan struct {
	nodes        []*node
	byName       map[string]*node
	Hosts, Links int
}

type node struct {
	kind, name string
	ports      int
	preface    string
	cables     map[int]cable
}

// A cable is where one leads.
type cable struct {
	to   *node
	port int
	rate string
}

// Add adds a node of the kind "Switch", "Hca" or "Rt".
func (p *Plan) Add(kind, name string, ports int) string {
	if p.byName == nil {
		p.byName = map[string]*node{}
	}
	n := &node{kind: kind, name: name, ports: ports, cables: map[int]cable{}}
	p.nodes, p.byName[name] = append(p.nodes, n), n
	return name
}

// Cable joins two ports, at a rate such as "4xHDR".
func (p *Plan) Cable(a string, portA int, b string, portB int, rate string) {
	p.byName[a].cables[portA] = cable{p.byName[b], portB, rate}
	p.byName[b].cables[portB] = cable{p.byName[a], portA, rate}
	p.Links++
}

// SetGUID gives one to a host. Its ports have the next, and later hosts go on from there.
func (p *Plan) SetGUID(host string, guid uint64) {
	p.byName[host].preface = fmt.Sprintf("caguid=%#x\n", guid)
}

const usualRate = "4xEDR"

// AddHosts hangs so many new hosts on a switch, from a port on.
func (p *Plan) AddHosts(leaf string, firstPort, count int) {
	for i := range count {
		p.Cable(p.Add("Hca", fmt.Sprint("H", p.Hosts), 1), 1, leaf, firstPort+i, usualRate)
		p.Hosts++
	}
}

// AddPort gives a node one port more, and returns its number.
func (p *Plan) AddPort(name string) int {
	p.byName[name].ports++
	return p.byName[name].ports
}

// WithHostsOn hangs so many new hosts on new ports of each of some switches.
func (p *Plan) WithHostsOn(count int, switches ...string) *Plan {
	for _, name := range switches {
		for range count {
			p.AddHosts(name, p.AddPort(name), 1)
		}
	}
	return p
}

const aggregationPrefix = "AN-"

// WithAggregationNodes gives each switch one port more, with an adapter that is no host. It has no device ID that says so.
func (p *Plan) WithAggregationNodes() *Plan {
	for _, n := range p.nodes {
		if n.kind == "Switch" {
			n.ports += 1 + n.ports%2
			p.Cable(p.Add("Hca", aggregationPrefix+n.name, 1), 1, n.name, n.ports, usualRate)
		}
	}
	return p
}

// TwoLevels returns a fat-tree of switches with k ports: k²/2 hosts, on the leaves L0 and on, under the spines C0 and on.
func TwoLevels(k int) *Plan {
	p, half := new(Plan), k/2
	for spine := range half {
		p.Add("Switch", fmt.Sprint("C", spine), k)
	}
	for i := range k {
		leaf := p.Add("Switch", fmt.Sprint("L", i), k)
		p.AddHosts(leaf, 1, half)
		for spine := range half {
			p.Cable(leaf, half+1+spine, fmt.Sprint("C", spine), i+1, usualRate)
		}
	}
	return p
}

// ThreeLevels returns one of k³/4 hosts.
func ThreeLevels(k int) *Plan {
	p, half := new(Plan), k/2
	for core := range half * half {
		p.Add("Switch", fmt.Sprint("C", core), k)
	}
	for pod := range k {
		for i := range half {
			middle := p.Add("Switch", fmt.Sprintf("A%d_%d", pod, i), k)
			for j := range half {
				p.Cable(middle, half+1+j, fmt.Sprint("C", i*half+j), pod+1, usualRate)
			}
		}
		for i := range half {
			leaf := p.Add("Switch", fmt.Sprintf("L%d_%d", pod, i), k)
			p.AddHosts(leaf, 1, half)
			for j := range half {
				p.Cable(leaf, half+1+j, fmt.Sprintf("A%d_%d", pod, j), i+1, usualRate)
			}
		}
	}
	return p
}

// Torus returns side by side switches with a host each.
func Torus(side int) *Plan {
	p := new(Plan)
	name := func(x, y int) string { return fmt.Sprintf("S%d_%d", x%side, y%side) }
	for i := range side * side {
		p.AddHosts(p.Add("Switch", name(i/side, i), 8), 5, 1)
	}
	for i := range side * side {
		x, y := i/side, i%side
		p.Cable(name(x, y), 1, name(x+1, y), 2, usualRate)
		p.Cable(name(x, y), 3, name(x, y+1), 4, usualRate)
	}
	return p
}

// Ring returns so many switches, S0 and on, with two hosts each. Port 1 of each leads to the next.
func Ring(switches int) *Plan {
	p := new(Plan)
	for i := range switches {
		p.AddHosts(p.Add("Switch", fmt.Sprint("S", i), 4), 3, 2)
	}
	for i := range switches {
		p.Cable(fmt.Sprint("S", i), 1, fmt.Sprint("S", (i+1)%switches), 2, usualRate)
	}
	return p
}

// Random returns switches with up to two hosts each, joined by a tree and by as many cables again.
func Random(r *rand.Rand, switches int) *Plan {
	p := new(Plan)
	name := func(i int) string { return fmt.Sprint("S", i) }
	free := func(i int) int { return len(p.byName[name(i)].cables) + 1 }
	join := func(a, b int) {
		if a != b {
			p.Cable(name(a), free(a), name(b), free(b), usualRate)
		}
	}
	for i := range switches {
		p.AddHosts(p.Add("Switch", name(i), 36), 1, max(r.IntN(3), 1-i))
		join(i, r.IntN(max(i, 1)))
	}
	for range switches {
		join(r.IntN(switches), r.IntN(switches))
	}
	return p
}

// Without takes away so many in a hundred of the cables between switches.
func (p *Plan) Without(r *rand.Rand, percent int) *Plan {
	var between []cable
	for _, n := range p.nodes {
		for _, port := range slices.Sorted(maps.Keys(n.cables)) {
			if c := n.cables[port]; n.kind == "Switch" && c.to.kind == "Switch" && n.name < c.to.name {
				between = append(between, c)
			}
		}
	}
	for _, i := range r.Perm(len(between))[:len(between)*percent/100] {
		c := between[i]
		back := c.to.cables[c.port]
		delete(c.to.cables, c.port)
		delete(back.to.cables, back.port)
		p.Links--
	}
	return p
}

// String returns the plan in the simulator's short form, with the hosts first.
func (p *Plan) String() string {
	var hosts, others strings.Builder
	for _, n := range p.nodes {
		text := &others
		if n.kind == "Hca" {
			text = &hosts
		}
		fmt.Fprintf(text, "%s%s\t%d %q\n", n.preface, n.kind, n.ports, n.name)
		for _, port := range slices.Sorted(maps.Keys(n.cables)) {
			c := n.cables[port]
			fmt.Fprintf(text, "[%d]\t%q[%d]\t# \"\" lid 0 %s\n", port, c.to.name, c.port, c.rate)
		}
		text.WriteString("\n")
	}
	return hosts.String() + others.String()
}
