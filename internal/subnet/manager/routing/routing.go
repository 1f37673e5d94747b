// Package routing computes the forwarding tables of a subnet.
//
// Every topology is routed up*/down*: the switches are ranked, a hop to a lower rank is up, and no route goes up after it
// has gone down, which rules out credit loops. A fat-tree differs only in its ranking, under which all shortest paths
// between leaves are legal. Of the legal routes with the fewest hops, each LID gets those that carry the least so far, and
// then single entries are changed where that relieves a link that carries more than its share.
package routing

import (
	"bytes"

	"github.com/weft/weft/internal/subnet/fattree"
)

// A Graph is the switches of a subnet, all connected to each other. It may be empty.
type Graph []Switch

// A Switch is one of a Graph.
type Switch struct {
	GUID  uint64
	LID   uint16
	Ports []Port // by number; entry 0 is the switch itself and is zero
	Root  bool   // the operator has named it as one of the top tier
}

func (s Switch) hosts() (n int) {
	for _, p := range s.Ports {
		if p.toHost() {
			n++
		}
	}
	return n
}

// A Port says where a cable leads. It is zero if there is no usable one.
type Port struct {
	LID      uint16 // of the adapter's port behind it, or 0
	Switch   int32  // index in the Graph of the switch behind it, if PeerPort != 0 && LID == 0
	PeerPort uint8  // port number at the other end, set for switch cables only
	// Aggregation says that the adapter is inside the switch. It gets routes, which do not count as load.
	Aggregation bool
}

func (p Port) toHost() bool   { return p.LID != 0 && !p.Aggregation }
func (p Port) toSwitch() bool { return p.PeerPort != 0 && p.LID == 0 }

// NoRoute is the entry of a table for a LID that is not in use.
const NoRoute = 255

const (
	fatTree = "fat-tree"
	upDown  = "up/down"
	// blockSize is the entries of a table that are set with one datagram.
	blockSize = 64
)

// Routes are the routes of one Graph. They are immutable, and do not refer to the Graph.
type Routes struct {
	// Method is "fat-tree" or "up/down".
	Method string
	// Tables has output ports by Graph index, then by LID: NoRoute for an unused LID, and 0 for the switch's own. All have
	// one length, the least multiple of 64 that holds the highest LID.
	Tables [][]uint8
	// Busiest is the most routes from host to host that one link between switches carries, one way. Even is what it
	// would carry if the routes were spread perfectly.
	Busiest, Even int

	net       *network
	hosts     int
	spreadFor int // the fewest hosts that there have been since routing afresh
}

// Imbalance returns Busiest divided by Even, or 1 if no route crosses a link.
func (r *Routes) Imbalance() float64 { return float64(max(r.Busiest, 1)) / float64(max(r.Even, 1)) }

// Route computes tables by which every switch reaches every LID, without credit loops.
//
// If previous is not nil, its entries are kept where they are still legal and as short as any. Switches are matched by
// GUID. But to bring balance back, previous is ignored once a cable between switches is gained, or the hosts have more
// than doubled since it last was. When fewer hosts are gained, entries also change where that relieves a link.
func Route(g Graph, previous *Routes) *Routes {
	if previous != nil && previous.outgrownBy(g) {
		previous = nil
	}
	tree := g.structure()
	tiers := fattree.Find(tree)
	method, order := rank(g, tree, tiers, previous)
	r := &Routes{Method: method, Tables: emptyTables(g), net: newNetwork(g, order), hosts: hostsIn(g), spreadFor: hostsIn(g)}
	if previous != nil {
		r.spreadFor = min(r.spreadFor, previous.spreadFor)
	}
	router := newRouter(r, previous)
	router.run()
	r.Even = max(narrowestCut(tree, tiers.Of), router.meanLoad())
	if previous == nil || r.hosts > previous.hosts {
		router.relieve(cost(r.Even) * oneRoute)
	}
	r.Busiest = int(router.busiest() / oneRoute)
	return r
}

func emptyTables(g Graph) [][]uint8 {
	var top uint16
	for _, s := range g {
		top = max(top, s.LID)
		for _, p := range s.Ports {
			top = max(top, p.LID)
		}
	}
	size := (int(top)/blockSize + 1) * blockSize
	tables := make([][]uint8, len(g))
	for i := range tables {
		tables[i] = bytes.Repeat([]byte{NoRoute}, size)[:size:size]
	}
	return tables
}
