package symmetry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// A hostPort is a port that has a cable to a switch, under the name that the like port of another host has too.
type hostPort struct {
	name string
	*ib.Port
}

func (p hostPort) leaf() *ib.Node { return p.Peer.Node }

type host struct {
	name, series string
	rank         int // in the order of the hosts' names
	ports        []hostPort
	layout       *layout
}

// A layout is a way of cabling a host: which of its ports goes to which leaf. In a fabric with rails, the hosts of a
// scalable unit have the same one.
type layout struct {
	hosts  []*host
	names  string // of the ports
	leafOf map[string]*ib.Node
	leaves map[*ib.Node]bool
}

// hostsOf leaves out the hosts whose ports cannot be told apart by name.
func hostsOf(machines []naming.Machine) (hosts []*host, layouts []*layout) {
	known := map[string]*layout{}
	for rank, m := range machines {
		h := &host{name: m.Name, series: seriesOf(m.Name), rank: rank, ports: portsOf(m)}
		l, key := layoutOf(h.ports)
		if m.Ambiguous || len(h.ports) == 0 || len(l.leafOf) < len(h.ports) {
			continue
		}
		if known[key] == nil {
			known[key], layouts = l, append(layouts, l)
		}
		h.layout = known[key]
		h.layout.hosts, hosts = append(h.layout.hosts, h), append(hosts, h)
	}
	return hosts, layouts
}

func portsOf(m naming.Machine) (ports []hostPort) {
	for _, a := range m.Adapters {
		for _, p := range a.Ports {
			name := a.Adapter
			if name == "" || p.Number > 1 {
				name = fmt.Sprintf("%s[%d]", name, p.Number)
			}
			if p.Peer != nil && p.Peer.Node.Type == ib.Switch {
				ports = append(ports, hostPort{name, p})
			}
		}
	}
	return ports
}

// layoutOf also returns a key that equal layouts share.
func layoutOf(ports []hostPort) (l *layout, key string) {
	l = &layout{leafOf: map[string]*ib.Node{}, leaves: map[*ib.Node]bool{}}
	var names, leaves []byte
	for _, p := range ports {
		l.leafOf[p.name], l.leaves[p.leaf()] = p.leaf(), true
		names, leaves = fmt.Appendf(names, "%q", p.name), fmt.Append(leaves, p.leaf().GUID)
	}
	l.names = string(names)
	return l, l.names + string(leaves)
}

// railPatterns returns, for each leaf, the layouts on it that hosts can be held to. Such a layout spans several leaves, and
// overrules any other layout there of the same ports. Half of the hosts with those ports must have such a
// layout, or else the fabric has no rails.
func railPatterns(layouts []*layout) map[*ib.Node][]*layout {
	onLeaf := byLeaf(layouts)
	var patterns []*layout
	all, regular := map[string]int{}, map[string]int{}
	for _, l := range layouts {
		all[l.names] += len(l.hosts)
		if len(l.hosts) > 1 && len(l.leaves) > 1 && l.prevails(onLeaf) {
			patterns = append(patterns, l)
			regular[l.names] += len(l.hosts)
		}
	}
	return byLeaf(slices.DeleteFunc(patterns, func(l *layout) bool { return 2*regular[l.names] < all[l.names] }))
}

func byLeaf(layouts []*layout) map[*ib.Node][]*layout {
	onLeaf := map[*ib.Node][]*layout{}
	for _, l := range layouts {
		for leaf := range l.leaves {
			onLeaf[leaf] = append(onLeaf[leaf], l)
		}
	}
	return onLeaf
}

func (l *layout) prevails(onLeaf map[*ib.Node][]*layout) bool {
	for leaf := range l.leaves {
		for _, other := range onLeaf[leaf] {
			if other != l && other.names == l.names && !l.overrules(other) {
				return false
			}
		}
	}
	return true
}

// overrules reports whether the hosts of another layout should have this one. If they have the same three or more leaves in
// another order, that is no design and no chance, so a simple majority decides, or else the first host's name.
func (l *layout) overrules(other *layout) bool {
	if len(l.leaves) > 2 && l.names == other.names && maps.Equal(l.leaves, other.leaves) {
		return cmp.Or(len(l.hosts)-len(other.hosts), other.hosts[0].rank-l.hosts[0].rank) > 0
	}
	return outnumbers(len(l.hosts), len(other.hosts))
}

// commonKeys counts the keys that two maps share.
func commonKeys[K comparable, V any](a, b map[K]V) (count int) {
	for k := range a {
		if _, ok := b[k]; ok {
			count++
		}
	}
	return count
}
