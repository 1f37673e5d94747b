package exporter

import (
	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// nodeNames are the labels by which people know a node.
type nodeNames struct{ name, host, role string }

func namesOf(f *ib.Fabric) map[*ib.Node]nodeNames {
	all, aggregation := make(map[*ib.Node]nodeNames, len(f.Nodes)), fattree.AggregationNodes(f)
	for n, name := range render.UniqueNames(f.Nodes) {
		names := nodeNames{name: name, role: n.Type.String()}
		if aggregation[n] {
			names.role = "aggregation_node"
		} else if n.Type == ib.Adapter {
			names.role, names.host = "host", naming.Host(n)
		}
		all[n] = names
	}
	return all
}
