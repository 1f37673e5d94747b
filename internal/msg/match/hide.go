package match

import (
	"slices"

	"github.com/weft/weft/internal/list"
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
		x.messages.Remove(&later.nodes[masked])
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
	latest := map[uint64]*list.Node[Message[M]]{} // by key; searching on from there makes this one merge
	for _, m := range shown {
		for _, c := range []class{0, masked} {
			key := x.key(c, from, m.Tag)
			at := latest[key]
			if at == nil {
				at = x.messages.First(key)
			}
			insert(&x.messages, key, at, &m.nodes[c], (*Message[M]).Order)
			latest[key] = &m.nodes[c]
		}
	}
	return shown
}

func (x *Matcher[R, M]) hiddenOf(from Source) []*Message[M] {
	return slices.DeleteFunc(slices.Collect(x.Messages(from)), func(m *Message[M]) bool { return !x.Hidden(m) })
}
