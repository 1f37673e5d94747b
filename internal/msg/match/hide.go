package match

import (
	"cmp"
	"slices"
)

// Hide keeps m, and the later messages of its source, from FindMessage with Any until Show. The later ones
// go too because they must not overtake it.
func (x *Matcher[R, M]) Hide(m *Message[M]) {
	if x.Hidden(m) {
		return
	}
	if x.hidden == nil {
		x.hidden = map[Source]uint64{}
	}
	x.hidden[m.From] = m.order
	for _, later := range x.hiddenOf(m.From) {
		x.messages.Remove(&later.nodes[0])
		x.messages.Remove(&later.nodes[anyTag])
	}
}

// Hidden reports whether m is kept from wildcard receives.
func (x *Matcher[R, M]) Hidden(m *Message[M]) bool {
	if len(x.hidden) == 0 {
		return false
	}
	since, ok := x.hidden[m.From]
	return ok && m.order >= since
}

// Show puts the hidden messages of a source back in their places, and returns them, oldest first.
func (x *Matcher[R, M]) Show(from Source) []*Message[M] {
	shown := x.hiddenOf(from)
	delete(x.hidden, from)
	x.Restore(shown...)
	return shown
}

func (x *Matcher[R, M]) hiddenOf(from Source) []*Message[M] {
	return slices.DeleteFunc(slices.Collect(x.Messages(from)), func(m *Message[M]) bool { return !x.Hidden(m) })
}

// allMessages returns the waiting messages, hidden or not, oldest first.
func (x *Matcher[R, M]) allMessages() []*Message[M] {
	all := slices.Collect(x.Messages(Any))
	for from := range x.hidden {
		all = append(all, x.hiddenOf(from)...)
	}
	slices.SortFunc(all, func(a, b *Message[M]) int { return cmp.Compare(a.order, b.order) })
	return all
}
