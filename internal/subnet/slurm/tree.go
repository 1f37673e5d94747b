package slurm

import (
	"cmp"
	"slices"

	"github.com/weft/weft/ib"
	"github.com/weft/weft/internal/subnet/fattree"
	"github.com/weft/weft/internal/subnet/naming"
)

// An entry is a switch of Slurm, which has either hosts or switches below it.
type entry struct {
	name     string
	leaf     bool
	children []string
	switches []*ib.Node // for which it stands
}

// A subtree is a host, or an entry with all that is below it.
type subtree struct {
	name     string
	switches []*ib.Node // at the end of each cable of its hosts, in the order of their adapters
}

// A builder makes a tree of any fabric, level by level. At each level it divides the switches into parts, which the cables
// up to that level join. Each subtree of the level below goes to the part that has most of its hosts' cables.
type builder struct {
	*fattree.Structure
	hosts    []subtree
	switches []*ib.Node // in the order of their names
	names    *names
	entries  []entry
}

// buildTree returns the entries from the leaves up, and the names of those that have no parent.
func buildTree(s *fattree.Structure, hosts []subtree) (entries []entry, roots []string) {
	switches := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *ib.Node) bool { return n.Type != ib.Switch })
	slices.SortFunc(switches, naming.CompareNodes)
	b := &builder{Structure: s, hosts: hosts, switches: switches, names: newNames(switches)}
	top := 1
	for p, q := range s.Links() {
		top = max(top, b.cableLevel(p.Node, q.Node))
	}
	subtrees := hosts
	for level := 1; level <= top; level++ {
		subtrees = b.addLevel(level, subtrees)
	}
	for _, t := range subtrees {
		roots = append(roots, t.name)
	}
	return b.entries, roots
}

// maxTier is above that of any fat-tree, and bounds the work on a long chain of switches.
const maxTier = 8

// tier counts every switch of a ring or a torus as a leaf.
func (b *builder) tier(n *ib.Node) int {
	if !b.Layered {
		return 1
	}
	return min(b.Tier(n), maxTier)
}

// cableLevel returns the level from which a cable joins two switches, or 0 if it is not between switches. A cable within a tier
// counts a level higher, so that neighboring leaves, or the groups of a dragonfly, remain apart.
func (b *builder) cableLevel(m, n *ib.Node) int {
	switch {
	case m.Type != ib.Switch || n.Type != ib.Switch:
		return 0
	case b.tier(m) == b.tier(n):
		return b.tier(m) + 1
	}
	return max(b.tier(m), b.tier(n))
}

func (b *builder) addLevel(level int, below []subtree) (above []subtree) {
	parts := b.partsAt(level)
	children, members := map[*ib.Node][]subtree{}, map[*ib.Node][]*ib.Node{}
	for _, t := range below {
		home := b.home(t, parts)
		children[home] = append(children[home], t)
	}
	var order []*ib.Node
	for _, n := range b.switches {
		part := parts.find(n)
		if members[part] == nil && children[part] != nil {
			order = append(order, part)
		}
		members[part] = append(members[part], n)
	}
	for _, part := range order {
		if level > 1 && len(children[part]) == 1 { // a parent would tell Slurm nothing
			above = append(above, children[part][0])
		} else {
			above = append(above, b.addEntry(level, members[part], children[part]))
		}
	}
	return above
}

func (b *builder) addEntry(level int, members []*ib.Node, children []subtree) subtree {
	e := entry{leaf: level == 1}
	e.switches = slices.DeleteFunc(members, func(n *ib.Node) bool { return !e.leaf && b.tier(n) != level })
	switch {
	case len(e.switches) == 0:
		e.name = "fabric"
	case b.tier(e.switches[0]) > level: // the spine's own name is for the entry above its leaves
		e.name = b.names.of(e.switches[0]) + "-hosts"
	default:
		e.name = b.names.of(e.switches[0])
	}
	e.name = b.names.claim(e.name)
	t := subtree{name: e.name}
	for _, child := range children {
		e.children, t.switches = append(e.children, child.name), append(t.switches, child.switches...)
	}
	b.entries = append(b.entries, e)
	return t
}

// home returns the part that has most of t's cables. Of equals it takes the first, and a leaf's before a spine's.
func (b *builder) home(t subtree, parts partition) *ib.Node {
	cables := map[*ib.Node]int{}
	for _, n := range t.switches {
		cables[parts.find(n)]++
	}
	return parts.find(slices.MaxFunc(t.switches, func(m, n *ib.Node) int {
		return cmp.Or(cmp.Compare(cables[parts.find(m)], cables[parts.find(n)]), cmp.Compare(b.tier(n), b.tier(m)))
	}))
}

func (b *builder) partsAt(level int) partition {
	parts := partition{}
	for p, q := range b.Links() {
		if from := b.cableLevel(p.Node, q.Node); from != 0 && from <= level {
			parts.join(p.Node, q.Node)
		}
	}
	b.joinRails(parts)
	return parts
}

// joinRails joins parts that have most of their hosts in common, as the rails of a scalable unit or a pod do. A few hosts that
// are cabled to two units, by design or by mistake, do not join them.
func (b *builder) joinRails(parts partition) {
	shared := map[[2]*ib.Node]int{} // a part shares all its hosts with itself
	for _, h := range b.hosts {
		reached := map[*ib.Node]bool{}
		for _, n := range h.switches {
			reached[parts.find(n)] = true
		}
		for m := range reached {
			for n := range reached {
				shared[[2]*ib.Node{m, n}]++
			}
		}
	}
	for pair, hosts := range shared {
		if m, n := pair[0], pair[1]; 2*hosts > max(shared[[2]*ib.Node{m, m}], shared[[2]*ib.Node{n, n}]) {
			parts.join(m, n)
		}
	}
}

// A partition is a union-find structure of switches. A part is known by the one of its switches that has no entry.
type partition map[*ib.Node]*ib.Node

func (p partition) find(n *ib.Node) *ib.Node {
	if p[n] == nil {
		return n
	}
	p[n] = p.find(p[n])
	return p[n]
}

func (p partition) join(m, n *ib.Node) {
	if m, n = p.find(m), p.find(n); m != n {
		p[m] = n
	}
}
