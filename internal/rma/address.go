package rma

import (
	"cmp"
	"slices"

	"github.com/weft/weft/internal/sys"
)

// The table keeps regions by their address, to tell whether a buffer lies in one: those that are allocated, and if the domain can
// have a NIC, all that are in one piece.
func (t *Table[P]) indexes(r *Region[P]) bool {
	return (t.withNICs || r.mapping != nil) && r.parent == nil && len(r.bufs) == 1
}

func (t *Table[P]) index(r *Region[P]) {
	if t.indexes(r) {
		t.byAddress = slices.Insert(t.byAddress, t.behind(r.bufs[0]), r)
	}
}

func (t *Table[P]) unindex(r *Region[P]) {
	if !t.indexes(r) {
		return
	}
	i := t.behind(r.bufs[0]) - 1
	for t.byAddress[i] != r { // others may start at the same address
		i--
	}
	t.byAddress = slices.Delete(t.byAddress, i, i+1)
}

// behind returns the index of the first region that starts after buf does.
func (t *Table[P]) behind(buf []byte) int {
	i, _ := slices.BinarySearchFunc(t.byAddress, sys.Address(buf)+1, func(r *Region[P], address uintptr) int {
		return cmp.Compare(sys.Address(r.bufs[0]), address)
	})
	return i
}

// around returns a region that has all of buf, or nil. Among regions that overlap it may miss one.
func (t *Table[P]) around(buf []byte) *Region[P] {
	if i := t.behind(buf); i > 0 {
		r := t.byAddress[i-1]
		if within(uint64(sys.Address(buf)-sys.Address(r.bufs[0])), uint64(len(buf)), uint64(r.size)) {
			return r
		}
	}
	return nil
}
