package manager

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weft/weft/internal/subnet/manager/lids"
)

// An objection is a reason not to manage something.
type objection struct {
	error
	to *station // nil if that is left out already
	// inUse is for a feature that this manager lacks, and that the fabric may depend on.
	inUse bool
}

func (o objection) against() *station { return o.to }

// errRefused is wrapped by the error that lists the objections.
var errRefused = errors.New("the fabric is left as it was (--force would manage it anyway)")

// refuse returns an error if there is an objection that is not to be settled by leaving a port out. At start-up none is,
// since somebody is there to mend it.
func (m *Manager) refuse(objections []objection, startUp bool) error {
	var reasons []error
	for _, o := range objections {
		if startUp || o.inUse {
			reasons = append(reasons, o.error)
		}
	}
	if len(reasons) == 0 || m.cfg.Force {
		return nil
	}
	return fmt.Errorf("%w:\n%w", errRefused, firstFew(reasons))
}

// wouldRefuse reports whether a standby would, if it were handed s.
func (m *Manager) wouldRefuse(s *subnet) bool { return m.refuse(featuresInUse(s.found), false) != nil }

func firstFew(errs []error) error {
	const few = 10
	if len(errs) > few {
		errs = append(errs[:few:few], fmt.Errorf("and %d more", len(errs)-few))
	}
	return errors.Join(errs...)
}

// admit gives LIDs to the stations, and leaves out those to which there is an objection.
func (p *pass) admit(s *subnet) {
	objections := append(s.twins(), s.smallSwitches()...)
	if !p.cfg.Force {
		objections = append(objections, featuresInUse(s.stations)...)
	}
	leaveOut(s, objections)
	homeless := p.assignLIDs(s)
	leaveOut(s, homeless)
	p.objections = slices.Concat(p.objections, objections, homeless)
}

// twins finds ports of different nodes that have one GUID. Discovery has found such nodes.
func (s *subnet) twins() (objections []objection) {
	owners := make(map[uint64]*station, len(s.stations))
	for _, st := range s.stations {
		owner, twin := owners[uint64(st.guid)], st
		if owner == nil || owner != s.local && !owner.atWork() && st.atWork() {
			owners[uint64(st.guid)], owner, twin = st, st, owner
		}
		if twin != nil {
			objections = append(objections, objection{error: fmt.Errorf("%v has a duplicate GUID: its port has %v, as %v does", twin, st.guid, owner), to: twin})
		}
	}
	return objections
}

const firstMulticastLID = 0xc000

// room returns the least LID that one of the switches cannot hold, and that switch.
func room(switches []*station) (limit int, smallest *station) {
	limit = firstMulticastLID
	for _, st := range switches {
		if st.switchInfo.capacity() < limit {
			limit, smallest = st.switchInfo.capacity(), st
		}
	}
	return limit, smallest
}

// smallSwitches finds the new switches that cannot hold the LIDs at work.
func (s *subnet) smallSwitches() (objections []objection) {
	limit, _ := room(slices.DeleteFunc(slices.Clone(s.switches), func(st *station) bool { return !st.atWork() }))
	highest := 0
	for _, st := range s.stations {
		if lid := int(st.own().info.lid()); st.atWork() && lid < limit {
			highest = max(highest, lid)
		}
	}
	for _, st := range s.switches {
		if capacity := st.switchInfo.capacity(); capacity <= highest {
			objections = append(objections, objection{error: fmt.Errorf("%v holds only LIDs below %d, and LID %d is in use", st, capacity, highest), to: st})
		}
	}
	return objections
}

func featuresInUse(stations []*station) (objections []objection) {
	for _, st := range stations {
		if feature := st.featureInUse(); feature != "" {
			objections = append(objections, objection{fmt.Errorf("%v has %s, which is not supported", st, feature), st, st.atWork()})
		}
	}
	return objections
}

// featureInUse overlooks what a port that is not at work has left over from an earlier life.
func (st *station) featureInUse() string {
	switch info := &st.own().info; {
	case info.hasMKey():
		return "an M_Key"
	case st.extension != "":
		return st.extension
	case !st.atWork():
		return ""
	case info.lmc() > 0:
		return fmt.Sprint("LMC ", info.lmc())
	}
	return partitioning(st.keys)
}

// assignLIDs takes the local port first, and then the switches, so that those of a new fabric, and the hosts of each, have LIDs in a row.
func (p *pass) assignLIDs(s *subnet) (objections []objection) {
	order := slices.Concat(s.stations[:1], slices.DeleteFunc(slices.Clone(s.switches), func(st *station) bool { return st == s.local }),
		slices.DeleteFunc(slices.Clone(s.stations[1:]), (*station).isSwitch))
	claims := make([]lids.Claim, len(order))
	for i, st := range order {
		claims[i] = lids.Claim{GUID: uint64(st.guid), LID: st.own().info.lid(), Active: st.atWork()}
	}
	limit, smallest := room(s.switches)
	holder := "a subnet"
	if smallest != nil {
		holder = smallest.String()
	}
	assigned, changed := p.book.Assign(claims, limit)
	p.unsaved = p.unsaved || changed
	for i, st := range order {
		if st.lid = assigned[i]; st.lid == 0 {
			objections = append(objections, objection{error: fmt.Errorf("no LID is left for %v: %d are needed, and %s holds %d", st, len(order), holder, limit-1), to: st})
		}
	}
	return objections
}
