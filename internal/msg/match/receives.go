package match

import (
	"math/rand/v2"
	"slices"

	"github.com/weft/weft/internal/list"
)

// A Receive is the part of an R that the matcher keeps.
type Receive[R any] struct {
	Pattern
	Value *R
	order uint64
	group *group
	node  list.Node[Receive[R]] // in the index
	link  list.Link[Receive[R]] // or among the newest
}

// Order tells which of two receives was posted first.
func (r *Receive[R]) Order() uint64 { return r.order }

// Waiting reports whether r is in the matcher.
func (r *Receive[R]) Waiting() bool { return r.link.Linked() || r.node.Linked() }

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
	g.waiting++
	if g.waiting == 1 {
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
	g.waiting--
	if g.waiting > 0 {
		return
	}
	gs.inUse.Remove(&g.inUse)
	if gs.count > maxIdleGroups {
		gs.byShape.Remove(&g.byShape)
		gs.count--
		gs.latest = nil
	}
}

// HasReceives reports whether any receive is waiting.
func (x *Matcher[R, M]) HasReceives() bool { return !x.newest.Empty() || !x.receives.Empty() }

// Receives returns the waiting receives.
func (x *Matcher[R, M]) Receives() []*Receive[R] {
	return slices.AppendSeq(slices.Collect(x.receives.All()), x.newest.All())
}

// NextInOrder returns the oldest receive if no message has passed over any that is waiting, and otherwise nil.
func (x *Matcher[R, M]) NextInOrder() *Receive[R] {
	if !x.receives.Empty() {
		return nil
	}
	return x.newest.Front()
}

// FindReceive returns the oldest receive that accepts a message, or nil. With a function fits, it passes
// over those for which that is false.
func (x *Matcher[R, M]) FindReceive(from Source, tag uint64, fits func(*R) bool) *R {
	if !x.receives.Empty() {
		if r := x.searchReceives(from, tag, fits); r != nil {
			return r
		}
	}
	for r := x.newest.Front(); r != nil; r = x.newest.Front() {
		if r.accepts(from, tag) && (fits == nil || fits(r.Value)) {
			return r.Value
		}
		x.indexReceive(r)
	}
	return nil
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
	r.order, r.node.Value, r.link.Value = x.order, r, r
}

// AddReceive makes r wait, in the place that its number gives it.
func (x *Matcher[R, M]) AddReceive(r *Receive[R]) {
	if r.order == x.order {
		x.newest.Push(&r.link)
	} else {
		x.restoreReceive(r)
	}
}

func (x *Matcher[R, M]) restoreReceive(r *Receive[R]) {
	if first := x.newest.Front(); x.receives.Empty() && (first == nil || r.order < first.order) {
		x.newest.PushFront(&r.link)
		return
	}
	for older := x.newest.Front(); older != nil && older.order < r.order; older = x.newest.Front() {
		x.indexReceive(older)
	}
	x.indexReceive(r)
}

func (x *Matcher[R, M]) indexReceive(r *Receive[R]) {
	x.newest.Remove(&r.link)
	r.group = x.groups.join(r.Pattern)
	x.receives.Insert(r.group.key(r.From, r.Tag), &r.node, nil, (*Receive[R]).Order)
}

// RemoveReceive takes r out, if it is waiting.
func (x *Matcher[R, M]) RemoveReceive(r *Receive[R]) {
	x.newest.Remove(&r.link)
	if r.node.Linked() {
		x.groups.leave(r.group)
		x.receives.Remove(&r.node)
	}
}
