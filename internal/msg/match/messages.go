package match

import (
	"iter"
	"math"

	"github.com/weft/weft/internal/list"
)

// A Message is the part of an M that the matcher keeps.
type Message[M any] struct {
	From    Source
	Tag     uint64
	Value   *M
	order   uint64
	nodes   [classes]list.Node[Message[M]]
	entries *entry[M] // in the indexes
}

// Waiting reports whether m is in the matcher.
func (m *Message[M]) Waiting() bool { return m.nodes[directed].Linked() }

// Order returns the place of m in the order of arrival.
func (m *Message[M]) Order() uint64 { return m.order }

// A class is one of the four shapes under which every message waits.
type class uint8

const (
	directed class = 1 << iota
	anyTag
	classes
)

// class returns that of the shortest queue which has all the messages that p accepts.
func (p Pattern) class() (c class) {
	if p.From != Any {
		c |= directed
	}
	if p.Ignore != 0 {
		c |= anyTag
	}
	return c
}

// HasMessages reports whether any message is waiting.
func (x *Matcher[R, M]) HasMessages() bool { return !x.messages.Empty() }

// Messages yields the waiting messages of a source, or of Any, oldest first. The matcher must not change
// meanwhile.
func (x *Matcher[R, M]) Messages(from Source) iter.Seq[*Message[M]] {
	p := Pattern{From: from, Ignore: math.MaxUint64}
	return x.messages.Queue(x.classes[p.class()].key(from, 0))
}

// FindMessage returns the oldest message that p accepts, or nil.
func (x *Matcher[R, M]) FindMessage(p Pattern) *M {
	passed := 0
	for n := x.messages.First(x.classes[p.class()].key(p.From, p.Tag)); n != nil; n = x.messages.Next(n) {
		if m := n.Value; p.accepts(m.From, m.Tag) {
			return m.Value
		}
		passed++
		if passed == x.longSearch {
			if index := x.indexFor(p); index != nil {
				return x.findIn(index, p)
			}
		}
	}
	return nil
}

// NumberMessage gives m its place in the order of arrival, before it is added or matched.
func (x *Matcher[R, M]) NumberMessage(m *Message[M]) {
	x.order++
	m.order = x.order
}

// AddMessage makes the message that was numbered last wait.
func (x *Matcher[R, M]) AddMessage(m *Message[M]) {
	hidden := x.Hidden(m)
	for c := range classes {
		if node := &m.nodes[c]; !hidden || c&directed != 0 {
			node.Value = m
			x.messages.Push(x.classes[c].key(m.From, m.Tag), node)
		}
	}
	for i := range x.indexes {
		x.messages.Push(x.indexes[i].key(m.From, m.Tag), x.newEntry(m))
	}
}

// Restore makes messages wait again, in the places that their numbers give them. They come oldest first.
func (x *Matcher[R, M]) Restore(messages ...*Message[M]) {
	previous := map[uint64]*list.Node[Message[M]]{} // by key; searching on from there makes this one merge
	insert := func(s *shape, n *list.Node[Message[M]]) {
		key := s.key(n.Value.From, n.Value.Tag)
		x.messages.Insert(key, n, previous[key], (*Message[M]).Order)
		previous[key] = n
	}
	for _, m := range messages {
		x.RemoveMessage(m)
		hidden := x.Hidden(m)
		for c := range classes {
			if node := &m.nodes[c]; !hidden || c&directed != 0 {
				node.Value = m
				insert(&x.classes[c], node)
			}
		}
		for i := range x.indexes {
			insert(&x.indexes[i], x.newEntry(m))
		}
	}
}

// RemoveMessage takes m out, if it is waiting.
func (x *Matcher[R, M]) RemoveMessage(m *Message[M]) {
	for c := range m.nodes {
		x.messages.Remove(&m.nodes[c])
	}
	if m.entries != nil {
		x.removeEntries(m)
	}
}
