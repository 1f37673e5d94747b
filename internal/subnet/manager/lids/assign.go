// Package lids gives each port a LID, and remembers which in a file of the format of OpenSM's guid2lid.
package lids

// maxUnicast is the highest LID that a port can have. The lowest is 1.
const maxUnicast = 0xbfff

// Book is which port GUID has had which LID. Several may have had the same, until one of them gets it again.
type Book map[uint64]uint16

// A Claim is a port that needs a LID.
type Claim struct {
	GUID   uint64
	LID    uint16 // what the port has now, which may be 0 or invalid
	Active bool   // whether it may carry traffic, which another LID would break
}

// Assign returns a LID for each claim, below limit (and at most 0xbfff), or 0 for those for which none is left. It records them
// in b, and says whether b has changed.
func (b Book) Assign(claims []Claim, limit int) (assigned []uint16, changed bool) {
	d := dealer{claims: claims, assigned: make([]uint16, len(claims)), taken: make([]bool, min(max(limit, 0), maxUnicast+1))}
	reserved := b.ofAbsent(claims)

	d.keep(func(c Claim) bool { return c.Active && c.LID == b[c.GUID] })
	d.keep(func(c Claim) bool { return c.Active })
	d.keep(func(c Claim) bool { return c.LID == b[c.GUID] })
	for i, c := range claims {
		d.give(i, b[c.GUID])
	}
	d.keep(func(c Claim) bool { return !reserved[c.LID] })
	d.fill(func(lid uint16) bool { return !reserved[lid] })
	d.fill(func(uint16) bool { return true })

	return d.assigned, b.record(&d)
}

// ofAbsent returns the LIDs of the ports that make no claim, and may come back.
func (b Book) ofAbsent(claims []Claim) map[uint16]bool {
	present := make(map[uint64]bool, len(claims))
	for _, c := range claims {
		present[c.GUID] = true
	}
	reserved := map[uint16]bool{}
	for guid, lid := range b {
		if !present[guid] {
			reserved[lid] = true
		}
	}
	return reserved
}

func (b Book) record(d *dealer) (changed bool) {
	given := make(map[uint64]uint16, len(d.claims))
	for i, c := range d.claims {
		if d.assigned[i] != 0 && given[c.GUID] == 0 { // of ports that share a GUID, the first is remembered
			given[c.GUID] = d.assigned[i]
		}
	}
	for guid, lid := range b {
		if given[guid] == 0 && int(lid) < len(d.taken) && d.taken[lid] {
			delete(b, guid)
			changed = true
		}
	}
	for guid, lid := range given {
		if b[guid] != lid {
			b[guid], changed = lid, true
		}
	}
	return changed
}

// A dealer gives out each LID once, and each claim one.
type dealer struct {
	claims   []Claim
	assigned []uint16 // by claim
	taken    []bool   // by LID, up to the limit
}

// give does nothing if the claim has a LID or this one is not to be had.
func (d *dealer) give(claim int, lid uint16) {
	if d.assigned[claim] == 0 && lid != 0 && int(lid) < len(d.taken) && !d.taken[lid] {
		d.assigned[claim], d.taken[lid] = lid, true
	}
}

// keep lets some ports keep the LIDs that they have.
func (d *dealer) keep(may func(Claim) bool) {
	for i, c := range d.claims {
		if may(c) {
			d.give(i, c.LID)
		}
	}
}

// fill gives the lowest usable LIDs to the claims that have none.
func (d *dealer) fill(usable func(lid uint16) bool) {
	lid := uint16(1)
	for i := range d.claims {
		for ; d.assigned[i] == 0 && int(lid) < len(d.taken); lid++ {
			if usable(lid) {
				d.give(i, lid)
			}
		}
	}
}
