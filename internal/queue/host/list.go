package host

// A list has its values in the order in which they joined. A value can leave from any place at no cost.
type list[T any] struct {
	head, tail *link[T]
	len        int
}

// A link is a place in one list. It is a field of its value, so joining a list allocates nothing.
type link[T any] struct {
	value      T
	list       *list[T]
	prev, next *link[T]
}

// first returns the zero value if the list is empty.
func (l *list[T]) first() (none T) {
	if l.head == nil {
		return none
	}
	return l.head.value
}

// all yields the values, while the list does not change.
func (l *list[T]) all(yield func(T) bool) {
	for k := l.head; k != nil && yield(k.value); {
		k = k.next
	}
}

// put adds k at the end, and takes it from any other list. If k is a member already, it keeps its place.
func (l *list[T]) put(k *link[T], value T) {
	if k.list == l {
		return
	}
	k.remove()
	k.value, k.list, k.prev = value, l, l.tail
	if l.tail == nil {
		l.head = k
	} else {
		l.tail.next = k
	}
	l.tail = k
	l.len++
}

// remove does nothing if k is in no list.
func (k *link[T]) remove() {
	if k.list != nil {
		k.list.unlink(k)
	}
}

func (l *list[T]) unlink(k *link[T]) {
	if k.prev == nil {
		l.head = k.next
	} else {
		k.prev.next = k.next
	}
	if k.next == nil {
		l.tail = k.prev
	} else {
		k.next.prev = k.prev
	}
	l.len--
	k.list, k.prev, k.next = nil, nil, nil
}
