package check

import (
	"cmp"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// A comparison is of the live fabric with the expected one.
type comparison struct {
	*checker
	live     index
	troubled map[*ib.Port]bool
	hidden   map[*ib.Node]bool // expected nodes that may be behind a port that could not be read
	extra    map[*ib.Port]bool // both ends of the live cables that nothing accounts for yet
}

func (c *checker) cabling() {
	m := comparison{c, indexOf(c.fabric), troubledPorts(c.fabric), map[*ib.Node]bool{}, map[*ib.Port]bool{}}
	expected := indexOf(c.Expect)
	for a, b := range c.fabric.Links() {
		if !expected.joins(a, b) {
			m.extra[a], m.extra[b] = true, true
		}
	}
	m.markHidden()
	m.missingNodes()
	m.missingCables(m.moves(m.absentCables()))
	for a := range c.fabric.Links() {
		if m.extra[a] {
			c.find(UnexpectedCable, a, "%s is not among the expected cables", ends(a))
		}
	}
}

// joins reports whether there is a cable between the counterparts of a and b.
func (x index) joins(a, b *ib.Port) bool {
	p := x.port(a)
	return p != nil && p.Peer != nil && idOf(p.Peer) == idOf(b)
}

// blind reports whether the walk could not see what is behind the counterpart of an expected port.
func (m *comparison) blind(expected *ib.Port) bool {
	p := m.live.port(expected)
	if p == nil || p.Peer != nil {
		return false
	}
	unread := p.State == 0 && len(m.fabric.Problems) > 0
	return m.troubled[p] || cabled(p) || unread
}

// markHidden follows the expected cables from each blind port, and on through switches, which alone pass a walk on.
func (m *comparison) markHidden() {
	var through []*ib.Port
	for p := range m.Expect.Ports() {
		if m.blind(p) {
			through = append(through, p)
		}
	}
	for i := 0; i < len(through); i++ {
		q := through[i].Peer
		if q == nil || m.live[q.Node.GUID] != nil || m.hidden[q.Node] {
			continue
		}
		m.hidden[q.Node] = true
		if q.Node.Type == ib.Switch {
			through = append(through, q.Node.Ports...)
		}
	}
}

// missing reports whether an expected node is known not to be connected.
func (m *comparison) missing(n *ib.Node) bool { return m.live[n.GUID] == nil && !m.hidden[n] }

func (m *comparison) missingNodes() {
	for _, n := range m.Expect.Nodes {
		if !m.missing(n) {
			continue
		}
		var at *ib.Port
		var peers []string
		for _, p := range n.Ports {
			if p.Peer != nil {
				at, peers = cmp.Or(at, m.live.port(p.Peer)), append(peers, render.PortName(p.Peer))
			}
		}
		text := nodeName(n) + " is missing"
		if peers != nil {
			text += ", with " + count(len(peers), "cable") + " to " + list(peers)
		}
		m.find(MissingNode, at, "%s", text)
	}
}

func nodeName(n *ib.Node) string {
	if n.Description == "" {
		return n.GUID.String()
	}
	return render.Text(n.Description) + " (" + n.GUID.String() + ")"
}

// absentCables returns one end of each expected cable that is not in place, except for those of missing nodes.
func (m *comparison) absentCables() (absent []*ib.Port) {
	for a, b := range m.Expect.Links() {
		m.ExpectedCables++
		if !m.live.joins(a, b) && !m.missing(a.Node) && !m.missing(b.Node) {
			absent = append(absent, a)
		}
	}
	return absent
}

// unseen reports whether the expected cable at a may be in place although it was not found.
func (m *comparison) unseen(a *ib.Port) bool {
	return m.blind(a) || m.blind(a.Peer) || m.hidden[a.Node] && m.hidden[a.Peer.Node]
}

func (m *comparison) missingCables(absent []*ib.Port) {
	var unseen []string
	for _, a := range absent {
		if m.unseen(a) {
			unseen = append(unseen, ends(a))
		} else {
			m.find(MissingCable, cmp.Or(m.live.port(a), m.live.port(a.Peer)), "%s is missing", ends(a))
		}
	}
	if unseen != nil {
		m.Unchecked = append(m.Unchecked, count(len(unseen), "expected cable")+" behind ports that could not be read: "+list(unseen))
	}
}
