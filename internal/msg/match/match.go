// Package match pairs receives with messages by source and tag. It does no I/O and takes no lock.
//
// Messages usually come in the order of their receives, so a receive waits in a plain list until a message passes over it.
// Only then is it indexed. Its shape is whether it names a source, and which bits of the tag it ignores. In the index it
// waits in the one queue for its shape, source and tag, so a message looks into one queue for each shape in use.
//
// Each message waits in four queues: with and without its source, and with and without its tag. So a
// receive that ignores no bit or every bit finds its message in constant time; index.go has the others.
package match

import (
	"math"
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

func (p Pattern) accepts(from Source, tag uint64) bool {
	return (p.Tag^tag)&^p.Ignore == 0 && (p.From == Any || p.From == from)
}

// A shape has the bits of a source and of a tag that a pattern looks at.
type shape struct {
	source Source
	tag    uint64
	// Keys are salted so that no peer can aim a tag at another queue. Were two to meet by chance, a search
	// would only get longer.
	salt uint64
}

func shapeOf(p Pattern, salt uint64) shape {
	if p.From == Any {
		return shape{0, ^p.Ignore, salt}
	}
	return shape{math.MaxUint64, ^p.Ignore, salt}
}

func (s *shape) fits(p Pattern) bool { return *s == shapeOf(p, s.salt) }

func (s *shape) key(from Source, tag uint64) uint64 {
	return s.salt + uint64(from&s.source) + tag&s.tag
}

// A Matcher holds the receives and the messages that have not found each other. Make one with New.
type Matcher[R, M any] struct {
	newest   list.List[Receive[R]]  // in order, and all younger than those in the index
	receives list.Table[Receive[R]] // the index
	groups   groups

	messages     list.Table[Message[M]]
	classes      [classes]shape
	indexes      []shape
	longSearch   int // how many messages a search passes before it uses an index
	spareEntries list.Spares[entry[M]]
	// hidden holds, by source, the order from which its messages are kept from wildcard receives.
	hidden map[Source]uint64

	order                  uint64 // of the latest receive or message
	lastSource, sourceStep Source
}

// New returns an empty matcher.
func New[R, M any]() Matcher[R, M] {
	return Matcher[R, M]{longSearch: defaultLongSearch, sourceStep: Source(rand.Uint64() | 1), classes: [classes]shape{
		0:                 {0, math.MaxUint64, rand.Uint64()},
		directed:          {math.MaxUint64, math.MaxUint64, rand.Uint64()},
		anyTag:            {0, 0, rand.Uint64()},
		directed | anyTag: {math.MaxUint64, 0, rand.Uint64()},
	}}
}

// NewSource returns a source unlike all before it.
func (x *Matcher[R, M]) NewSource() Source {
	x.lastSource += x.sourceStep
	return x.lastSource
}

// Trim gives back the memory that nothing waiting needs.
func (x *Matcher[R, M]) Trim() {
	x.receives.Trim()
	x.messages.Trim()
	x.groups.byShape.Trim()
	x.spareEntries = list.Spares[entry[M]]{}
}
