// Package list has intrusive containers: an element embeds its own links, so adding and removing
// never allocate. None is safe for concurrent use.
package list

import "iter"

// A Link makes its Value a member of one List at a time.
type Link[T any] struct {
	Value      *T
	prev, next *Link[T]
}

// Linked reports whether l is in a list.
func (l *Link[T]) Linked() bool { return l.next != nil }

// A List is a queue from which any element can leave in constant time. The zero List is empty.
type List[T any] struct {
	head *Link[T] // of a circle
}

// Empty reports whether q has no element.
func (q *List[T]) Empty() bool { return q.head == nil }

// Front returns the oldest element, or nil.
func (q *List[T]) Front() *T {
	if q.head == nil {
		return nil
	}
	return q.head.Value
}

// Push adds l at the back.
func (q *List[T]) Push(l *Link[T]) {
	head := q.head
	if head == nil {
		l.prev, l.next, q.head = l, l, l
		return
	}
	l.prev, l.next = head.prev, head
	head.prev.next, head.prev = l, l
}

// PushFront adds l at the front.
func (q *List[T]) PushFront(l *Link[T]) {
	q.Push(l)
	q.head = l
}

// Remove takes l, which is in q or in no list, out of q.
func (q *List[T]) Remove(l *Link[T]) {
	switch l.next {
	case nil:
		return
	case l:
		q.head = nil
	default:
		l.prev.next, l.next.prev = l.next, l.prev
		if q.head == l {
			q.head = l.next
		}
	}
	l.prev, l.next = nil, nil
}

// Rotate moves the front element of a list that has one to the back.
func (q *List[T]) Rotate() { q.head = q.head.next }

// All yields the elements, oldest first. The list must not change meanwhile.
func (q *List[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for l := q.head; l != nil; l = l.next {
			if !yield(l.Value) || l.next == q.head {
				return
			}
		}
	}
}

// A Place is a Link that knows which of several lists it is in.
type Place[T any] struct {
	Link[T]
	in *List[T]
}

// In returns the list that p is in, or nil.
func (p *Place[T]) In() *List[T] { return p.in }

// MoveTo takes p out of the list that it is in, and puts it at the back of q unless that is nil.
func (p *Place[T]) MoveTo(q *List[T]) {
	if p.in != nil {
		p.in.Remove(&p.Link)
	}
	if p.in = q; q != nil {
		q.Push(&p.Link)
	}
}
