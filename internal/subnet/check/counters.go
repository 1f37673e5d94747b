package check

import (
	"fmt"
	"strings"

	"github.com/weft/weft/ib"
)

func (c *checker) counters() {
	if !hasCounters(c.fabric) {
		c.noCounters()
		return
	}
	var before index
	if c.Since != nil {
		if !hasCounters(c.Since) {
			c.Unchecked = append(c.Unchecked, "errors: the earlier snapshot has no counters to compare with")
			return
		}
		before = indexOf(c.Since)
	}
	var unread, undecided []string
	for p := range c.fabric.Ports() {
		if len(p.Counters) > 0 {
			c.CountedPorts++
			undecided = append(undecided, c.portCounters(p, before)...)
		} else if cabled(p) {
			unread = append(unread, ends(p)+": no counters")
		}
	}
	c.unchecked(unread, "cabled ports have no counters")
	c.unchecked(undecided, "counters are saturated or have no earlier value")
}

func hasCounters(f *ib.Fabric) bool {
	return anyPortOf(f, func(p *ib.Port) bool { return len(p.Counters) > 0 })
}

func (c *checker) noCounters() {
	text := "errors: no port's counters were read"
	switch {
	case c.FromFile && c.Since == nil && c.Thresholds == nil:
		return // a note says it
	case c.FromFile:
		text = "errors: the file has no counters to compare"
	case c.unmanaged:
		text += ", which takes the LIDs and routes that a subnet manager sets"
	}
	c.Unchecked = append(c.Unchecked, text)
}

// portCounters makes one finding of all the counters of p that are too high, and returns a line for each that cannot be judged.
func (c *checker) portCounters(p *ib.Port, before index) (undecided []string) {
	var high []string
	for _, r := range p.Counters {
		limit, checked := c.Thresholds.of(r.Counter)
		if !checked || r.Value <= limit && !r.Saturated { // no increase is greater than the value
			continue
		}
		gain, figures, ok := gainOf(r, p, before)
		switch {
		case !ok:
			undecided = append(undecided, fmt.Sprintf("%s: %v is %d, and the snapshot lacks it", ends(p), r.Counter, r.Value))
		case gain > limit:
			high = append(high, excess(r, figures, limit))
		case r.Saturated:
			undecided = append(undecided, fmt.Sprintf("%s: %v is saturated at %d, and counts no more until it is reset",
				ends(p), r.Counter, r.Value))
		}
	}
	if high != nil {
		c.find(PortErrors, p, "%s: %s", ends(p), strings.Join(high, "; "))
	}
	if undecided != nil && c.accepts(PortErrors, aboutCable(p)) { // whatever the counters say, it is accepted
		return nil
	}
	return undecided
}

// gainOf returns how much of r, a reading of p, is new, and the words for that. before is nil if there is no snapshot.
func gainOf(r ib.Reading, p *ib.Port, before index) (gain uint64, figures string, ok bool) {
	if before == nil {
		return r.Value, fmt.Sprintf("is %d", r.Value), true
	}
	then := before.port(p)
	if then == nil {
		return r.Value, fmt.Sprintf("is %d at a port that is new since the snapshot", r.Value), true
	}
	for _, old := range then.Counters {
		switch {
		case old.Counter != r.Counter:
		case r.Value < old.Value:
			return r.Value, fmt.Sprintf("rose by %d after a reset", r.Value), true
		default:
			return r.Value - old.Value, fmt.Sprintf("rose by %d to %d", r.Value-old.Value, r.Value), true
		}
	}
	return 0, "", false
}

func excess(r ib.Reading, figures string, limit uint64) string {
	text := r.Counter.String() + " " + figures
	if r.Saturated {
		text += " (saturated)"
	}
	if limit > 0 {
		text += fmt.Sprintf(", above the threshold of %d", limit)
	}
	return text
}
