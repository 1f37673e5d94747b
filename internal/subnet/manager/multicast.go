package manager

import (
	"maps"
	"slices"

	"github.com/weft/weft/internal/subnet/manager/admin"
)

// A block of a multicast table has 16 ports of 32 groups.
const (
	groupsPerBlock = 32
	portsPerBlock  = 16
)

func multicastModifier(mlid uint16, port int) uint32 {
	return uint32(port/portsPerBlock)<<28 | uint32(mlid-firstMulticastLID)/groupsPerBlock
}

// multicastRoom returns how many groups every switch can hold.
func (s *subnet) multicastRoom() int {
	room := 0xffff - firstMulticastLID
	for _, st := range s.switches {
		room = min(room, st.switchInfo.multicastCapacity())
	}
	return room
}

// writeTrees writes the blocks that differ, and returns the highest LID in use, or 0. A block is left alone until one of
// its groups has a member, and then written to every switch, since those off the tree may have another manager's.
func (p *pass) writeTrees(s *subnet, groups []admin.Group) (top uint16) {
	groups = slices.DeleteFunc(groups, func(g admin.Group) bool { return len(g.Members) == 0 })
	wanted, used := make([]map[uint32]block, len(s.switches)), map[uint16]bool{}
	for _, g := range groups {
		used[g.MLID-g.MLID%groupsPerBlock], top = true, max(top, g.MLID)
	}
	for i, st := range s.switches {
		wanted[i] = st.emptyTrees(used)
	}
	for _, g := range groups {
		for i, ports := range s.routes.Tree(g.Members) {
			for _, port := range ports {
				modifier := multicastModifier(g.MLID, int(port))
				b := wanted[i][modifier]
				b[g.MLID%groupsPerBlock*2+1-uint16(port%portsPerBlock/8)] |= 1 << (port % 8)
				wanted[i][modifier] = b
			}
		}
	}
	failures := p.do(func(yield func(request) bool) {
		for i, st := range s.switches {
			for _, modifier := range slices.Sorted(maps.Keys(wanted[i])) {
				want := wanted[i][modifier]
				if have, known := st.trees[modifier]; (!known || have != want) && !yield(set(st, multicastBlockID, modifier, want, nil)) {
					return
				}
			}
		}
	})
	for i, st := range s.switches {
		if st.trees = wanted[i]; p.silent[st] {
			st.trees = nil
		}
	}
	for _, f := range failures {
		f.to.trees = nil
	}
	return top
}

// emptyTrees returns zeros for the blocks of st that have been written before, or that start with these LIDs.
func (st *station) emptyTrees(used map[uint16]bool) map[uint32]block {
	blocks := make(map[uint32]block, len(st.trees))
	for modifier := range st.trees {
		blocks[modifier] = block{}
	}
	for mlid := range used {
		for port := 0; port < len(st.ports); port += portsPerBlock {
			blocks[multicastModifier(mlid, port)] = block{}
		}
	}
	return blocks
}
