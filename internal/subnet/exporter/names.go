package exporter

import (
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// nodeNames are the labels by which people know a node.
type nodeNames struct{ name, host, role string }

// namesOf adds the GUID to a name that does not identify its node, since unmanaged switches all have the same description.
func namesOf(f *ib.Fabric) map[*ib.Node]nodeNames {
	aggregation := fattree.AggregationNodes(f)
	all, users := make(map[*ib.Node]nodeNames, len(f.Nodes)), map[string]int{}
	for _, n := range f.Nodes {
		names := nodeNames{name: strings.TrimSpace(render.Text(naming.Short(n))), role: n.Type.String()}
		if aggregation[n] {
			names.role = "aggregation_node"
		} else if n.Type == ib.Adapter {
			names.role, names.host = "host", naming.Host(n)
		}
		all[n] = names
		users[names.name]++
	}
	for n, names := range all {
		if names.name == "" || users[names.name] > 1 {
			names.name = strings.TrimSpace(names.name + " " + n.GUID.String())
			all[n] = names
		}
	}
	return all
}
