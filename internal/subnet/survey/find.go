// Package survey is what the `weft ib` commands share beyond their flags: naming ports, and printing counters and routes.
package survey

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// Find returns the ports that a user means. They are of one node, or of the adapters of one host in the order of their names.
// The name is a LID, a GUID with "0x", a description or its first word, the name of a managed switch or of a host, or any of
// those with the number of a port, as in "leaf/3" or "leaf[3]".
func Find(f *ib.Fabric, name string) ([]*ib.Port, error) {
	ports, err := findWhole(f, name)
	node, number, ok := cutNumber(name)
	if len(ports) > 0 || !ok {
		return ports, err
	}
	if ports, err = findWhole(f, node); err != nil {
		return nil, err
	}
	var numbered []*ib.Port
	for _, n := range nodesOf(ports) {
		if p := n.Port(number); p != nil {
			numbered = append(numbered, p)
		}
	}
	if numbered == nil {
		return nil, fmt.Errorf("no port %d of %q was found", number, node)
	}
	return numbered, nil
}

func cutNumber(name string) (node string, number int, ok bool) {
	separator := byte('/')
	if rest, bracketed := strings.CutSuffix(name, "]"); bracketed {
		name, separator = rest, '['
	}
	i := strings.LastIndexByte(name, separator)
	if i < 0 {
		return "", 0, false
	}
	number, err := strconv.Atoi(name[i+1:])
	return name[:i], number, err == nil
}

// findWhole is Find for a name without the number of a port. What matches one node literally comes before the names inside
// descriptions.
func findWhole(f *ib.Fabric, name string) ([]*ib.Port, error) {
	literal := findLiteral(f, name)
	nodes := nodesOf(literal)
	if len(nodes) == 1 {
		return literal, nil
	}
	wanted := naming.Parse(name)
	for _, n := range f.Nodes {
		if (wanted.Includes(naming.Of(n)) || hasShortName(n, name)) && !slices.Contains(nodes, n) {
			nodes = append(nodes, n)
		}
	}
	if len(nodes) == 1 && len(nodes[0].Ports) > 0 {
		return slices.Clone(nodes[0].Ports), nil
	}
	if len(nodes) > 1 {
		return portsOfHost(name, nodes)
	}
	return nil, fmt.Errorf("the fabric has no LID, GUID or description %q", name)
}

func hasShortName(n *ib.Node, name string) bool {
	given, chip := naming.Switch(n)
	return name != "" && (name == given || name == given+chip || name == naming.Short(n))
}

// portsOfHost fails unless the nodes are adapters of the one host that has this name.
func portsOfHost(name string, nodes []*ib.Node) (ports []*ib.Port, err error) {
	machines, others := naming.Machines(nodes)
	if len(others) > 0 || len(machines) > 1 || machines[0].Ambiguous || machines[0].Name != naming.Parse(name).Host {
		return nil, fmt.Errorf("%q could be %s; give the GUID", name, candidates(nodes))
	}
	for _, a := range machines[0].Adapters {
		ports = append(ports, a.Ports...)
	}
	return ports, nil
}

func candidates(nodes []*ib.Node) string {
	const shown = 8
	var names []string
	for _, n := range nodes[:min(len(nodes), shown)] {
		names = append(names, fmt.Sprintf("%v (%s)", n.GUID, render.Text(n.Description)))
	}
	if len(nodes) > shown {
		names = append(names, fmt.Sprint(len(nodes)-shown, " more"))
	}
	return strings.Join(names, " or ")
}

// nodesOf returns the nodes of ports that are in the order of their nodes.
func nodesOf(ports []*ib.Port) (nodes []*ib.Node) {
	for _, p := range ports {
		nodes = append(nodes, p.Node)
	}
	return slices.Compact(nodes)
}

// findLiteral returns the ports that match the likeliest reading of a name that any port matches.
func findLiteral(f *ib.Fabric, name string) (ports []*ib.Port) {
	for _, matches := range readings(name) {
		for p := range f.Ports() {
			if matches(p) {
				ports = append(ports, p)
			}
		}
		if ports != nil {
			break
		}
	}
	return ports
}

// readings returns what a name can mean, the likeliest first.
func readings(name string) (all []func(*ib.Port) bool) {
	var guid ib.GUID
	if lid, err := strconv.ParseUint(name, 10, 16); err == nil && lid > 0 {
		all = append(all, func(p *ib.Port) bool { return p.HasLID(uint16(lid)) })
	} else if strings.HasPrefix(strings.ToLower(name), "0x") && guid.UnmarshalText([]byte(name)) == nil {
		all = append(all, func(p *ib.Port) bool { return p.Node.GUID == guid }, func(p *ib.Port) bool { return p.GUID == guid })
	}
	return append(all,
		func(p *ib.Port) bool { return p.Node.Description == name },
		func(p *ib.Port) bool { return strings.HasPrefix(p.Node.Description, name+" ") })
}
