package admin

import (
	"cmp"

	"github.com/weft/weft/ib/mad"
)

// The fields of a PathRecord.
const (
	pathServiceHigh field = iota
	pathServiceLow
	pathDGID
	pathSGID
	pathDLID
	pathSLID
	pathRaw
	_
	pathFlow
	pathHops
	pathClass
	pathReversible
	pathCount
	pathPKey
	pathQoS
	pathSL
	pathMTUSelector
	_
	pathRateSelector
	_
	pathLifeSelector
)

var pathLayout = layoutOf(32, 32, 128, 128, 16, 16, 1, 3, 20, 8, 8, 1, 7, 16, 12, 4, 2, 6, 2, 6, 2, 6, 8, 48)

// pathEchoed is the fields in which a path between ports can be whatever is asked.
var pathEchoed = setOf(pathServiceHigh, pathServiceLow, pathDGID, pathSGID, pathFlow, pathHops, pathClass, pathPKey, pathQoS)

// A pathQuery is what a query asks of each path, apart from its ends.
type pathQuery struct {
	mtu, rate, life wish
	reversible      bool
	impossible      bool // whether no path will do
}

func readPathQuery(q *query) (pathQuery, mad.Status) {
	l, c := pathLayout, q.components
	isSet := func(f field) bool { return c.has(f) && l.get(q.record[:], f) != 0 }
	// NumbPath counts for each pair of ends, which has one path. A Get implies 1.
	wantsNone := q.Method == getTable && c.has(pathCount) && !isSet(pathCount)
	p := pathQuery{
		mtu: mtus.wish(q, l, pathMTUSelector), rate: rates.wish(q, l, pathRateSelector), life: lifetimes.wish(q, l, pathLifeSelector),
		reversible: isSet(pathReversible), impossible: wantsNone || isSet(pathRaw) || !q.inPartition(l, pathPKey),
	}
	switch {
	case !p.mtu.valid() || !p.rate.valid():
		return p, invalidRequest
	case c.has(pathServiceHigh) != c.has(pathServiceLow):
		return p, needsComponents
	}
	return p, success
}

// ends returns the stations that a query allows at one end of a path.
func (d *directory) ends(q *query, byGID, byLID field) ([]*Station, mad.Status) {
	stations := d.candidates(q, pathLayout, byLID)
	if !q.components.has(byGID) {
		return stations, success
	}
	s, status := d.withGID(pathLayout.gid(q.record[:], byGID))
	switch {
	case s == nil || len(stations) == 0:
		return nil, status
	case q.components.has(byLID) && stations[0] != s:
		return nil, invalidRequest
	}
	return alone(s), success
}

func (d *directory) paths(q *query) (records, mad.Status) {
	p, status := readPathQuery(q)
	sources, sourceStatus := d.ends(q, pathSGID, pathSLID)
	targets, targetStatus := d.ends(q, pathDGID, pathDLID)
	record := pathLayout.blank()
	if status = cmp.Or(status, sourceStatus, targetStatus); status != success || p.impossible {
		return none, status
	}
	// Even a reply that is cut short could take a walk of all pairs to find.
	if int64(len(sources))*int64(len(targets)) > int64(maxTable/len(record)) {
		if q.Method == mad.Get {
			return none, tooManyRecords
		}
		return none, noResources
	}
	echo, want := pathLayout.pattern(q.record[:], q.components&pathEchoed), pathLayout.pattern(q.record[:], q.components&setOf(pathSL))
	return func(yield func([]byte) bool) {
		for _, from := range sources {
			for _, to := range targets {
				if !d.describe(record, p, from, to) {
					continue
				}
				if echo.impose(record); want.matches(record) && !yield(record) {
					return
				}
			}
		}
	}, success
}

// describe fills in the record of a path, if there is one that will do.
func (d *directory) describe(record []byte, p pathQuery, from, to *Station) bool {
	c, arrives := d.follow(unlimited, from, to)
	if !arrives {
		return false
	}
	both, reversible := d.follow(c, to, from)
	if reversible {
		c = both
	}
	longest := uint8(lifetime)
	if from == to {
		longest = 0 // the packets never leave the port
	}
	mtu, mtuOK := p.mtu.within(c.mtu)
	rate, rateOK := c.rateFor(p.rate)
	life, lifeOK := p.life.within(longest)
	if !mtuOK || !rateOK || !lifeOK || p.reversible && !reversible {
		return false
	}
	l := pathLayout
	clear(record)
	l.setGID(record, pathSGID, from.gid())
	l.setGID(record, pathDGID, to.gid())
	l.set(record, pathSLID, uint64(from.LID))
	l.set(record, pathDLID, uint64(to.LID))
	l.set(record, pathPKey, defaultPKey)
	if reversible {
		l.set(record, pathReversible, 1)
	}
	l.setExactly(record, pathMTUSelector, mtu)
	l.setExactly(record, pathRateSelector, rate)
	l.setExactly(record, pathLifeSelector, life)
	return true
}

// follow goes the way that a packet would, and returns what is left of c if it arrives.
func (d *directory) follow(c capacity, from, to *Station) (_ capacity, arrives bool) {
	// No route that a manager can discover is longer than one out to the farthest switch and one back. The rest are loops.
	const maxHops = 2 * (mad.MaxHops + 1)
	c = c.through(&from.Ports[0]).through(&to.Ports[0])
	at := from
	for hops := 0; at != to; hops++ {
		out := at.towards(to.LID)
		if out == nil || hops == maxHops {
			return c, false
		}
		c, at = c.through(out), d.byLID[out.PeerLID]
		if at == nil || !at.Switch && at != to {
			return c, false
		}
	}
	return c, true
}

// towards returns the port by which s sends to another's LID, or nil.
func (s *Station) towards(lid uint16) *Port {
	const noRoute = 255
	if !s.Switch {
		return &s.Ports[0]
	}
	if int(lid) >= len(s.Table) {
		return nil
	}
	if n := int(s.Table[lid]); n != 0 && n != noRoute && n < len(s.Ports) {
		return &s.Ports[n]
	}
	return nil
}
