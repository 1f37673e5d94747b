package admin

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weft/weft/ib/mad"
)

// answer replies to a query about groups, and says whether that has changed their list.
func (gs *groups) answer(q *query, d *directory) (reply []byte, changed bool) {
	if q.Attribute == pathRecord {
		return q.reply(gs.path(q, d)), false
	}
	m := readMemberQuery(q)
	switch {
	case !m.mtu.valid() || !m.rate.valid():
		return q.refuse(invalidRequest), false
	case q.Method == mad.Get || q.Method == getTable:
		return q.reply(gs.find(m, d), success), false
	}
	return gs.change(m, d)
}

// A memberQuery is a query that has an MCMemberRecord.
type memberQuery struct {
	*query

	mgid, port gid
	state      joinState
	mtu, rate  wish
	want       pattern // of the group
}

func readMemberQuery(q *query) memberQuery {
	l, record := memberLayout, q.record[:]
	return memberQuery{
		query: q, mgid: l.gid(record, memberMGID), port: l.gid(record, memberPort), state: joinState(l.get(record, memberState)),
		mtu: mtus.wish(q, l, memberMTUSelector), rate: rates.wish(q, l, memberRateSelector),
		want: l.pattern(record, q.components&setOf(memberQKey, memberClass, memberSL, memberFlow, memberHops)),
	}
}

// suits reports whether a group has the properties asked for. The lifetime is only an estimate, and does not count.
func (m memberQuery) suits(g *group) bool {
	return m.want.matches(g.record) && m.inPartition(memberLayout, memberPKey) &&
		m.mtu.allows(uint8(g.get(memberMTU))) && m.rate.allows(uint8(g.get(memberRate)))
}

// find gives a trusted query a record for each member, and any other one for each group, which names no member.
func (gs *groups) find(m memberQuery, d *directory) records {
	want := memberLayout.pattern(m.record[:], m.components&setOf(memberMGID, memberMLID, memberScope, memberState, memberProxy))
	slots := gs.slots
	if m.components.has(memberMGID) {
		slots = []*group{gs.byGID[m.mgid]}
	}
	return func(yield func([]byte) bool) {
		for _, g := range slots {
			if g == nil || !m.suits(g) {
				continue
			}
			for _, port := range m.portsIn(g, d) {
				record := g.recordOf(port)
				matches := want.matches(record)
				if !m.trusted {
					record = g.record
				}
				if matches && !yield(record) {
					return
				}
			}
		}
	}
}

// portsIn returns the members that m is about. The zero GID stands for the group as a whole.
func (m memberQuery) portsIn(g *group, d *directory) (ports []gid) {
	switch {
	case m.components.has(memberPort):
		if s, _ := d.withGID(m.port); s != nil && g.members[m.port.id] != 0 {
			ports = []gid{s.gid()}
		}
	case m.trusted:
		for _, guid := range slices.Sorted(maps.Keys(g.members)) {
			ports = append(ports, d.byGUID[guid].gid())
		}
	default:
		ports = []gid{{}}
	}
	return ports
}

// pathFromGroup is which field of a group's record each field of its path has.
var pathFromGroup = map[field]field{
	pathDLID: memberMLID, pathFlow: memberFlow, pathHops: memberHops, pathClass: memberClass, pathPKey: memberPKey, pathSL: memberSL,
}

// path finds the path to a group. A source, if one is given, has to be a member.
func (gs *groups) path(q *query, d *directory) (records, mad.Status) {
	l, g := pathLayout, gs.byGID[pathLayout.gid(q.record[:], pathDGID)]
	p, status := readPathQuery(q)
	sources, sourceStatus := d.ends(q, pathSGID, pathSLID)
	if status = cmp.Or(status, sourceStatus); status != success || p.impossible || g == nil {
		return none, status
	}
	record := l.blank()
	if q.components&setOf(pathSGID, pathSLID) != 0 {
		if len(sources) == 0 || g.members[sources[0].guid()] == 0 {
			return none, success
		}
		l.setGID(record, pathSGID, sources[0].gid())
		l.set(record, pathSLID, uint64(sources[0].LID))
	}
	for to, from := range pathFromGroup {
		l.set(record, to, g.get(from))
	}
	mtu, rate := uint8(g.get(memberMTU)), uint8(g.get(memberRate))
	l.setExactly(record, pathMTUSelector, mtu)
	l.setExactly(record, pathRateSelector, rate)
	l.setExactly(record, pathLifeSelector, lifetime)
	fixed := setOf(pathDLID, pathFlow, pathHops, pathClass, pathSL)
	l.pattern(q.record[:], q.components&pathEchoed&^fixed).impose(record)
	if !l.pattern(q.record[:], q.components&fixed).matches(record) || !p.mtu.allows(mtu) || !p.rate.allows(rate) {
		return none, success
	}
	return slices.Values([][]byte{record}), success
}
