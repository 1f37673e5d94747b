package render

import (
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
)

// enclosingSwitch returns the switch of an aggregation node, and nil for any other node.
func enclosingSwitch(f *fattree.Structure, n *ib.Node) *ib.Node {
	if f.IsAggregationNode(n) {
		for outer := range switchesNextTo(n) {
			return outer
		}
	}
	return nil
}

// drawnTiers has the nodes that get a box of their own, which are all but those inside a switch.
func drawnTiers(f *fattree.Structure) tiers {
	t := tiersOf(f)
	t.nodes[0] = slices.DeleteFunc(t.nodes[0], func(n *ib.Node) bool { return enclosingSwitch(f, n) != nil })
	return t
}

func hasAggregationNode(f *fattree.Structure, outer *ib.Node) bool {
	return slices.ContainsFunc(outer.Ports, func(p *ib.Port) bool { return p.Peer != nil && enclosingSwitch(f, p.Peer.Node) == outer })
}
