package symmetry

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/render"
)

// rails holds hosts to the rail patterns of a fabric.
type rails struct {
	*fabric
	patterns map[*ib.Node][]*layout // by leaf
	sizes    map[string]tally[int]  // how many ports the hosts of each series have
}

func (f *fabric) brokenRails() (notes []Note) {
	hosts, layouts := hostsOf(f.machines)
	r := rails{f, railPatterns(layouts), map[string]tally[int]{}}
	for _, h := range hosts {
		sizes := r.sizes[h.series]
		sizes.add(len(h.ports))
		r.sizes[h.series] = sizes
	}
	for _, h := range hosts {
		if pattern := r.patternFor(h); pattern != nil {
			notes = append(notes, r.compare(h, pattern)...)
		}
	}
	return notes
}

// patternFor returns the pattern that h should follow in place of its own layout, or nil. Of several it takes the one with
// most of h's leaves, and then the one of the hosts whose names are nearest.
func (r rails) patternFor(h *host) *layout {
	var candidates []*layout
	for _, p := range h.ports {
		for _, l := range r.patterns[p.leaf()] {
			if l.overrules(h.layout) && !slices.Contains(candidates, l) && r.sameKind(h, l) {
				candidates = append(candidates, l)
			}
		}
	}
	if candidates == nil {
		return nil
	}
	return slices.MaxFunc(candidates, func(a, b *layout) int {
		return cmp.Or(cmp.Compare(commonKeys(a.leaves, h.layout.leaves), commonKeys(b.leaves, h.layout.leaves)),
			cmp.Compare(h.distance(b), h.distance(a)))
	})
}

func (h *host) distance(l *layout) int {
	nearest := math.MaxInt
	for _, other := range l.hosts {
		nearest = min(nearest, max(h.rank-other.rank, other.rank-h.rank))
	}
	return nearest
}

// sameKind tells a host of a pattern from a storage, login or CPU host that uses spare ports of the same leaves.
func (r rails) sameKind(h *host, l *layout) bool {
	leaves, names := commonKeys(h.layout.leaves, l.leaves), commonKeys(h.layout.leafOf, l.leafOf)
	switch {
	case 2*leaves < len(h.layout.leaves):
		return false
	case leaves > 2 && 2*leaves > len(l.leaves):
		return true
	case names < min(len(h.ports), len(l.leafOf)) || !slices.ContainsFunc(l.hosts, func(o *host) bool { return o.series == h.series }):
		return false
	}
	sizes := r.sizes[h.series]
	return 2*names > len(l.leafOf) || sizes.counts[len(h.ports)] <= max(1, sizes.total/8)
}

// compare returns a note if h departs from a pattern. Further adapters are no departure. If h names its adapters otherwise,
// as it does with another driver or one more card, only the leaves are compared.
func (r rails) compare(h *host, pattern *layout) []Note {
	renamed := commonKeys(h.layout.leafOf, pattern.leafOf) < min(len(h.ports), len(pattern.leafOf))
	var faults []string
	var misplaced *ib.Port
	for _, want := range pattern.hosts[0].ports {
		name, leaf := render.Text(want.name), r.labels[want.leaf()]
		i := slices.IndexFunc(h.ports, func(p hostPort) bool { return p.name == want.name })
		switch {
		case renamed && h.layout.leaves[want.leaf()]:
		case renamed || i < 0:
			if !r.mayHideAdapter(want.leaf(), pattern) {
				faults = append(faults, fmt.Sprintf("%s is missing from %s", name, leaf))
			}
		case h.ports[i].leaf() != want.leaf():
			p := h.ports[i]
			misplaced = cmp.Or(misplaced, p.Port)
			faults = append(faults, fmt.Sprintf("%s is on %s[%d] instead of %s", name, r.labels[p.leaf()], p.Peer.Number, leaf))
		}
	}
	if faults == nil {
		return nil
	}
	text := fmt.Sprintf("%s is not cabled like %d other hosts, such as %s: %s",
		render.Text(h.name), len(pattern.hosts), render.Text(pattern.hosts[0].name), strings.Join(faults, "; "))
	return []Note{{BrokenRail, cmp.Or(misplaced, h.ports[0].Port), text}}
}

// mayHideAdapter reports whether an adapter that seems missing may be on its leaf without a name. A whole host without a name
// is on every leaf of the pattern, and explains nothing.
func (r rails) mayHideAdapter(leaf *ib.Node, pattern *layout) bool {
	for other := range pattern.leaves {
		if r.unnamedOn(leaf) > r.unnamedOn(other) {
			return true
		}
	}
	return false
}

func (r rails) unnamedOn(leaf *ib.Node) (count int) {
	for _, p := range leaf.Ports {
		if unread(p) || p.Peer != nil && r.IsHost(p.Peer.Node) && r.adapters[p.Peer.Node].series == "" {
			count++
		}
	}
	return count
}
