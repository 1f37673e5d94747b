package check

import (
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// A guess returns the end of an extra cable that is what the end a of an expected cable has become, or nil.
type guess func(a *ib.Port) *ib.Port

// moves pairs absent cables with extra ones, and returns the absent ones that remain. Each guess is tried on all cables before
// the next, less likely one, so that where cables have taken each other's ports, each is paired with its own.
func (m *comparison) moves(absent []*ib.Port) []*ib.Port {
	for _, g := range []guess{m.otherPort, m.sameHostPort, m.sameNodes(), m.samePort} {
		absent = slices.DeleteFunc(absent, func(a *ib.Port) bool { return m.move(a, g) || m.move(a.Peer, g) })
	}
	return absent
}

func (m *comparison) move(a *ib.Port, g guess) bool {
	p := g(a)
	if p == nil {
		return false
	}
	delete(m.extra, p)
	delete(m.extra, p.Peer)
	m.asExpected[p], m.asExpected[p.Peer] = a, a.Peer
	if p == m.match.port[a] {
		m.find(MovedCable, p, "%s goes to %s instead of %s", render.PortName(p), render.PortName(p.Peer), render.PortName(a.Peer))
	} else {
		m.find(MovedCable, p, "%s is there instead of %s", ends(p), ends(a))
	}
	return true
}

// samePort guesses that the end a has stayed.
func (m *comparison) samePort(a *ib.Port) *ib.Port {
	if p := m.match.port[a]; m.extra[p] {
		return p
	}
	return nil
}

// otherPort guesses that the end a has stayed, and the other is still in the same node.
func (m *comparison) otherPort(a *ib.Port) *ib.Port {
	if p := m.samePort(a); p != nil && p.Peer.Node == m.match.node[a.Peer.Node] {
		return p
	}
	return nil
}

// sameHostPort guesses that the end a has stayed in a host.
func (m *comparison) sameHostPort(a *ib.Port) *ib.Port {
	if a.Node.Type == ib.Switch {
		return nil
	}
	return m.samePort(a)
}

// sameNodes guesses that both ends have moved within their nodes.
func (m *comparison) sameNodes() guess {
	between := map[[2]*ib.Node][]*ib.Port{}
	for a, b := range m.fabric.Links() {
		if nodes := [2]*ib.Node{a.Node, b.Node}; m.extra[a] {
			between[nodes] = append(between[nodes], a)
		}
	}
	return func(a *ib.Port) *ib.Port {
		ports := between[[2]*ib.Node{m.match.node[a.Node], m.match.node[a.Peer.Node]}] // no more than a node has
		if i := slices.IndexFunc(ports, func(p *ib.Port) bool { return m.extra[p] }); i >= 0 && !m.actual.unseen(a) {
			return ports[i]
		}
		return nil
	}
}
