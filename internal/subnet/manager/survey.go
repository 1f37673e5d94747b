package manager

import (
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
)

var errCutOff = errors.New("the local port is cut off")

// survey walks the fabric, and reads what it takes to manage it. It writes nothing. What is known of the stations that
// have been at work since the sweep before, if there was one, is not read again.
func (p *pass) survey(before *subnet) (*subnet, error) {
	f, err := ib.Discover(p.ctx, p.client)
	if err != nil {
		return nil, err
	}
	s, ports := subnetOf(f, p.findRoots(f))
	for _, problem := range f.Problems {
		at := ports[problem.Port]
		if err := fmt.Errorf("%v: %w", at, problem.Err); errors.Is(err, ib.ErrDuplicateGUID) {
			p.objections = append(p.objections, objection{error: err})
		} else if at.number > 0 && at.peer == nil { // any other problem is with what is read again below
			p.note(err)
		}
	}
	for _, at := range ports {
		if p.flaps.holds(at.name()) && at.station != s.local {
			at.cut()
		}
	}
	s.reach()
	leaveOut(s, p.do(reads(portsOf(s.stations))))
	leaveOut(s, p.readSwitches(s.switches))
	for was, at := range ports {
		if at.number > 0 && !at.station.leftOut && (was.State > ib.Down) != (at.info.state() > ib.Down) {
			at.cut()
			p.note(fmt.Errorf("%v has changed during the sweep", at))
		}
	}
	s.reach()
	p.learn(s, s.inherit(before))
	switch {
	case p.err != nil:
		return nil, p.err
	case s.local.leftOut:
		return nil, fmt.Errorf("%w: %w", errCutOff, firstFew(p.setbacks))
	case !s.local.isSwitch() && s.local.own().info.state() <= ib.Down:
		return nil, fmt.Errorf("%w: it has no link", errCutOff)
	}
	return s, nil
}

// findRoots goes on without the roots that are missing, since a spine may well be off.
func (m *Manager) findRoots(f *ib.Fabric) []*ib.Node {
	roots, missing := m.cfg.Roots.In(f)
	if len(missing) > 0 && !slices.Equal(missing, m.missingRoots) {
		m.cfg.Log.Warn("some roots are not in the fabric", "missing", abridge(missing, portsNamed), "found", len(roots))
	}
	m.missingRoots = missing
	return roots
}

func subnetOf(f *ib.Fabric, roots []*ib.Node) (*subnet, map[*ib.Port]*port) {
	s, ports, aggregation := new(subnet), map[*ib.Port]*port{}, fattree.AggregationNodes(f)
	add := func(of []*ib.Port) {
		n := of[0].Node
		st := &station{guid: of[0].GUID, nodeGUID: n.GUID, description: n.Description, ports: make([]port, len(of)), aggregation: aggregation[n]}
		if n.Type == ib.Switch {
			st.forwarder = &forwarder{trees: map[uint32]block{}, root: slices.Contains(roots, n)}
		}
		for i, p := range of {
			st.ports[i], ports[p] = port{station: st, number: uint8(p.Number), gbps: p.Gbps()}, &st.ports[i]
		}
		s.stations = append(s.stations, st)
	}
	for _, n := range f.Nodes {
		if n.Type == ib.Switch {
			add(n.Ports)
			continue
		}
		for one := range slices.Chunk(n.Ports, 1) {
			add(one)
		}
	}
	for a, b := range f.Links() {
		gbps := max(a.Gbps(), b.Gbps()) // one end may not have said
		ports[a].peer, ports[b].peer, ports[a].gbps, ports[b].gbps = ports[b], ports[a], gbps, gbps
	}
	s.local, s.found = ports[f.Local].station, s.stations
	return s, ports
}

func reads(ports iter.Seq[*port]) iter.Seq[request] {
	return forEach(ports, func(at *port) (request, bool) { return at.read(), true })
}

func (p *port) read() request { return get(p.station, portInfoID, uint32(p.number), p.info[:]) }

func (p *pass) readSwitches(switches []*station) []failure {
	return p.do(forEach(slices.Values(switches), func(st *station) (request, bool) {
		return get(st, switchInfoID, 0, st.switchInfo[:]), true
	}))
}

// A grievance is a failure or an objection.
type grievance interface{ against() *station }

// leaveOut drops the stations against which there is something, and what can be reached only through them.
func leaveOut[G grievance](s *subnet, grievances []G) {
	for _, g := range grievances {
		if st := g.against(); st != nil {
			st.leftOut = true
		}
	}
	if len(grievances) > 0 {
		s.reach()
	}
}

// inherit returns the stations of which nothing is known. One that has been reset, or has had another manager, is such.
func (s *subnet) inherit(before *subnet) (unknown []*station) {
	if before == nil {
		return s.stations
	}
	s.routes = before.routes
	old := make(map[portName]*station, len(before.stations))
	for _, st := range before.stations {
		old[st.own().name()] = st
	}
	for _, st := range s.stations {
		was, info := old[st.own().name()], &st.own().info
		if was == nil || was.isSwitch() != st.isSwitch() || !st.atWork() || info.lid() != was.lid || info.managerLID() != before.local.lid ||
			st.isSwitch() && st.switchInfo.top() != was.switchInfo.top() {
			unknown = append(unknown, st)
			continue
		}
		st.nodeInfo, st.keys, st.extension, st.stranger = was.nodeInfo, was.keys, was.extension, was.stranger
		if st.isSwitch() {
			st.table, st.trees = was.table, was.trees
		}
	}
	return unknown
}

// learn reads what does not change by itself.
func (p *pass) learn(s *subnet, stations []*station) {
	leaveOut(s, p.do(forEach(slices.Values(stations), func(st *station) (request, bool) {
		return get(st, nodeInfoID, 0, st.nodeInfo[:]), true
	})))
	longest := 0
	for _, st := range stations {
		st.keys, st.stranger = make([]byte, 2*st.nodeInfo.partitions()), st.atWork()
		longest = max(longest, len(st.keys))
	}
	leaveOut(s, p.do(forBlocks(stations, blocksFor(longest), func(i, b int) (request, bool) {
		keys := blockOf(stations[i].keys, b)
		return get(stations[i], partitionKeysID, uint32(b), keys), keys != nil && !stations[i].leftOut
	})))
	for _, e := range extensions {
		p.detect(e, stations)
	}
}
