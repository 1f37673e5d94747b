package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// A comparison is of the actual fabric with the expected one.
type comparison struct {
	*checker
	match            *matching
	actual, expected *side
	extra            map[*ib.Port]bool // both ends of the actual cables that nothing accounts for yet
}

func (c *checker) cabling() {
	match := &matching{expected: c.Expect, actual: c.fabric, node: map[*ib.Node]*ib.Node{}, port: map[*ib.Port]*ib.Port{}}
	m := comparison{c, match, newSide(c.fabric, match), newSide(c.Expect, match), map[*ib.Port]bool{}}
	match.byGUID()
	if isPlan(c.Expect) || isPlan(c.fabric) {
		m.matchPlan()
	}
	m.replacedNodes()
	m.actual.markHidden(m.expected)
	m.expected.markHidden(m.actual)
	listed := slices.ContainsFunc(c.Expect.Nodes, m.expected.isAggregationNode)
	leftOut := func(n *ib.Node) bool { return m.actual.isAggregationNode(n) && (!listed || m.expected.leavesOut(n)) }
	for a, b := range c.fabric.Links() {
		if m.inPlace(a) {
			c.asExpected[a] = match.port[a]
		} else if !leftOut(a.Node) && !leftOut(b.Node) {
			m.extra[a], m.extra[b] = true, true
		}
	}
	m.missingNodes()
	m.missingCables(m.moves(m.absentCables()))
	m.incompleteBaseline(m.unexpectedCables())
}

func isPlan(f *ib.Fabric) bool {
	return slices.ContainsFunc(f.Nodes, func(n *ib.Node) bool { return !naming.HasGUID(n) })
}

func (m *comparison) matchPlan() {
	m.match.names = map[*ib.Node]nameSet{}
	for _, n := range slices.Concat(m.Expect.Nodes, m.fabric.Nodes) {
		m.match.names[n] = m.namesOf(n)
	}
	var lines []string
	for _, same := range m.match.byName() {
		var nodes []string
		for _, p := range same.expected {
			m.actual.hidden[p.Node] = true
		}
		for _, p := range same.actual {
			m.expected.hidden[p.Node] = true
			nodes = append(nodes, nodeName(p.Node))
		}
		lines = append(lines, fmt.Sprintf("the name %q is ambiguous, and the cables do not settle it: %s expected, and it fits %s",
			same.name, count(len(same.expected), "node"), list(slices.Compact(nodes))))
	}
	m.unchecked(lines, "names are ambiguous")
	m.unnamedNodes()
	m.hostsAsWholes = anyPortOf(m.Expect, func(e *ib.Port) bool {
		return m.match.port[e] != nil && m.match.port[e].Node != m.match.node[e.Node]
	})
}

// unnamedNodes notes the nodes that were taken for those of a plan although their names do not say so.
func (m *comparison) unnamedNodes() {
	var taken []string
	for a := range addressed(m.fabric) {
		if e := m.match.port[a]; e != nil && inPlan(e.Node, a.Node) && !m.match.fits(pair{e, a}) {
			taken = append(taken, nodeName(a.Node)+" for "+nodeName(e.Node))
		}
	}
	taken = slices.Compact(taken)
	if taken != nil {
		m.note(UnnamedNode, "%s without a name, matched by cables alone: %s", count(len(taken), "node"), list(taken))
	}
}

func (m *comparison) replacedNodes() {
	reported := map[*ib.Node]bool{}
	for _, p := range m.match.byPlace(m.match.replaces) {
		old, now := p.expected.Node, p.actual.Node
		if !reported[old] && !reported[now] && !m.actual.isAggregationNode(now) { // that is replaced with its switch
			text := nodeName(old) + " was replaced by " + nodeName(now)
			if p.actual.Peer != nil {
				text += ", on " + render.PortName(p.actual.Peer)
			}
			m.report(Finding{ReplacedNode, p.actual, text}, subject{[]*ib.Node{old, now}, []*ib.Port{p.expected, p.actual, p.actual.Peer}})
		}
		reported[old], reported[now] = true, true
	}
}

// inPlace reports whether the cable at a port of either side is on the other side too.
func (m *comparison) inPlace(a *ib.Port) bool {
	p := m.match.port[a]
	return p != nil && p.Peer != nil && p.Peer == m.match.port[a.Peer]
}

func (m *comparison) missingNodes() {
	for _, n := range m.Expect.Nodes {
		if !m.actual.lacks(n) || m.expected.isAggregationNode(n) && m.actual.leavesOut(n) {
			continue
		}
		var at *ib.Port
		var peers []string
		for _, p := range n.Ports {
			if p.Peer != nil {
				at, peers = cmp.Or(at, m.match.port[p.Peer]), append(peers, render.PortName(p.Peer))
			}
		}
		text := nodeName(n) + " is missing"
		if peers != nil {
			text += ", with " + count(len(peers), "cable") + " to " + list(peers)
		}
		about := subject{nodes: []*ib.Node{n}}
		if n.Type != ib.Switch { // an exception for what is missing at one port must not cover a whole switch
			about.ports = append(slices.Clip(n.Ports), at)
		}
		m.report(Finding{MissingNode, at, text}, about)
	}
}

func nodeName(n *ib.Node) string {
	switch {
	case n.Description == "":
		return n.GUID.String()
	case !naming.HasGUID(n):
		return render.Text(n.Description)
	}
	return render.Text(n.Description) + " (" + n.GUID.String() + ")"
}

// absentCables returns one end of each expected cable that is not in place, except for those of missing nodes.
func (m *comparison) absentCables() (absent []*ib.Port) {
	for a, b := range m.Expect.Links() {
		m.ExpectedCables++
		if !m.inPlace(a) && !m.actual.lacks(a.Node) && !m.actual.lacks(b.Node) {
			absent = append(absent, a)
		}
	}
	return absent
}

func (m *comparison) missingCables(absent []*ib.Port) {
	var unseen []string
	for _, a := range absent {
		if m.actual.unseen(a) {
			unseen = append(unseen, ends(a))
			continue
		}
		p, q := m.match.port[a], m.match.port[a.Peer]
		m.report(Finding{MissingCable, cmp.Or(p, q), ends(a) + " is missing"}, aboutPorts(a, a.Peer, p, q))
	}
	if unseen != nil {
		cause := "between nodes with ambiguous names"
		if len(m.fabric.Problems) > 0 || m.match.names == nil {
			cause = "behind ports that could not be read"
		}
		m.Unchecked = append(m.Unchecked, count(len(unseen), "expected cable")+" "+cause+": "+list(unseen))
	}
}

// unexpectedCables returns the extra cables of which the expected fabric cannot tell, and reports the others.
func (m *comparison) unexpectedCables() (unseen []string) {
	for a := range m.fabric.Links() {
		switch {
		case !m.extra[a]:
		case m.expected.unseen(a):
			unseen = append(unseen, ends(a))
		default:
			m.find(UnexpectedCable, a, "%s is not among the expected cables", ends(a))
		}
	}
	return unseen
}

func (m *comparison) incompleteBaseline(unseen []string) {
	var problems []string
	for _, p := range m.Expect.Problems {
		problems = append(problems, problemText(p))
	}
	if problems == nil {
		return
	}
	text := "the saved walk of the expected fabric was incomplete: " + list(problems)
	if unseen != nil {
		text += fmt.Sprintf("; so it says nothing of %s: %s", count(len(unseen), "cable"), list(unseen))
	}
	m.note(IncompleteBaseline, "%s", text)
}
