package match

import (
	"math/rand/v2"

	"github.com/weft/weft/internal/list"
)

// A pattern that ignores only some bits has no queue of its own among the messages, and searches. If that takes long, its
// shape gets an index: from then on, and for as long as any message waits, each also waits under that shape.
const (
	defaultLongSearch = 32
	maxIndexes        = 4
	maxSpareEntries   = 1024
)

// An entry is a message's place in one index.
type entry[M any] struct {
	node list.Node[Message[M]]
	next *entry[M]
}

// indexFor returns nil if p's shape has no index, and there is no room for another.
func (x *Matcher[R, M]) indexFor(p Pattern) *shape {
	for i := range x.indexes {
		if x.indexes[i].fits(p) {
			return &x.indexes[i]
		}
	}
	if len(x.indexes) == maxIndexes {
		return nil
	}
	x.indexes = append(x.indexes, shapeOf(p, rand.Uint64()))
	index := &x.indexes[len(x.indexes)-1]
	for _, m := range x.allMessages() {
		x.messages.Push(index.key(m.From, m.Tag), x.newEntry(m))
	}
	return index
}

func (x *Matcher[R, M]) findIn(index *shape, p Pattern) *M {
	for m := range x.messages.Queue(index.key(p.From, p.Tag)) {
		if p.accepts(m.From, m.Tag) && (p.From != Any || !x.Hidden(m)) {
			return m.Value
		}
	}
	return nil
}

func (x *Matcher[R, M]) newEntry(m *Message[M]) *list.Node[Message[M]] {
	e := x.spareEntries.Get()
	if e == nil {
		e = new(entry[M])
	}
	e.node.Value, e.next, m.entries = m, m.entries, e
	return &e.node
}

func (x *Matcher[R, M]) removeEntries(m *Message[M]) {
	for e := m.entries; e != nil; e = m.entries {
		x.messages.Remove(&e.node)
		m.entries, e.next, e.node.Value = e.next, nil, nil
		if x.spareEntries.Len() < maxSpareEntries {
			x.spareEntries.Put(e)
		}
	}
	if x.messages.Empty() {
		x.indexes = x.indexes[:0]
	}
}
