package list

// A Queue is values in the order in which they came. It reuses their places, and whatever was left in them. The
// zero Queue is empty.
type Queue[T any] struct {
	ring         []T // of a power of two
	head, length int
}

// Len returns the number of values.
func (q *Queue[T]) Len() int { return q.length }

// At returns the place of the value that has i before it. It is valid until the next Push.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Push adds a place at the back, and returns it.
func (q *Queue[T]) Push() *T {
	if q.length == len(q.ring) {
		ring := make([]T, max(4, 2*q.length))
		copy(ring[copy(ring, q.ring[q.head:]):], q.ring[:q.head])
		q.ring, q.head = ring, 0
	}
	q.length++
	return q.At(q.length - 1)
}

// Pop removes the oldest value.
func (q *Queue[T]) Pop() {
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.length--
}

// Trim gives back the memory of a queue that is empty.
func (q *Queue[T]) Trim() {
	if q.length == 0 {
		*q = Queue[T]{}
	}
}
