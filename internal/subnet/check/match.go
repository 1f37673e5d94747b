package check

import (
	"cmp"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/topology"
)

// A matching pairs the nodes and ports of the expected fabric with their counterparts in the actual one. Its maps go both ways.
//
// Adapters are paired port by port, since one side may have several nodes where the other has one: a ports report does not say
// which ports belong together, and a plan may give all of a host's ports to one node. Such a node has any one of the several
// as its counterpart.
type matching struct {
	expected, actual *ib.Fabric
	node             map[*ib.Node]*ib.Node
	port             map[*ib.Port]*ib.Port
	names            map[*ib.Node]nameSet // only if a side has nodes without GUIDs
}

// A pair is of an expected port and an actual one. The ports of a switch go together, and port 0 stands for them.
type pair struct{ expected, actual *ib.Port }

// unitOf returns the port that stands for p in a pair.
func unitOf(p *ib.Port) *ib.Port {
	if p.Node.Type == ib.Switch {
		return p.Node.Ports[0]
	}
	return p
}

func (m *matching) pairNodes(e, a *ib.Node) {
	m.node[e], m.node[a] = a, e
	for _, p := range e.Ports {
		if q := a.Port(p.Number); q != nil && m.free(pair{p, q}) {
			m.port[p], m.port[q] = q, p
		}
	}
}

func (m *matching) add(p pair) {
	e, a := p.expected.Node, p.actual.Node
	if e.Type == ib.Switch {
		m.pairNodes(e, a)
		return
	}
	m.node[e], m.node[a] = a, e
	m.port[p.expected], m.port[p.actual] = p.actual, p.expected
}

func (m *matching) free(p pair) bool {
	return m.port[p.expected] == nil && m.port[p.actual] == nil && p.expected.Node.Type == p.actual.Node.Type
}

// byGUID pairs nodes by their GUIDs, and then by those of their ports.
func (m *matching) byGUID() {
	nodes, ports := indexOf(m.actual), map[ib.GUID]*ib.Port{}
	for _, e := range m.expected.Nodes {
		if a := nodes[e.GUID]; a != nil && a.Type == e.Type && naming.HasGUID(e) {
			m.pairNodes(e, a)
		}
	}
	for a := range addressed(m.actual) {
		if m.port[a] == nil && a.GUID != 0 {
			ports[a.GUID] = a
		}
	}
	for e := range addressed(m.expected) {
		if a := ports[e.GUID]; a != nil && m.free(pair{e, a}) {
			m.add(pair{e, a})
		}
	}
	m.byUsualGUID(m.expected, nodes, func(e, a *ib.Port) pair { return pair{e, a} })
	m.byUsualGUID(m.actual, indexOf(m.expected), func(a, e *ib.Port) pair { return pair{e, a} })
}

// byUsualGUID pairs the adapters of a ports report with those of a file that has only the GUIDs of nodes.
func (m *matching) byUsualGUID(report *ib.Fabric, others index, pairOf func(own, other *ib.Port) pair) {
	for p := range addressed(report) {
		n := others[topology.UsualNodeGUID(p)]
		if n == nil || !topology.HasPortGUID(p.Node) || topology.HasPortGUID(n) {
			continue
		}
		if other := n.Port(p.Number); other != nil && m.free(pairOf(p, other)) {
			m.add(pairOf(p, other))
		}
	}
}

// byPlace pairs what is at the far ends of the cables of paired ports, if eligible agrees, and goes on from there. The pairs that
// most cables speak for come first, so that a few moved cables do not mislead it. It returns the new pairs.
func (m *matching) byPlace(eligible func(p pair, cables int) bool) (added []pair) {
	for {
		pairs, cables := m.neighbors()
		pairs = slices.DeleteFunc(pairs, func(p pair) bool { return !eligible(p, cables[p]) })
		if len(pairs) == 0 {
			return added
		}
		slices.SortStableFunc(pairs, func(p, q pair) int { return cmp.Compare(cables[q], cables[p]) })
		for _, p := range pairs {
			if m.free(p) {
				m.add(p)
				added = append(added, p)
			}
		}
	}
}

// neighbors returns the free pairs that are cabled to the same paired ports, and by how many cables.
func (m *matching) neighbors() (pairs []pair, cables map[pair]int) {
	cables = map[pair]int{}
	for e := range m.expected.Ports() {
		if e.Peer == nil || m.port[e] != nil {
			continue
		}
		known := m.port[e.Peer]
		if known == nil || known.Peer == nil {
			continue
		}
		if p := (pair{unitOf(e), unitOf(known.Peer)}); m.free(p) {
			if cables[p]++; cables[p] == 1 {
				pairs = append(pairs, p)
			}
		}
	}
	return pairs, cables
}

// replaces reports whether a new node has taken the place of one that is gone. A switch must have most of the old one's cables.
func (m *matching) replaces(p pair, cables int) bool {
	old := p.expected.Node
	if m.node[old] != nil || m.node[p.actual.Node] != nil {
		return false
	}
	known := 0
	for _, e := range old.Ports {
		if m.port[e.Peer] != nil {
			known++
		}
	}
	return old.Type != ib.Switch || 2*cables > known
}
