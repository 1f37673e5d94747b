package routing

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// Verify checks that by the tables every switch reaches every LID in g, and that they have no credit loop on one virtual
// lane. It shares no reasoning with Route.
func Verify(g Graph, tables [][]uint8) error {
	if len(tables) != len(g) {
		return fmt.Errorf("routing: %d tables for %d switches", len(tables), len(g))
	}
	v := &verifier{g: g, tables: tables, lids: lidsOf(g), channels: make([][]channel, len(g))}
	for i, s := range g {
		if j, _ := slices.BinarySearch(v.lids, len(tables[i])); j < len(v.lids) {
			return fmt.Errorf("routing: the table of switch %#016x ends before LID %d", s.GUID, v.lids[j])
		}
	}
	for i := range g {
		if err := v.follow(i); err != nil {
			return err
		}
	}
	// Every entry delivers or leads to a switch. So a LID is missed only in a forwarding loop, which is a credit loop too.
	for i, s := range g {
		for port := range s.Ports {
			if loop := v.search(outlet{int32(i), uint8(port)}); loop != nil {
				return v.explain(loop)
			}
		}
	}
	return nil
}

type verifier struct {
	g        Graph
	tables   [][]uint8
	lids     []int       // ascending
	channels [][]channel // by switch and port
	path     []outlet    // of the search
}

// An outlet is a port of a switch.
type outlet struct {
	sw   int32
	port uint8
}

// A channel is what leaves by an outlet.
type channel struct {
	waitsFor      [4]uint64 // the set of ports by which that leaves the next switch
	entered, left bool      // by the search
}

func lidsOf(g Graph) (lids []int) {
	for _, s := range g {
		if s.LID != 0 {
			lids = append(lids, int(s.LID))
		}
		for _, p := range s.Ports {
			if p.LID != 0 {
				lids = append(lids, int(p.LID))
			}
		}
	}
	slices.Sort(lids)
	return lids
}

// follow takes each entry of a switch one hop far.
func (v *verifier) follow(i int) error {
	s, table := v.g[i], v.tables[i]
	channels := make([]channel, len(s.Ports))
	v.channels[i] = channels
	var next [256][]uint8
	for number, p := range s.Ports {
		if p.toSwitch() {
			next[number] = v.tables[p.Switch]
		}
	}
	for _, lid := range v.lids {
		if port := table[lid]; next[port] != nil {
			onward := next[port][lid]
			channels[port].waitsFor[onward/64] |= 1 << (onward % 64)
		} else if err := delivers(s, port, uint16(lid)); err != nil {
			return err
		}
	}
	return nil
}

// delivers checks an entry that does not lead to a switch.
func delivers(s Switch, port uint8, lid uint16) error {
	switch {
	case port == NoRoute:
		return fmt.Errorf("routing: switch %#016x has no route to LID %d", s.GUID, lid)
	case port == 0 && lid != s.LID:
		return fmt.Errorf("routing: switch %#016x takes LID %d for its own", s.GUID, lid)
	case port == 0:
		return nil
	case int(port) >= len(s.Ports) || s.Ports[port].LID == 0:
		return fmt.Errorf("routing: switch %#016x sends LID %d to port %d, which has no cable", s.GUID, lid, port)
	case s.Ports[port].LID != lid:
		return fmt.Errorf("routing: switch %#016x sends LID %d to the host with LID %d", s.GUID, lid, s.Ports[port].LID)
	}
	return nil
}

// search returns a loop of channels that wait for each other, if one can be reached from o.
func (v *verifier) search(o outlet) []outlet {
	c := &v.channels[o.sw][o.port]
	if c.left {
		return nil
	}
	if c.entered {
		return v.path[slices.Index(v.path, o):]
	}
	c.entered, v.path = true, append(v.path, o)
	for word, set := range c.waitsFor {
		for ; set != 0; set &= set - 1 {
			next := outlet{v.g[o.sw].Ports[o.port].Switch, uint8(64*word + bits.TrailingZeros64(set))}
			if next.port == 0 {
				continue
			}
			if loop := v.search(next); loop != nil {
				return loop
			}
		}
	}
	c.left, v.path = true, v.path[:len(v.path)-1]
	return nil
}

// explain describes a loop, with the LID that goes all the way around it if there is one.
func (v *verifier) explain(loop []outlet) error {
	names := make([]string, len(loop))
	for i, o := range loop {
		names[i] = fmt.Sprintf("switch %#016x port %d", v.g[o.sw].GUID, o.port)
	}
	for _, lid := range v.lids {
		if !slices.ContainsFunc(loop, func(o outlet) bool { return v.tables[o.sw][lid] != o.port }) {
			return fmt.Errorf("routing: forwarding loop for LID %d: %s", lid, strings.Join(names, ", "))
		}
	}
	return fmt.Errorf("routing: credit loop: %s", strings.Join(names, ", "))
}
