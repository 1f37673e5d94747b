package manager

import (
	"bytes"
	"fmt"
	"slices"
)

// The one partition is the default, of which every port is a full member.
const (
	defaultPartition = 0x7fff
	fullMember       = 0x8000
)

// readKeys returns the first partition in a table that is not the default, and the port's key for the default.
func readKeys(table []byte) (other, membership uint16) {
	for pair := range slices.Chunk(table, 2) {
		if key := be.Uint16(pair); key&defaultPartition == defaultPartition {
			membership |= key
		} else if other == 0 {
			other = key & defaultPartition
		}
	}
	return other, membership
}

const limitedMembership = "limited membership of the default partition"

func partitionName(partition uint16) string { return fmt.Sprintf("the partition %#04x", partition) }

// partitioning says how a table restricts its port, or returns "".
func partitioning(table []byte) string {
	switch other, membership := readKeys(table); {
	case other != 0:
		return partitionName(other)
	case membership == defaultPartition:
		return limitedMembership
	}
	return ""
}

// writeKeys leaves a table that has only the right key as it is, wherever that is: queue pairs know it by its index.
func (p *pass) writeKeys(s *subnet) {
	var wrong []*station
	longest := 0
	for _, st := range s.stations {
		if other, membership := readKeys(st.keys); len(st.keys) == 0 || other == 0 && membership&fullMember != 0 {
			st.keys = nil
		} else {
			wrong, longest = append(wrong, st), max(longest, len(st.keys))
		}
	}
	p.do(forBlocks(wrong, blocksFor(longest), func(i, b int) (request, bool) {
		var want block
		if b == 0 {
			be.PutUint16(want[:], fullMember|defaultPartition)
		}
		have := blockOf(wrong[i].keys, b)
		return set(wrong[i], partitionKeysID, uint32(b), want, have), !bytes.Equal(have, want[:len(have)])
	}))
}
