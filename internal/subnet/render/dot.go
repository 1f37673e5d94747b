package render

import (
	"io"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
)

// Graphviz expands both backslash sequences and HTML entities in a label.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`)

// DOT writes f for Graphviz. Nodes are identified by GUID, and each cable is an edge with its port numbers. An aggregation
// node is a line in the label of its switch.
func DOT(w io.Writer, f *fattree.Structure) error {
	out, t := NewPrinter(w), drawnTiers(f)
	labels := labelsOf(slices.Concat(t.nodes...))
	out.Print(`graph fabric {
	graph [ranksep=1.2, overlap=false];
	node [shape=box, fontname="sans-serif", fontsize=11];
	edge [color="#7a8699", fontname="sans-serif", fontsize=8];
`)
	for tier, nodes := range slices.Backward(t.nodes) {
		out.Printf("\tsubgraph tier%d {\n", tier)
		if f.Layered {
			out.Print("\t\trank=same;\n")
		}
		for _, n := range nodes {
			label := dotEscaper.Replace(labels[n])
			if hasAggregationNode(f, n) {
				label += `\n+ aggregation node`
			}
			out.Printf("\t\t\"%v\" [label=\"%s\", tooltip=\"%s\", %s];\n", n.GUID, label, dotEscaper.Replace(nodeName(n)), dotStyle(n))
		}
		out.Print("\t}\n")
	}
	for a, b := range f.Links() {
		a, b = t.downward(a, b)
		if enclosingSwitch(f, b.Node) != nil {
			continue
		}
		out.Printf("\t\"%v\" -- \"%v\" [taillabel=%d, headlabel=%d, tooltip=\"%s\"];\n",
			a.Node.GUID, b.Node.GUID, a.Number, b.Number, RateOf(a).String())
	}
	out.Print("}\n")
	return out.Flush()
}

func dotStyle(n *ib.Node) string {
	switch n.Type {
	case ib.Switch:
		return `style=filled, fillcolor="#dbe7fb"`
	case ib.Router:
		return "shape=hexagon"
	}
	return "style=rounded"
}
