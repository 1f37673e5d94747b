// Package survey is what the `weft ib` commands share beyond their flags: naming ports, and printing counters and routes.
package survey

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// Find returns the ports that a user means: by a LID, a GUID with "0x", a description or its first word, and any of those
// with the number of a port, as in "leaf/3" or "leaf[3]".
func Find(f *ib.Fabric, name string) ([]*ib.Port, error) {
	ports, err := findWhole(f, name)
	node, number, ok := cutNumber(name)
	if len(ports) > 0 || !ok {
		return ports, err
	}
	if ports, err = findWhole(f, node); err != nil {
		return nil, err
	}
	if p := ports[0].Node.Port(number); p != nil {
		return []*ib.Port{p}, nil
	}
	return nil, fmt.Errorf("no port %d of %q was found", number, node)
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

// findWhole returns those of one node.
func findWhole(f *ib.Fabric, name string) ([]*ib.Port, error) {
	for _, matches := range readings(name) {
		ports := slices.DeleteFunc(slices.Collect(f.Ports()), func(p *ib.Port) bool { return !matches(p) })
		if len(ports) == 0 {
			continue
		}
		if a, b := ports[0].Node, ports[len(ports)-1].Node; a != b {
			return nil, fmt.Errorf("%q could be %v (%s) or %v (%s); give the GUID",
				name, a.GUID, render.Text(a.Description), b.GUID, render.Text(b.Description))
		}
		return ports, nil
	}
	return nil, fmt.Errorf("the fabric has no LID, GUID or description %q", name)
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

// LID returns that of a port which was found by a name. Of several, each has a route of its own, so it is the one named.
func LID(p *ib.Port, name string) uint16 {
	if lid, err := strconv.ParseUint(name, 10, 16); err == nil && p.HasLID(uint16(lid)) {
		return uint16(lid)
	}
	return p.LID
}
