package list

import (
	"iter"
	"math/bits"
	"math/rand/v2"
)

// A Node makes its Value a member of one Table at a time.
type Node[T any] struct {
	Value      *T
	key        uint64
	prev, next *Node[T] // a circle of the nodes with this key
	chain      *Node[T] // on the first of a circle: the first of the next circle in its bucket
}

// Linked reports whether n is in a table.
func (n *Node[T]) Linked() bool { return n.next != nil }

// A Table keeps a queue of nodes for each key. Every operation takes constant time, however many
// keys there are and however long their queues. The zero Table is empty.
type Table[T any] struct {
	buckets []*Node[T]
	keys    int
	seed    uint64 // random, so that a peer cannot choose keys that collide
	shift   uint8
	// last caches find for lastKey, since a program often works through one queue. It is nil if it does not.
	last    **Node[T]
	lastKey uint64
}

const minBuckets = 16

// First returns the node at the front of key's queue, or nil.
func (t *Table[T]) First(key uint64) *Node[T] {
	if t.keys == 0 {
		return nil
	}
	return *t.find(key)
}

// Get returns the value at the front of key's queue, or nil.
func (t *Table[T]) Get(key uint64) *T {
	if n := t.First(key); n != nil {
		return n.Value
	}
	return nil
}

// Next returns the node behind n in its queue, or nil.
func (t *Table[T]) Next(n *Node[T]) *Node[T] {
	if n.next == *t.find(n.key) {
		return nil
	}
	return n.next
}

// Push adds n at the back of key's queue.
func (t *Table[T]) Push(key uint64, n *Node[T]) {
	if t.keys == len(t.buckets) {
		t.resize()
	}
	n.key = key
	slot := t.find(key)
	if first := *slot; first != nil {
		n.linkBefore(first)
		return
	}
	n.prev, n.next, *slot = n, n, n
	t.keys++
}

// Insert adds n to key's queue, which is sorted by order. It searches from both ends, and at the front begins with the node
// earlier, unless that is nil.
func (t *Table[T]) Insert(key uint64, n, earlier *Node[T], order func(*T) uint64) {
	front, place := t.First(key), order(n.Value)
	if front == nil || order(front.prev.Value) < place {
		t.Push(key, n)
		return
	}
	back := front.prev
	if earlier != nil {
		front = earlier
	}
	for order(front.Value) < place {
		if front = front.next; order(back.prev.Value) < place {
			front = back
		}
		back = back.prev
	}
	t.InsertBefore(front, n)
}

// InsertBefore adds n to the queue of at, just ahead of it.
func (t *Table[T]) InsertBefore(at, n *Node[T]) {
	n.key = at.key
	n.linkBefore(at)
	if slot := t.find(at.key); *slot == at {
		n.chain, at.chain, *slot = at.chain, nil, n
	}
}

// Remove takes n, which is in t or in no table, out of t.
func (t *Table[T]) Remove(n *Node[T]) {
	if n.next == nil {
		return
	}
	slot := t.find(n.key)
	if n.next == n {
		*slot, t.last = n.chain, nil
		t.keys--
	} else {
		n.prev.next, n.next.prev = n.next, n.prev
		if *slot == n {
			n.next.chain, *slot = n.chain, n.next
		}
	}
	n.prev, n.next, n.chain = nil, nil, nil
}

// Empty reports whether t has no node.
func (t *Table[T]) Empty() bool { return t.keys == 0 }

// Trim gives back the memory that a table no longer needs.
func (t *Table[T]) Trim() {
	if t.keys == 0 {
		t.buckets, t.last = nil, nil
	} else if t.keys < len(t.buckets)/8 {
		t.resize()
	}
}

// Queue yields the values of key's queue, front first. The table must not change meanwhile.
func (t *Table[T]) Queue(key uint64) iter.Seq[*T] {
	return func(yield func(*T) bool) { t.First(key).circle(yield) }
}

// All yields every value. The table must not change meanwhile.
func (t *Table[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, first := range t.buckets {
			for ; first != nil; first = first.chain {
				if !first.circle(yield) {
					return
				}
			}
		}
	}
}

// find returns the pointer that holds, or would hold, the first node of key.
func (t *Table[T]) find(key uint64) **Node[T] {
	if t.last == nil || t.lastKey != key {
		t.search(key)
	}
	return t.last
}

func (t *Table[T]) search(key uint64) {
	// Two rounds: one multiplication alone bunches keys that are evenly spaced.
	const golden = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(key^t.seed, golden)
	slot := &t.buckets[(high^low)*golden>>(t.shift&63)]
	for *slot != nil && (*slot).key != key {
		slot = &(*slot).chain
	}
	t.last, t.lastKey = slot, key
}

// resize makes room for up to twice as many keys as there are.
func (t *Table[T]) resize() {
	old := t.buckets
	t.last = nil
	t.buckets = make([]*Node[T], max(minBuckets, 1<<bits.Len(uint(t.keys))))
	t.seed = rand.Uint64()
	t.shift = uint8(64 - bits.TrailingZeros(uint(len(t.buckets))))
	for _, first := range old {
		for first != nil {
			n := first
			first, n.chain = n.chain, nil
			*t.find(n.key) = n
		}
	}
}

func (n *Node[T]) linkBefore(at *Node[T]) {
	n.prev, n.next = at.prev, at
	at.prev.next, at.prev = n, n
}

// circle yields the values from n round to n, and reports whether yield wants more.
func (n *Node[T]) circle(yield func(*T) bool) bool {
	for at := n; at != nil; at = at.next {
		if !yield(at.Value) {
			return false
		}
		if at.next == n {
			break
		}
	}
	return true
}
