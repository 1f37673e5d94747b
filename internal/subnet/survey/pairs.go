package survey

import (
	"errors"
	"slices"
	"strconv"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/naming"
	"github.com/weft/weft/internal/subnet/render"
)

// A Pair is the two ends of a route.
type Pair struct {
	From, To *ib.Port
	LID      uint16 // of To, or 0 if it has none
}

func (p Pair) String() string { return render.PortName(p.From) + " to " + render.PortName(p.To) }

// Pairs returns the routes that a user means by two names for [Find]. Each node that is named is in a pair, with its first port.
// Adapters of the same name go together, since they are on one rail. The others are paired in the order of their names, and
// any that are left over go with the first node of the other side.
func Pairs(f *ib.Fabric, source, goal string) ([]Pair, error) {
	from, fromErr := Find(f, source)
	to, toErr := Find(f, goal)
	if err := errors.Join(fromErr, toErr); err != nil {
		return nil, err
	}
	sameNode := func(p, q *ib.Port) bool { return p.Node == q.Node }
	from, to = slices.CompactFunc(from, sameNode), slices.CompactFunc(to, sameNode)

	var pairs []Pair
	add := func(p, q *ib.Port) { pairs = append(pairs, Pair{p, q, lidOf(q, goal)}) }
	spare := slices.DeleteFunc(slices.Clone(to), func(q *ib.Port) bool { return namesake(q, from) != nil })
	for _, p := range from {
		switch q := namesake(p, to); {
		case q != nil:
			add(p, q)
		case len(spare) > 0:
			add(p, spare[0])
			spare = spare[1:]
		default:
			add(p, to[0])
		}
	}
	for _, q := range spare {
		add(from[0], q)
	}
	return pairs, nil
}

// namesake returns the port among others whose adapter has the name of p's, or nil.
func namesake(p *ib.Port, others []*ib.Port) *ib.Port {
	name := naming.Adapter(p.Node)
	for _, q := range others {
		if name != "" && naming.Adapter(q.Node) == name {
			return q
		}
	}
	return nil
}

// lidOf returns the LID of a port that was found by a name. Of several, each has a route of its own, so it is the one named.
func lidOf(p *ib.Port, name string) uint16 {
	if lid, err := strconv.ParseUint(name, 10, 16); err == nil && p.HasLID(uint16(lid)) {
		return uint16(lid)
	}
	return p.LID
}
