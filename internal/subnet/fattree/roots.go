package fattree

import (
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
)

// Roots are the switches of the top tier as an operator names them: each by its description, the name in that, or its GUID.
// As in OpenSM's root_guid_file, the GUID of an adapter stands for the switch that it is cabled to.
type Roots []string

// In returns the switches of f that are named, and the names that match none.
func (r Roots) In(f *ib.Fabric) (found []*ib.Node, missing []string) {
	if len(r) == 0 {
		return nil, nil
	}
	byName, byGUID := map[string][]*ib.Node{}, map[ib.GUID][]*ib.Node{}
	for p := range f.Ports() {
		switch n := p.Node; {
		case n.Type == ib.Switch && p.Number == 0:
			for _, name := range slices.Compact([]string{n.Description, naming.Short(n)}) {
				byName[name] = append(byName[name], n)
			}
			byGUID[n.GUID], byGUID[p.GUID] = []*ib.Node{n}, []*ib.Node{n}
		case n.Type != ib.Switch && p.Peer != nil && p.Peer.Node.Type == ib.Switch:
			byGUID[n.GUID], byGUID[p.GUID] = []*ib.Node{p.Peer.Node}, []*ib.Node{p.Peer.Node}
		}
	}
	delete(byGUID, 0) // a port whose GUID a file does not give
	for _, name := range r {
		switches := byName[name]
		if guid := new(ib.GUID); switches == nil && guid.UnmarshalText([]byte(name)) == nil {
			switches = byGUID[*guid]
		}
		if switches == nil {
			missing = append(missing, name)
		}
		found = append(found, switches...)
	}
	return found, missing
}
