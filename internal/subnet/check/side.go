package check

import (
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// A side is one of the two fabrics of a comparison, with what it cannot tell. What it lacks is no difference if it could not
// have shown it.
type side struct {
	*ib.Fabric
	match       *matching
	aggregation map[*ib.Node]bool

	troubled map[*ib.Port]bool
	// vague says that the walk was incomplete at places that are unknown.
	vague bool
	// hidden has the nodes of the other side that this side may have, although they have no counterpart.
	hidden map[*ib.Node]bool
}

func newSide(f *ib.Fabric, m *matching) *side {
	s := &side{Fabric: f, match: m, aggregation: fattree.AggregationNodes(f), troubled: troubledPorts(f), hidden: map[*ib.Node]bool{}}
	s.vague = s.troubled[nil] || render.Unseen(f)
	return s
}

func (s *side) isAggregationNode(n *ib.Node) bool { return s.aggregation[n] }

// blind reports whether this side's walk could not see what is behind the counterpart of a port of the other side.
func (s *side) blind(other *ib.Port) bool {
	p := s.match.port[other]
	if p == nil || p.Peer != nil {
		return false
	}
	unread := p.State == 0 && (s.vague || s.troubled[unitOf(p)])
	return s.troubled[p] || cabled(p) || unread
}

// markHidden follows the cables of the other side from each blind port, and on through switches, which alone pass a walk on.
func (s *side) markHidden(other *side) {
	var through []*ib.Port
	for p := range other.Ports() {
		if s.blind(p) {
			through = append(through, p)
		}
	}
	for i := 0; i < len(through); i++ {
		q := through[i].Peer
		if q == nil || !s.lacks(q.Node) {
			continue
		}
		s.hidden[q.Node] = true
		if q.Node.Type == ib.Switch {
			through = append(through, q.Node.Ports...)
		}
	}
}

// lacks reports whether this side is known not to have a node of the other.
func (s *side) lacks(n *ib.Node) bool { return s.match.node[n] == nil && !s.hidden[n] }

// unseen reports whether the cable at a port of the other side may be on this side too, although it was not found.
func (s *side) unseen(a *ib.Port) bool {
	b := a.Peer
	if s.blind(a) || s.blind(b) {
		return true
	}
	neitherEnd := s.match.port[a] == nil && s.match.port[b] == nil
	return neitherEnd && (s.hidden[a.Node] || s.hidden[b.Node]) && !s.lacks(a.Node) && !s.lacks(b.Node)
}

// leavesOut reports whether it is no difference that this side lacks an aggregation node of the other. Plans seldom list those,
// and one whose switch is lacking too is a part of that.
func (s *side) leavesOut(n *ib.Node) bool {
	return s.match.node[n] == nil && slices.ContainsFunc(n.Ports, func(p *ib.Port) bool {
		if p.Peer == nil {
			return false
		}
		owner := s.match.node[p.Peer.Node]
		return owner == nil || !naming.HasGUID(owner)
	})
}
