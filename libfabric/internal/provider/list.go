//go:build linux

package provider

// An opList is operations that wait, oldest first. An operation is in at most one.
type opList struct{ front, back *op }

func (l *opList) empty() bool { return l.front == nil }

func (l *opList) push(o *op) { l.insertAfter(l.back, o) }

// insertBySerial puts a receive before those that were called after it, as one must be that an ended connection gives back.
func (l *opList) insertBySerial(o *op) {
	prev := l.back
	for prev != nil && prev.serial > o.serial {
		prev = prev.prev
	}
	l.insertAfter(prev, o)
}

// insertAfter puts o behind prev, or at the front if that is nil.
func (l *opList) insertAfter(prev, o *op) {
	o.list, o.prev = l, prev
	if prev == nil {
		o.next, l.front = l.front, o
	} else {
		o.next, prev.next = prev.next, o
	}
	if o.next == nil {
		l.back = o
	} else {
		o.next.prev = o
	}
}

func (l *opList) remove(o *op) {
	if o.prev == nil {
		l.front = o.next
	} else {
		o.prev.next = o.next
	}
	if o.next == nil {
		l.back = o.prev
	} else {
		o.next.prev = o.prev
	}
	o.list, o.prev, o.next = nil, nil, nil
}

// takeAll empties the list, and returns what it had.
func (l *opList) takeAll() (ops []*op) {
	for o := l.front; o != nil; o = l.front {
		l.remove(o)
		ops = append(ops, o)
	}
	return ops
}
