package check

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// namesakes are the free ports that go by one name, of which only port 0 for a switch.
type namesakes struct {
	name             string
	expected, actual []*ib.Port
}

// byName pairs the nodes of a plan, on the best evidence first: unique names, then cables where a name fits several nodes, then
// what is left of each name, and last the places of adapters that have no name. It returns the names that remain ambiguous.
func (m *matching) byName() (ambiguous []namesakes) {
	for _, same := range m.namesakes(func(s nameSet) []string { return s.own }) {
		if e, a := same.expected[0].Node, same.actual[0].Node; oneNode(same.expected) && oneNode(same.actual) &&
			m.node[e] == nil && m.node[a] == nil {
			m.pairNodes(e, a)
		}
	}
	for {
		before := len(m.port)
		m.byPlace(func(p pair, cables int) bool {
			return m.fits(p) || p.expected.Node.Type == ib.Switch && nameless(p) && m.replaces(p, cables)
		})
		ambiguous = slices.DeleteFunc(m.namesakes(nameSet.all), m.pairRest)
		if len(m.port) == before && m.byPlace(func(p pair, _ int) bool { return p.expected.Node.Type != ib.Switch && nameless(p) }) == nil {
			return ambiguous
		}
	}
}

// nameless reports whether one of a pair is in a plan, and the other has no name that could contradict it.
func nameless(p pair) bool {
	e, a := p.expected.Node, p.actual.Node
	return !naming.HasGUID(e) && unnamed(a) || !naming.HasGUID(a) && unnamed(e)
}

// fits reports whether names allow a pair. They count only where a side has no GUID.
func (m *matching) fits(p pair) bool {
	e, a := p.expected.Node, p.actual.Node
	return inPlan(e, a) && m.names[e].fits(m.names[a])
}

func inPlan(e, a *ib.Node) bool { return !naming.HasGUID(e) || !naming.HasGUID(a) }

func oneNode(ports []*ib.Port) bool { return ports[0].Node == ports[len(ports)-1].Node }

// namesakes returns the names that fit free ports on both sides, in order.
func (m *matching) namesakes(namesOf func(nameSet) []string) (all []namesakes) {
	type key struct {
		name     string
		nodeType ib.NodeType
	}
	byName := func(f *ib.Fabric) map[key][]*ib.Port {
		ports := map[key][]*ib.Port{}
		for p := range addressed(f) {
			if m.port[p] != nil {
				continue
			}
			for _, name := range namesOf(m.names[p.Node]) {
				ports[key{name, p.Node.Type}] = append(ports[key{name, p.Node.Type}], p)
			}
		}
		return ports
	}
	expected, actual := byName(m.expected), byName(m.actual)
	for _, k := range slices.SortedFunc(maps.Keys(expected), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.nodeType, b.nodeType))
	}) {
		if m.planUses(k.name, expected[k]) && actual[k] != nil || m.planUses(k.name, actual[k]) {
			all = append(all, namesakes{k.name, expected[k], actual[k]})
		}
	}
	return all
}

// planUses reports whether name is what a plan calls the node of one of the ports.
func (m *matching) planUses(name string, ports []*ib.Port) bool {
	return slices.ContainsFunc(ports, func(p *ib.Port) bool {
		return !naming.HasGUID(p.Node) && slices.Contains(m.names[p.Node].own, name)
	})
}

// pairRest pairs namesakes that are not in their expected places, if it is clear what is meant: there is one on each side, or all
// are adapters of one host, which the plan does not tell apart. It reports whether that is so.
func (m *matching) pairRest(same namesakes) bool {
	ofOneHost := !slices.ContainsFunc(slices.Concat(same.expected, same.actual), func(p *ib.Port) bool {
		return m.names[p.Node].host != same.name
	})
	if !ofOneHost && len(same.expected)+len(same.actual) > 2 {
		return false
	}
	slices.SortStableFunc(same.actual, func(p, q *ib.Port) int { // mlx5_2 before mlx5_10
		s, t := p.Node.Description, q.Node.Description
		return cmp.Or(cmp.Compare(len(s), len(t)), cmp.Compare(s, t))
	})
	for _, e := range same.expected {
		i := slices.IndexFunc(same.actual, func(a *ib.Port) bool { return m.free(pair{e, a}) && m.fits(pair{e, a}) })
		if i >= 0 {
			m.add(pair{e, same.actual[i]})
		}
	}
	return true
}
