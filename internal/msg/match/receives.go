package match

import (
	"iter"
	"math/rand/v2"

	"github.com/weft/weft/internal/list"
)

// A Receive is the part of an R that the matcher keeps.
type Receive[R any] struct {
	Pattern
	Value *R
	order uint64
	group *group
	node  list.Node[Receive[R]]
}

// Order tells which of two receives was posted first.
func (r *Receive[R]) Order() uint64 { return r.order }

// Waiting reports whether r is in the matcher.
func (r *Receive[R]) Waiting() bool { return r.node.Linked() }

// A group counts the waiting receives of one shape.
type group struct {
	shape
	waiting int
	byShape list.Node[group]
	inUse   list.Link[group]
}

// groups is those that have receives, and a few that had.
type groups struct {
	byShape list.Table[group]
	inUse   list.List[group]
	count   int
	latest  *group // caches the last join, as the next receive usually has the same shape
}

// maxIdleGroups keeps a program that uses a few shapes in turn from allocating.
const maxIdleGroups = 16

// join adds a receive to the group for its pattern.
func (gs *groups) join(p Pattern) *group {
	g := gs.latest
	if g == nil || !g.fits(p) {
		g = gs.find(p)
		gs.latest = g
	}
	if g.waiting++; g.waiting == 1 {
		gs.inUse.Push(&g.inUse)
	}
	return g
}

// find returns the group for a pattern, and makes it if there is none.
func (gs *groups) find(p Pattern) *group {
	n := gs.byShape.First(p.Ignore)
	for n != nil && !n.Value.fits(p) {
		n = gs.byShape.Next(n)
	}
	if n == nil {
		g := &group{shape: shapeOf(p, rand.Uint64())}
		g.byShape.Value, g.inUse.Value, n = g, g, &g.byShape
		gs.byShape.Push(p.Ignore, n)
		gs.count++
	}
	return n.Value
}

func (gs *groups) leave(g *group) {
	if g.waiting--; g.waiting > 0 {
		return
	}
	if gs.inUse.Remove(&g.inUse); gs.count > maxIdleGroups {
		gs.byShape.Remove(&g.byShape)
		gs.count--
		gs.latest = nil
	}
}

// HasReceives reports whether any receive is waiting.
func (x *Matcher[R, M]) HasReceives() bool { return !x.receives.Empty() }

// Receives yields the waiting receives. The matcher must not change meanwhile.
func (x *Matcher[R, M]) Receives() iter.Seq[*Receive[R]] { return x.receives.All() }

// FindReceive returns the oldest receive that accepts a message, or nil. With a function fits, it passes
// over those for which that is false.
func (x *Matcher[R, M]) FindReceive(from Source, tag uint64, fits func(*R) bool) *R {
	if g := x.groups.latest; g != nil && g.inUse.Alone() && fits == nil { // all receives have one shape, as they often do
		if n := x.receives.First(g.key(from, tag)); n != nil && n.Value.accepts(from, tag) {
			return n.Value.Value
		}
	}
	return x.searchReceives(from, tag, fits)
}

func (x *Matcher[R, M]) searchReceives(from Source, tag uint64, fits func(*R) bool) *R {
	var oldest *Receive[R]
	for g := range x.groups.inUse.All() {
		for n := x.receives.First(g.key(from, tag)); n != nil; n = x.receives.Next(n) {
			r := n.Value
			if oldest != nil && oldest.order < r.order {
				break
			}
			if r.accepts(from, tag) && (fits == nil || fits(r.Value)) {
				oldest = r
				break
			}
		}
	}
	if oldest == nil {
		return nil
	}
	return oldest.Value
}

// NumberReceive gives r its place in the order of posting, before it is added or matched.
func (x *Matcher[R, M]) NumberReceive(r *Receive[R]) {
	x.order++
	r.order, r.node.Value = x.order, r
}

// AddReceive makes r wait, in the place that its number gives it.
func (x *Matcher[R, M]) AddReceive(r *Receive[R]) {
	r.group = x.groups.join(r.Pattern)
	if key := r.group.key(r.From, r.Tag); r.order == x.order {
		x.receives.Push(key, &r.node)
	} else {
		x.receives.Insert(key, &r.node, nil, (*Receive[R]).Order)
	}
}

// RemoveReceive takes r out, if it is waiting.
func (x *Matcher[R, M]) RemoveReceive(r *Receive[R]) {
	if r.node.Linked() {
		x.groups.leave(r.group)
		x.receives.Remove(&r.node)
	}
}
