package admin

import (
	"slices"

	"github.com/weft/weft/ib/mad"
)

// change lets a port join or leave a group. It can do so only for itself.
func (gs *groups) change(m memberQuery, d *directory) (reply []byte, changed bool) {
	s, status := d.withGID(m.port)
	switch {
	case !m.components.has(memberMGID, memberPort, memberState):
		return m.refuse(needsComponents), false
	case status != success:
		return m.refuse(status), false
	case s == nil || m.state == 0:
		return m.refuse(invalidRequest), false
	case s.LID != m.from:
		return m.refuse(denied), false
	case m.Method == remove:
		return gs.leave(m)
	}
	return gs.join(m, unlimited.through(&s.Ports[0]))
}

// join replies with all the ways in which the port is now a member: Linux takes that for its state.
func (gs *groups) join(m memberQuery, port capacity) (reply []byte, changed bool) {
	g := gs.byGID[m.mgid]
	if g == nil {
		var status mad.Status
		if g, status = gs.create(m, port); status != success {
			return m.refuse(status), false
		}
	} else if !m.suits(g) || uint64(port.mtu) < g.get(memberMTU) || gbps[port.rate()] < gbps[g.get(memberRate)] {
		return m.refuse(invalidRequest), false
	}
	before := g.members[m.port.id]
	g.setState(m.port.id, before|m.state)
	return m.single(g.recordOf(m.port)), before == 0
}

// create makes a group with the greatest MTU and rate that the request allows and its port can carry.
func (gs *groups) create(m memberQuery, port capacity) (*group, mad.Status) {
	mtu, mtuOK := m.mtu.within(port.mtu)
	rate, rateOK := port.rateFor(m.rate)
	slot, mgid := slices.Index(gs.slots, nil), m.mgid
	switch {
	case m.state&keepers == 0:
		return nil, invalidRequest
	case !m.components.has(memberQKey, memberPKey, memberSL, memberFlow, memberClass):
		return nil, needsComponents
	case !mtuOK || !rateOK || !m.inPartition(memberLayout, memberPKey) || mgid != (gid{}) && !mayBeChosen(mgid):
		return nil, invalidRequest
	case slot < 0:
		return nil, noResources
	case mgid == gid{}:
		mgid = gs.newGID(m)
	}
	record := memberLayout.blank()
	m.want.impose(record)
	return gs.add(slot, mgid, record, mtu, rate), success
}

// An MGID starts with 8 ones, 4 bits of flags, 4 of scope and 16 of signature.
const (
	transient    = 1 // the only flag
	localScope   = 2
	ownSignature = 0xa01b
)

// mayBeChosen reports whether a host may create a group with an MGID. Local ones with the administrator's signature are its own.
func mayBeChosen(mgid gid) bool {
	flags, scope, signature := mgid.prefix>>52&15, mgid.prefix>>48&15, uint16(mgid.prefix>>32)
	return mgid.isMulticast() && flags <= transient && (scope != localScope || signature != ownSignature)
}

// newGID makes up an MGID from the subnet's prefix and a count.
func (gs *groups) newGID(m memberQuery) gid {
	scope := uint64(localScope)
	if m.components.has(memberScope) {
		scope = memberLayout.get(m.record[:], memberScope)
	}
	for {
		gs.named++
		mgid := gid{0xff<<56 | transient<<52 | scope<<48 | ownSignature<<32 | m.port.prefix>>32, m.port.prefix<<32 | uint64(gs.named)}
		if gs.byGID[mgid] == nil {
			return mgid
		}
	}
}

// leave replies with the ways in which the port is still a member.
func (gs *groups) leave(m memberQuery) (reply []byte, changed bool) {
	g := gs.byGID[m.mgid]
	if g == nil || m.state&^g.members[m.port.id] != 0 {
		return m.refuse(invalidRequest), false
	}
	left := g.members[m.port.id] &^ m.state
	if g.setState(m.port.id, left); g.isAbandoned() {
		gs.end(g)
		clear(g.members)
	}
	return m.single(g.recordOf(m.port)), g.members[m.port.id] == 0
}
