package fattree

import (
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// AggregationNodes returns the adapters that are inside switches, where SHARP does its reductions. They have a cable and a
// LID as a host does.
func AggregationNodes(f *ib.Fabric) map[*ib.Node]bool {
	found := map[*ib.Node]bool{}
	everywhere := inNearlyEverySwitch(f)
	for _, n := range f.Nodes {
		if n.Type == ib.Adapter && saysAggregationNode(n) {
			found[n] = true
		}
		if inner := behindLastPort(n); inner != nil && (everywhere && looksBuiltIn(n) || n.SystemGUID != 0 && inner.SystemGUID == n.SystemGUID) {
			found[inner] = true
		}
	}
	return found
}

func saysAggregationNode(n *ib.Node) bool {
	const mellanox, aggregationNode = 0x02c9, 0xcf09
	return n.VendorID == mellanox && n.DeviceID == aggregationNode || strings.HasSuffix(n.Description, "Aggregation Node")
}

// behindLastPort returns what could be the aggregation node of n, or nil.
func behindLastPort(n *ib.Node) *ib.Node {
	last := n.Port(n.NumPorts)
	if n.Type != ib.Switch || last == nil || last.Peer == nil {
		return nil
	}
	if inner := last.Peer.Node; inner.Type == ib.Adapter && inner.NumPorts == 1 {
		return inner
	}
	return nil
}

// inNearlyEverySwitch recognizes aggregation nodes by their place alone. Nearly every switch has an adapter on the port that
// follows its even number of connectors, among those with hosts and among the spines that have no other adapter.
func inNearlyEverySwitch(f *ib.Fabric) bool {
	var leaves, spines struct{ all, with int }
	for _, n := range f.Nodes {
		if n.Type != ib.Switch {
			continue
		}
		inner := 0
		if looksBuiltIn(n) {
			inner = 1
		}
		kind := &spines
		if adaptersOn(n) > inner {
			kind = &leaves
		}
		kind.all, kind.with = kind.all+1, kind.with+inner
	}
	return leaves.with > 1 && 4*leaves.with > 3*leaves.all && 4*spines.with > 3*spines.all
}

// looksBuiltIn reports whether a switch has an adapter on its last, odd port that no host has named.
func looksBuiltIn(n *ib.Node) bool {
	inner := behindLastPort(n)
	return inner != nil && n.NumPorts%2 == 1 && naming.Adapter(inner) == ""
}

func adaptersOn(n *ib.Node) (count int) {
	for _, p := range n.Ports {
		if p.Peer != nil && p.Peer.Node.Type == ib.Adapter {
			count++
		}
	}
	return count
}
