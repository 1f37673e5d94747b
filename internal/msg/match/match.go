// Package match pairs receives with messages by source and tag. It does no I/O and takes no lock.
//
// A receive names a source or none, and an exact tag or a masked one, which makes four classes. Each
// receive waits in the one queue for its class, source and tag. Each message waits in the four queues whose
// receives could want it. So an exact tag matches in constant time from either side; a masked one walks
// its queue.
package match

import (
	"iter"
	"math/bits"
	"math/rand/v2"

	"github.com/weft/weft/internal/list"
)

// A Source identifies a sender.
type Source uint64

// Any is the source of a Pattern that accepts every source.
const Any Source = 0

// A Pattern says which messages a receive wants: those whose tag equals Tag outside the bits of Ignore.
type Pattern struct {
	From        Source
	Tag, Ignore uint64
}

// A class is the shape of a pattern.
type class uint8

const (
	directed class = 1 << iota
	masked
	classes
)

func (p Pattern) class() (c class) {
	if p.From != Any {
		c |= directed
	}
	if p.Ignore != 0 {
		c |= masked
	}
	return c
}

func (p Pattern) accepts(from Source, tag uint64) bool {
	return (p.Tag^tag)&^p.Ignore == 0 && (p.From == Any || p.From == from)
}

// A Receive is the part of an R that the matcher keeps.
type Receive[R any] struct {
	Pattern
	Value *R
	order uint64
	node  list.Node[Receive[R]]
}

// Order tells which of two receives was posted first.
func (r *Receive[R]) Order() uint64 { return r.order }

// A Message is the part of an M that the matcher keeps.
type Message[M any] struct {
	From  Source
	Tag   uint64
	Value *M
	order uint64
	nodes [classes]list.Node[Message[M]]
}

// Waiting reports whether m is in the matcher.
func (m *Message[M]) Waiting() bool { return m.nodes[directed].Linked() }

// A Matcher holds the receives and the messages that have not found each other. Make one with New.
type Matcher[R, M any] struct {
	receives list.Table[Receive[R]]
	messages list.Table[Message[M]]
	posted   [classes]int // how many receives wait, by class
	inUse    uint8        // a bit for each class that has any
	order    uint64       // of the latest receive or message
	sources  uint64
	// Keys are salted so that no peer can aim a tag at another queue. Were two to meet by chance, a search
	// would only get longer.
	salts [classes]uint64
	// hidden holds, by source, the order from which its messages are kept from wildcard receives.
	hidden map[Source]uint64
}

// New returns an empty matcher.
func New[R, M any]() Matcher[R, M] {
	return Matcher[R, M]{salts: [classes]uint64{rand.Uint64(), rand.Uint64() | 1, rand.Uint64(), rand.Uint64()}}
}

// NewSource returns a source unlike all before it.
func (x *Matcher[R, M]) NewSource() Source {
	x.sources++
	return Source(x.sources * x.salts[directed])
}

func (x *Matcher[R, M]) key(c class, from Source, tag uint64) uint64 {
	key := x.salts[c%classes]
	if c&directed != 0 {
		key += uint64(from)
	}
	if c&masked == 0 {
		key += tag
	}
	return key
}

// HasReceives reports whether any receive is waiting.
func (x *Matcher[R, M]) HasReceives() bool { return !x.receives.Empty() }

// Empty reports whether nothing at all is waiting.
func (x *Matcher[R, M]) Empty() bool { return x.receives.Empty() && x.messages.Empty() }

// Receives yields the waiting receives. The matcher must not change meanwhile.
func (x *Matcher[R, M]) Receives() iter.Seq[*Receive[R]] { return x.receives.All() }

// Messages yields the waiting messages of a source, or of Any, oldest first. The matcher must not change
// meanwhile.
func (x *Matcher[R, M]) Messages(from Source) iter.Seq[*Message[M]] {
	p := Pattern{From: from, Ignore: 1}
	return x.messages.Queue(x.key(p.class(), from, 0))
}

// Trim gives back the memory of the tables that are empty.
func (x *Matcher[R, M]) Trim() {
	x.receives.Trim()
	x.messages.Trim()
}

// FindMessage returns the oldest message that p accepts, or nil.
func (x *Matcher[R, M]) FindMessage(p Pattern) *M {
	for n := x.messages.First(x.key(p.class(), p.From, p.Tag)); n != nil; n = x.messages.Next(n) {
		if m := n.Value; p.accepts(m.From, m.Tag) {
			return m.Value
		}
	}
	return nil
}

// FindReceive returns the oldest receive that accepts a message, or nil. With a function fits, it passes
// over those for which that is false.
func (x *Matcher[R, M]) FindReceive(from Source, tag uint64, fits func(*R) bool) *R {
	var oldest *Receive[R]
	for inUse := x.inUse; inUse != 0; inUse &= inUse - 1 {
		c := class(bits.TrailingZeros8(inUse))
		for n := x.receives.First(x.key(c, from, tag)); n != nil; n = x.receives.Next(n) {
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

// NumberMessage gives m its place in the order of arrival, before it is added or matched.
func (x *Matcher[R, M]) NumberMessage(m *Message[M]) {
	x.order++
	m.order = x.order
}

// AddReceive makes r wait, in the place that its number gives it.
func (x *Matcher[R, M]) AddReceive(r *Receive[R]) {
	c := r.class()
	x.posted[c]++
	x.inUse |= 1 << c
	key := x.key(c, r.From, r.Tag)
	if r.order == x.order {
		x.receives.Push(key, &r.node)
		return
	}
	insert(&x.receives, key, x.receives.First(key), &r.node, (*Receive[R]).Order)
}

// RemoveReceive takes r out, if it is waiting.
func (x *Matcher[R, M]) RemoveReceive(r *Receive[R]) {
	if r.node.Linked() {
		c := r.class()
		if x.posted[c]--; x.posted[c] == 0 {
			x.inUse &^= 1 << c
		}
		x.receives.Remove(&r.node)
	}
}

// AddMessage makes m wait, in the place that its number gives it.
func (x *Matcher[R, M]) AddMessage(m *Message[M]) {
	hidden := x.Hidden(m)
	for c := range classes {
		key, node := x.key(c, m.From, m.Tag), &m.nodes[c]
		node.Value = m
		switch {
		case hidden && c&directed == 0:
		case m.order == x.order:
			x.messages.Push(key, node)
		default:
			insert(&x.messages, key, x.messages.First(key), node, (*Message[M]).Order)
		}
	}
}

// RemoveMessage takes m out, if it is waiting.
func (x *Matcher[R, M]) RemoveMessage(m *Message[M]) {
	for c := range m.nodes {
		x.messages.Remove(&m.nodes[c])
	}
}

// Order returns the place of m in the order of arrival.
func (m *Message[M]) Order() uint64 { return m.order }

// insert puts n into key's queue, which is sorted by order, searching from the node at.
func insert[T any](t *list.Table[T], key uint64, at, n *list.Node[T], order func(*T) uint64) {
	for at != nil && order(at.Value) < order(n.Value) {
		at = t.Next(at)
	}
	if at == nil {
		t.Push(key, n)
	} else {
		t.InsertBefore(at, n)
	}
}
