// Package ready is the list behind a wait on many things at once. Its cost follows the number that are ready,
// not the number that are watched. It is not safe for concurrent use.
package ready

import "github.com/weft/weft/internal/list"

// A State is what a marked source says when its turn has come.
type State uint8

// The states.
const (
	Idle  State = iota // it is not ready after all
	Once               // report it now
	Again              // report it now, and ask again next time
)

// A Source is something that can become ready.
type Source interface{ Readiness() State }

// An Entry is a source's place in a List, and the value by which it is reported.
type Entry[T any] struct {
	Source Source
	Value  T
	link   list.Link[Entry[T]]
}

// A List holds the entries that may be ready, each once, in the order in which they were marked.
type List[T any] struct {
	entries list.List[Entry[T]]
	length  int
}

// Empty reports whether no entry is marked.
func (l *List[T]) Empty() bool { return l.length == 0 }

// Mark says that e may be ready. It keeps its place if it has one.
func (l *List[T]) Mark(e *Entry[T]) {
	if !e.link.Linked() {
		e.link.Value = e
		l.entries.Push(&e.link)
		l.length++
	}
}

// Unmark takes e off the list.
func (l *List[T]) Unmark(e *Entry[T]) {
	if e.link.Linked() {
		l.entries.Remove(&e.link)
		l.length--
	}
}

// Take fills out with the values of the oldest entries that are ready, and returns their number. Those that stay
// ready go behind the others, so none is starved.
func (l *List[T]) Take(out []T) (n int) {
	for left := l.length; left > 0 && n < len(out); left-- {
		e := l.entries.Front()
		l.Unmark(e)
		state := e.Source.Readiness()
		if state != Idle {
			out[n] = e.Value
			n++
		}
		if state == Again {
			l.Mark(e)
		}
	}
	return n
}
