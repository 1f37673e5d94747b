package manager

import (
	"fmt"
	"iter"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/ib/mad"
	"github.com/weft/weft/internal/subnet/manager/routing"
)

// A subnet is the part of a fabric that is managed, with what was last read of it or written to it.
type subnet struct {
	local    *station
	stations []*station // the nearest first
	switches []*station // those among them
	found    []*station // all that discovery has, left out or not
	prefix   uint64
	routes   *routing.Routes
}

// A station is what has a LID: a switch, or one port of another node.
type station struct {
	guid, nodeGUID ib.GUID
	description    string
	ports          []port // of a switch by number, from 0; of another node the one
	nodeInfo       nodeInfo
	aggregation    bool // it is an adapter inside a switch
	*forwarder          // nil unless it is a switch

	route mad.Route
	lid   uint16 // which it is to have

	keys      []byte // its table of P_Keys, until that is right
	extension string // the name of one that is on
	stranger  bool   // it was at work under another manager, and has yet to hear of this one
	leftOut   bool
}

// A forwarder is what only a switch has.
type forwarder struct {
	root       bool // the operator has named it as one
	switchInfo switchInfo
	table      []byte           // the start of its unicast table; the rest is unknown
	trees      map[uint32]block // the known blocks of its multicast table, by modifier
}

type port struct {
	station *station
	peer    *port // nil unless its cable is in use
	gbps    float64
	number  uint8
	info    portInfo
}

// A portName outlasts a sweep.
type portName struct {
	node   ib.GUID
	number uint8
}

func (p *port) name() portName { return portName{p.station.nodeGUID, p.number} }

func (p *port) String() string {
	return fmt.Sprintf("%v/%d %q", p.station.nodeGUID, p.number, p.station.description)
}

// cut takes p's cable out of use.
func (p *port) cut() {
	if p.peer != nil {
		p.peer.peer, p.peer = nil, nil
	}
}

func (st *station) String() string { return st.own().String() }

func (st *station) isSwitch() bool { return st.forwarder != nil }

func (st *station) isHost() bool { return !st.isSwitch() && !st.aggregation }

// own returns the port that has the LID.
func (st *station) own() *port { return &st.ports[0] }

func (st *station) port(number uint8) *port {
	if !st.isSwitch() {
		return st.own()
	}
	return &st.ports[number]
}

// atWork reports whether a manager has brought a link of st up.
func (st *station) atWork() bool {
	return slices.ContainsFunc(st.ports, func(p port) bool { return p.number > 0 && p.info.state() == ib.Active })
}

// portsOf yields all ports of the stations. It takes one of each in turn, so that the requests in flight go to different
// agents.
func portsOf(stations []*station) iter.Seq[*port] {
	return func(yield func(*port) bool) {
		left := slices.Clone(stations)
		for i := 0; len(left) > 0; i++ {
			for _, st := range left {
				if !yield(&st.ports[i]) {
					return
				}
			}
			left = slices.DeleteFunc(left, func(st *station) bool { return len(st.ports) == i+1 })
		}
	}
}

// reach finds a shortest directed route to each station, and drops those that have none or are left out.
func (s *subnet) reach() {
	before, reached := s.stations, map[*station]bool{s.local: true}
	s.stations, s.switches = append(make([]*station, 0, len(before)), s.local), nil
	for i := 0; i < len(s.stations); i++ {
		st := s.stations[i]
		if st.isSwitch() {
			s.switches = append(s.switches, st)
		}
		for j := range st.ports {
			if p := &st.ports[j]; p.peer != nil && !reached[p.peer.station] && !p.peer.station.leftOut && st.route.Hops() < mad.MaxHops {
				next := p.peer.station
				reached[next], next.route, s.stations = true, st.route.Then(p.number), append(s.stations, next)
			}
		}
	}
	for _, st := range before {
		for i := 0; !reached[st] && i < len(st.ports); i++ {
			st.leftOut = true
			st.ports[i].cut()
		}
	}
}

func (s *subnet) hosts() (count int) {
	for _, st := range s.stations {
		if st.isHost() {
			count++
		}
	}
	return count
}

// byLID returns the stations that have these LIDs.
func (s *subnet) byLID(lids map[uint16]bool) []*station {
	return slices.DeleteFunc(slices.Clone(s.stations), func(st *station) bool { return !lids[st.lid] })
}

// graph returns the switches, in their order, as routing takes them, without the ports to avoid.
func (s *subnet) graph(avoid map[*port]bool) routing.Graph {
	index := make(map[*station]int32, len(s.switches))
	for i, st := range s.switches {
		index[st] = int32(i)
	}
	g := make(routing.Graph, len(s.switches))
	for i, st := range s.switches {
		g[i] = routing.Switch{GUID: uint64(st.guid), LID: st.lid, Root: st.root, Ports: make([]routing.Port, len(st.ports))}
		for j := range st.ports {
			if avoid[&st.ports[j]] {
				continue
			}
			if peer := st.ports[j].peer; peer != nil && peer.station.isSwitch() {
				g[i].Ports[j] = routing.Port{Switch: index[peer.station], PeerPort: peer.number}
			} else if peer != nil {
				g[i].Ports[j] = routing.Port{LID: peer.station.lid, Aggregation: peer.station.aggregation}
			}
		}
	}
	return g
}
