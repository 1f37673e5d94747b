package symmetry

import (
	"fmt"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// slower also tells QDR from FDR10, which are sold as the same rate.
func slower(a, b render.Rate) bool {
	return a.Gbps() < b.Gbps() || a.Width == b.Width && a.Speed < b.Speed
}

// A model is what like nodes have in common.
type model struct {
	tier, ports int
	adapter     adapterKind
	device      uint16
}

func (f *fabric) modelOf(n *ib.Node) model {
	return model{f.Tier(n), n.NumPorts, f.adapters[n], n.DeviceID}
}

// A cableGroup is the cables from a switch, or from all switches of a model, to the nodes of a model. The zero value is all cables.
type cableGroup struct {
	on       *ib.Node
	from, to model
}

// groupsOf returns the groups of the cable at a switch's port: on that switch, and in its tier.
func (f *fabric) groupsOf(p *ib.Port) (onSwitch, inTier cableGroup) {
	to := f.modelOf(p.Peer.Node)
	return cableGroup{on: p.Node, to: to}, cableGroup{from: f.modelOf(p.Node), to: to}
}

// comparableEnds returns the ends of a cable that are on switches, or none if it is inside a switch or its rate is unknown.
func (f *fabric) comparableEnds(p, q *ib.Port) []*ib.Port {
	if render.RateOf(p).Gbps() == 0 || p.State == ib.Down || q.State == ib.Down || f.IsAggregationNode(p.Node) || f.IsAggregationNode(q.Node) {
		return nil
	}
	return slices.DeleteFunc([]*ib.Port{p, q}, func(end *ib.Port) bool { return end.Node.Type != ib.Switch })
}

func (f *fabric) slowLinks() (notes []Note) {
	groups := map[cableGroup]tally[render.Rate]{}
	for p, q := range f.Links() {
		for _, end := range f.comparableEnds(p, q) {
			onSwitch, inTier := f.groupsOf(end)
			for _, g := range []cableGroup{onSwitch, inTier, {}} {
				rates := groups[g]
				rates.add(render.RateOf(end))
				groups[g] = rates
			}
		}
	}
	for p, q := range f.Links() {
		ends := f.comparableEnds(p, q)
		if len(ends) == 0 || saysSupport(p) && saysSupport(q) {
			continue
		}
		if expected, slow := f.expectedRate(ends, groups); slow {
			at := ends[0]
			notes = append(notes, Note{SlowLink, at, fmt.Sprintf("%s to %s runs at %v where like cables run at %v",
				render.PortName(at), render.PortName(at.Peer), render.RateOf(at), expected)})
		}
	}
	return notes
}

// saysSupport reports whether the port's link can be held to what the port supports, which is better than a comparison.
func saysSupport(p *ib.Port) bool { return p.SupportedWidths != 0 && p.SupportedSpeeds != 0 }

// expectedRate compares a cable with the like cables on its switches, or in its tier if those are too few. A rate that
// is common at either end is no exception. Nobody chooses one lane, so that is compared with all cables.
func (f *fabric) expectedRate(ends []*ib.Port, groups map[cableGroup]tally[render.Rate]) (expected render.Rate, slow bool) {
	own := render.RateOf(ends[0])
	if all := groups[cableGroup{}]; own.Width == ib.Width1x && all.mode.Width > own.Width {
		expected, slow = all.mode, true
	}
	var evidence []tally[render.Rate]
	for _, end := range ends {
		onSwitch, _ := f.groupsOf(end)
		if rates := groups[onSwitch]; rates.total > 2 || rates.counts[own] > 1 {
			evidence = append(evidence, rates)
		}
	}
	if _, inTier := f.groupsOf(ends[0]); evidence == nil {
		evidence = append(evidence, groups[inTier])
	}
	common := func(t tally[render.Rate]) bool {
		return !slower(own, t.mode) || !outnumbers(t.counts[t.mode], t.counts[own])
	}
	if slices.ContainsFunc(evidence, common) || slices.ContainsFunc(ends, split) && own.Speed >= evidence[0].mode.Speed {
		return expected, slow
	}
	return evidence[0].mode, true
}

// split reports whether p has two lanes, on a switch with splitter cables: those make two neighboring ports of two lanes each.
func split(p *ib.Port) bool {
	twoLanes := func(p *ib.Port) bool { return p != nil && p.Peer != nil && render.RateOf(p).Width == ib.Width2x }
	return twoLanes(p) && slices.ContainsFunc(p.Node.Ports, func(q *ib.Port) bool {
		return twoLanes(q) && twoLanes(p.Node.Port(q.Number+1))
	})
}
