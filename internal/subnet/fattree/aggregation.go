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
	everywhere := oneInEverySwitch(f)
	for _, n := range f.Nodes {
		if n.Type == ib.Adapter && saysAggregationNode(n) {
			found[n] = true
		}
		if inner := behindLastPort(n); inner != nil && (everywhere || n.SystemGUID != 0 && inner.SystemGUID == n.SystemGUID) {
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

// oneInEverySwitch recognizes aggregation nodes by their place alone: every switch, even a spine that has no other adapter, has
// one on the port that follows its even number of connectors.
func oneInEverySwitch(f *ib.Fabric) bool {
	withHosts, without := 0, 0
	for _, n := range f.Nodes {
		if n.Type != ib.Switch {
			continue
		}
		if inner := behindLastPort(n); inner == nil || n.NumPorts%2 == 0 || naming.Adapter(inner) != "" {
			return false
		}
		if adaptersOn(n) > 1 {
			withHosts++
		} else {
			without++
		}
	}
	return withHosts > 1 && without > 0
}

func adaptersOn(n *ib.Node) (count int) {
	for _, p := range n.Ports {
		if p.Peer != nil && p.Peer.Node.Type == ib.Adapter {
			count++
		}
	}
	return count
}
