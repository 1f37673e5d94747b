package admin

import (
	"cmp"
	"slices"

	"github.com/weft/weft/ib/mad"
)

// A Station is what has a LID: a switch, or one port of an adapter or router.
type Station struct {
	LID         uint16
	NodeInfo    [40]byte // as on the wire
	Description string
	Switch      bool
	Ports       []Port  // a switch has all by number from 0; any other has one
	Table       []uint8 // a switch's forwarding table by LID: 255 is no route, and 0 the switch itself
}

// A Port is one of a Station's.
type Port struct {
	Number  uint8
	Info    [64]byte // PortInfo as on the wire
	Gbps    float64  // of its link; 0 if unknown
	PeerLID uint16   // the Station behind the cable; 0 if none is in use
}

// A gid is the global address of a port or a group.
type gid struct{ prefix, id uint64 }

// linkLocal is the prefix that every port answers to, whatever its subnet's is.
const linkLocal = 0xfe80 << 48

func (g gid) isMulticast() bool { return g.prefix>>56 == 0xff }

func (s *Station) guid() uint64 { return be.Uint64(s.NodeInfo[20:]) }

func (s *Station) gid() gid {
	return gid{cmp.Or(be.Uint64(s.Ports[0].Info[8:]), linkLocal), s.guid()}
}

// A directory is the stations of a subnet. It never changes.
type directory struct {
	stations []*Station // sorted by LID
	byLID    map[uint16]*Station
	byGUID   map[uint64]*Station
}

// newDirectory leaves out what cannot be addressed.
func newDirectory(stations []Station) *directory {
	d := &directory{byLID: make(map[uint16]*Station, len(stations)), byGUID: make(map[uint64]*Station, len(stations))}
	for i := range stations {
		s := &stations[i]
		if s.LID == 0 || len(s.Ports) == 0 || d.byLID[s.LID] != nil {
			continue
		}
		d.stations, d.byLID[s.LID] = append(d.stations, s), s
		if d.byGUID[s.guid()] == nil {
			d.byGUID[s.guid()] = s
		}
	}
	slices.SortFunc(d.stations, func(a, b *Station) int { return cmp.Compare(a.LID, b.LID) })
	return d
}

// withGID returns nil and success for a port that is not there.
func (d *directory) withGID(g gid) (*Station, mad.Status) {
	s := d.byGUID[g.id]
	if g.isMulticast() || s != nil && g.prefix != linkLocal && g != s.gid() {
		return nil, invalidGID
	}
	return s, success
}

// candidates returns the station with the LID that a query gives, or all if it gives none.
func (d *directory) candidates(q *query, l layout, lid field) []*Station {
	if !q.components.has(lid) {
		return d.stations
	}
	return alone(d.byLID[uint16(l.get(q.record[:], lid))])
}

func alone(s *Station) []*Station {
	if s == nil {
		return nil
	}
	return []*Station{s}
}

// answer replies to any query that is not about groups.
func (d *directory) answer(q *query) []byte {
	if status := q.unsupported(); status != success {
		return q.refuse(status)
	}
	switch q.Attribute {
	case classPortInfo:
		return q.single(capabilities())
	case nodeRecord:
		return q.reply(d.nodes(q), success)
	case portInfoRecord:
		return q.reply(d.ports(q), success)
	}
	return q.reply(d.paths(q))
}
