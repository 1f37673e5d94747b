package routing

import (
	"cmp"
	"slices"
)

// none stands for no link.
const none = -1

// A network is a Graph in the order of rank. A hop to a lower node is up.
type network struct {
	nodes  []node
	links  []link // those of each node together, by peer: so those that lead up come first
	hosts  []cost // how many each node has
	byGUID map[uint64]*node
	byLID  map[uint16]endpoint
}

type node struct {
	guid  uint64
	index int      // in the Graph
	lids  []uint16 // its hosts', then its own
	// The node's links are from first to end. Those before firstDown lead up.
	first, firstDown, end int32
	linkAt                []int32 // by port number, or none
}

// A link is one direction of a cable between two switches.
type link struct {
	peer int32 // the node that it leads to
	back int32 // the link in the other direction
	port uint8
}

// An endpoint is the port at which a LID leaves the network.
type endpoint struct {
	node int32
	port uint8
	host bool
}

func newNetwork(g Graph, order []int32) *network {
	net := &network{nodes: make([]node, len(order)), byGUID: map[uint64]*node{}, byLID: map[uint16]endpoint{}}
	rankOf := make([]int32, len(g))
	for s, i := range order {
		rankOf[i] = int32(s)
	}
	for _, i := range order {
		net.addNode(g, int(i), rankOf)
	}
	for _, n := range net.nodes {
		for i := n.first; i < n.end; i++ {
			l := &net.links[i]
			l.back = net.nodes[l.peer].linkAt[g[n.index].Ports[l.port].PeerPort]
		}
	}
	return net
}

func (net *network) addNode(g Graph, index int, rankOf []int32) {
	s, sw := rankOf[index], g[index]
	n := &net.nodes[s]
	*n = node{guid: sw.GUID, index: index, first: int32(len(net.links))}
	net.byGUID[n.guid] = n
	net.hosts = append(net.hosts, cost(sw.hosts()))
	for number, p := range sw.Ports {
		if p.LID != 0 {
			n.lids = append(n.lids, p.LID)
			net.byLID[p.LID] = endpoint{s, uint8(number), p.toHost()}
		} else if g.joins(index, number) {
			net.links = append(net.links, link{peer: rankOf[p.Switch], port: uint8(number)})
		}
	}
	if sw.LID != 0 {
		n.lids = append(n.lids, sw.LID)
		net.byLID[sw.LID] = endpoint{node: s}
	}
	n.firstDown, n.end = n.first, int32(len(net.links))
	n.linkAt = slices.Repeat([]int32{none}, len(sw.Ports))
	own := net.links[n.first:]
	slices.SortStableFunc(own, func(a, b link) int { return cmp.Compare(a.peer, b.peer) })
	for i, l := range own {
		n.linkAt[l.port] = n.first + int32(i)
		if l.peer < s {
			n.firstDown++
		}
	}
}

// link returns the link at a port, which n need not have, or none.
func (n *node) link(port uint8) int32 {
	if int(port) >= len(n.linkAt) {
		return none
	}
	return n.linkAt[port]
}

// lacksCableOf reports whether g has a cable between switches that net has not.
func (net *network) lacksCableOf(g Graph) bool {
	for i, s := range g {
		n := net.byGUID[s.GUID]
		for number, p := range s.Ports {
			if !g.joins(i, number) {
				continue
			}
			if n == nil {
				return true
			}
			if l := n.link(uint8(number)); l == none || net.nodes[net.links[l].peer].guid != g[p.Switch].GUID {
				return true
			}
		}
	}
	return false
}
