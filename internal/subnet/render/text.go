// Package render shows a fabric to people: in a terminal, to Graphviz, or as a web page.
//
// Whoever owns a node chooses its description, so every string from a fabric passes through [Text] on its way out.
package render

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
)

// Text returns s as one harmless line. Printable UTF-8 is unchanged, so applying Text twice does no harm. Anything else has
// Go's escapes for its backslashes and for what is not printable. Two strings give the same result only if one of them is
// that result.
func Text(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return s
	}
	quoted := strconv.Quote(s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// PortName returns the name of the port's node and its number, as in leaf-3[12].
func PortName(p *ib.Port) string { return fmt.Sprintf("%s[%d]", nodeName(p.Node), p.Number) }

func nodeName(n *ib.Node) string {
	if n.Description == "" {
		return n.GUID.String()
	}
	return Text(n.Description)
}

// UniqueNames returns the short name of each node, with its GUID if the name does not identify it, as that of an unmanaged
// switch does not.
func UniqueNames(nodes []*ib.Node) map[*ib.Node]string {
	names, uses := make(map[*ib.Node]string, len(nodes)), map[string]int{}
	for _, n := range nodes {
		names[n] = Text(naming.Short(n))
		uses[names[n]]++
	}
	for n, name := range names {
		if name == "" || uses[name] > 1 {
			names[n] = strings.TrimSpace(name + " " + n.GUID.String())
		}
	}
	return names
}

func problemText(p ib.Problem) string { return Text(fmt.Sprint(p.Err)) }

func managerRole(m ib.Manager) string {
	if m.Master {
		return "master"
	}
	return "not master"
}

// census says how many nodes of each type and how many links there are.
func census(f *fattree.Structure) string {
	types, aggregation, links := map[ib.NodeType]int{}, 0, 0
	for _, n := range f.Nodes {
		types[n.Type]++
		if f.IsAggregationNode(n) {
			aggregation++
		}
	}
	for range f.Links() {
		links++
	}
	parts := []string{count(types[ib.Adapter]-aggregation, "adapter", "adapters"), count(types[ib.Switch], "switch", "switches")}
	if aggregation > 0 {
		parts = append(parts, count(aggregation, "aggregation node", "aggregation nodes"))
	}
	if n := types[ib.Router]; n > 0 {
		parts = append(parts, count(n, "router", "routers"))
	}
	if n := len(f.Nodes) - types[ib.Adapter] - types[ib.Switch] - types[ib.Router]; n > 0 {
		parts = append(parts, count(n, "node of unknown type", "nodes of unknown type"))
	}
	return strings.Join(append(parts, count(links, "link", "links")), ", ")
}

// origin says from where and when the fabric was seen, as far as that is known.
func origin(f *ib.Fabric) string {
	var s string
	if f.Local != nil {
		s += " from " + PortName(f.Local)
	}
	if !f.Time.IsZero() {
		s += " at " + f.Time.Format("2006-01-02 15:04:05 MST")
	}
	if s == "" {
		return ""
	}
	return "Seen" + s
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.Itoa(n) + " " + many
}

// byName orders nodes by their descriptions, as people count them.
func byName(a, b *ib.Node) int {
	return cmp.Or(naming.Compare(a.Description, b.Description), cmp.Compare(a.GUID, b.GUID))
}
