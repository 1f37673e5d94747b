package admin

import "slices"

// The fields of an MCMemberRecord.
const (
	memberMGID field = iota
	memberPort
	memberQKey
	memberMLID
	memberMTUSelector
	memberMTU
	memberClass
	memberPKey
	memberRateSelector
	memberRate
	memberLifeSelector
	memberLife
	memberSL
	memberFlow
	memberHops
	memberScope
	memberState
	memberProxy
)

var memberLayout = layoutOf(128, 128, 32, 16, 2, 6, 8, 16, 2, 6, 2, 6, 4, 20, 8, 4, 4, 1, 23)

// A joinState is a set of ways to be a member.
type joinState uint8

// keepers are the full member and the full member that only sends. The other two neither create a group nor keep it alive.
const keepers joinState = 1 | 8

const (
	firstMLID = 0xc000
	maxGroups = 0xffff - firstMLID
)

type group struct {
	record  []byte               // an MCMemberRecord without a member
	members map[uint64]joinState // by port GUID, all of which are in the directory
	keepers int                  // how many of them are
}

func (g *group) get(f field) uint64 { return memberLayout.get(g.record, f) }
func (g *group) gid() gid           { return memberLayout.gid(g.record, memberMGID) }

// setState adds, changes or, for 0, removes a member.
func (g *group) setState(guid uint64, state joinState) {
	if g.members[guid]&keepers != 0 {
		g.keepers--
	}
	if state&keepers != 0 {
		g.keepers++
	}
	if g.members[guid] = state; state == 0 {
		delete(g.members, guid)
	}
}

func (g *group) isAbandoned() bool { return g.keepers == 0 && g.gid() != broadcastGID }

// recordOf returns the record of a port, member or not.
func (g *group) recordOf(port gid) []byte {
	record := slices.Clone(g.record)
	memberLayout.setGID(record, memberPort, port)
	memberLayout.set(record, memberState, uint64(g.members[port.id]))
	return record
}

type groups struct {
	slots []*group // by MLID from the first, as many as the switches hold; nil where free
	byGID map[gid]*group
	named uint32 // counts the MGIDs that were made up
}

// add completes a record, and makes it that of a new group.
func (gs *groups) add(slot int, mgid gid, record []byte, mtu, rate uint8) *group {
	l := memberLayout
	l.setGID(record, memberMGID, mgid)
	l.set(record, memberMLID, uint64(firstMLID+slot))
	l.set(record, memberPKey, defaultPKey)
	l.set(record, memberScope, mgid.prefix>>48&15)
	l.setExactly(record, memberMTUSelector, mtu)
	l.setExactly(record, memberRateSelector, rate)
	l.setExactly(record, memberLifeSelector, lifetime)
	g := &group{record: record, members: map[uint64]joinState{}}
	gs.slots[slot], gs.byGID[mgid] = g, g
	return g
}

func (gs *groups) end(g *group) {
	gs.slots[g.get(memberMLID)-firstMLID] = nil
	delete(gs.byGID, g.gid())
}

// fit drops what a new directory no longer has, or has no room for. The broadcast group stays.
func (gs *groups) fit(d *directory, multicastLIDs int) {
	room := min(max(multicastLIDs, int(gs.byGID[broadcastGID].get(memberMLID))-firstMLID+1), maxGroups)
	for _, g := range gs.byGID {
		for guid := range g.members {
			if d.byGUID[guid] == nil {
				g.setState(guid, 0)
			}
		}
		if g.isAbandoned() || int(g.get(memberMLID)) >= firstMLID+room {
			gs.end(g)
		}
	}
	slots := make([]*group, room)
	copy(slots, gs.slots)
	gs.slots = slots
}

func (gs *groups) list(d *directory) (list []Group) {
	for slot, g := range gs.slots {
		if g == nil {
			continue
		}
		var lids []uint16
		for guid := range g.members {
			lids = append(lids, d.byGUID[guid].LID)
		}
		slices.Sort(lids)
		list = append(list, Group{uint16(firstMLID + slot), lids})
	}
	return list
}
