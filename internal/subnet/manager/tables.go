package manager

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/subnet/manager/routing"
)

// route makes new tables, and keeps them only if they pass the check.
func (s *subnet) route(unhealthy *holdDown) error {
	g := s.graph(s.avoidable(unhealthy))
	routes := routing.Route(g, s.routes)
	if err := routing.Verify(g, routes.Tables); err != nil {
		return fmt.Errorf("the %s routes fail their check, and are not written: %w", routes.Method, err)
	}
	s.routes = routes
	return nil
}

// readTables reads those of the switches that are new to this manager, as far as they are in use. A switch forwards while
// it is read, and not always while it is written.
func (p *pass) readTables(s *subnet) {
	var unknown []*station
	longest := 0
	for i, st := range s.switches {
		if top := int(st.switchInfo.top()); st.table == nil && top > 0 {
			st.table = make([]byte, min(blocksFor(top+1)*blockSize, len(s.routes.Tables[i])))
			unknown, longest = append(unknown, st), max(longest, len(st.table))
		}
	}
	p.forgetTables(unknown, p.do(forBlocks(unknown, blocksFor(longest), func(i, b int) (request, bool) {
		have := blockOf(unknown[i].table, b)
		return get(unknown[i], unicastBlockID, uint32(b), have), have != nil
	})))
}

// writeTables writes the blocks that differ.
func (p *pass) writeTables(s *subnet) {
	if len(s.switches) == 0 {
		return
	}
	size, known := len(s.routes.Tables[0]), make([]int, len(s.switches))
	for i, st := range s.switches {
		// What lies above the switch's top may be anything by now.
		known[i] = min(blocksFor(len(st.table)), blocksFor(int(st.switchInfo.top())+1))
		st.table = slices.Grow(st.table, max(size-len(st.table), 0))[:size]
	}
	p.forgetTables(s.switches, p.do(forBlocks(s.switches, blocksFor(size), func(i, b int) (request, bool) {
		have, want := blockOf(s.switches[i].table, b), blockOf(s.routes.Tables[i], b)
		if b < known[i] && bytes.Equal(have, want) {
			return request{}, false
		}
		return set(s.switches[i], unicastBlockID, uint32(b), block(want), have), true
	})))
}

// forgetTables forgets those of which a part may have been missed.
func (p *pass) forgetTables(switches []*station, failures []failure) {
	for _, f := range failures {
		f.to.table = nil
	}
	for _, st := range switches {
		if p.silent[st] {
			st.table = nil
		}
	}
}

// setSwitches puts the tables into use, up to the highest LIDs that they have. It never lowers the top of a multicast table:
// hosts rely on the last manager's trees until they have joined again, and after Once for good.
func (p *pass) setSwitches(s *subnet, multicastTop uint16) {
	var top uint16
	for _, st := range s.stations {
		top = max(top, st.lid)
	}
	p.do(forEach(slices.Values(s.switches), func(st *station) (request, bool) {
		info := st.switchInfo.unchanged()
		info.setTop(top)
		if info.setLife(aSecond); st.own().info.can(hasMulticastTop) {
			info.setMulticastTop(max(info.multicastTop(), multicastTop))
		}
		return set(st, switchInfoID, 0, info, st.switchInfo[:]), st.table != nil && info != st.switchInfo.unchanged()
	}))
}
