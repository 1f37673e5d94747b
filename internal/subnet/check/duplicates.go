package check

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// addressed yields the ports that have a GUID and a LID of their own: of a switch, only the first.
func addressed(f *ib.Fabric) iter.Seq[*ib.Port] {
	return func(yield func(*ib.Port) bool) {
		for p := range f.Ports() {
			if (p.Node.Type != ib.Switch || p == p.Node.Ports[0]) && !yield(p) {
				return
			}
		}
	}
}

func (c *checker) duplicateGUIDs() {
	for _, p := range c.fabric.Problems {
		if errors.Is(p.Err, ib.ErrDuplicateGUID) {
			c.find(DuplicateGUID, p.Port, "%s", problemText(p))
		}
	}
	owners := map[ib.GUID]*ib.Port{}
	for p := range addressed(c.fabric) {
		switch owner := owners[p.GUID]; {
		case owner == nil:
			owners[p.GUID] = p
		case p.GUID != 0 && owner.Node != p.Node:
			text := fmt.Sprintf("%s and %s both have the port GUID %v", render.PortName(owner), render.PortName(p), p.GUID)
			c.report(Finding{DuplicateGUID, p, text}, aboutPorts(p, p.Peer, owner, owner.Peer))
		}
	}
}

// firstMulticastLID ends the LIDs that a manager gives to ports. One that has been given none shows 0, or 0xffff.
const firstMulticastLID = 0xc000

func (c *checker) duplicateLIDs() {
	var ports []*ib.Port
	for p := range addressed(c.fabric) {
		if p.LID != 0 && p.LID < firstMulticastLID {
			ports = append(ports, p)
		}
	}
	slices.SortStableFunc(ports, func(a, b *ib.Port) int { return cmp.Compare(a.LID, b.LID) })
	var farthest *ib.Port // of those so far, the one whose LIDs end last
	for _, p := range ports {
		if farthest != nil && int(p.LID) <= lastLID(farthest) {
			text := fmt.Sprintf("%s has %s and %s has %s", render.PortName(farthest), lids(farthest), render.PortName(p), lids(p))
			c.report(Finding{DuplicateLID, p, text}, aboutPorts(p, p.Peer, farthest, farthest.Peer))
		}
		if farthest == nil || lastLID(p) > lastLID(farthest) {
			farthest = p
		}
	}
}

func lastLID(p *ib.Port) int { return int(p.LID) + 1<<p.LMC - 1 }

func lids(p *ib.Port) string {
	if p.LMC == 0 {
		return fmt.Sprintf("LID %d", p.LID)
	}
	return fmt.Sprintf("LIDs %d-%d", p.LID, lastLID(p))
}
