package match

import (
	"flag"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.Seed()
	m.Run()
}

type (
	receive struct {
		entry Receive[receive]
		size  int
	}
	message struct{ entry Message[message] }
)

// A model keeps everything that was ever posted or has arrived in two lists, and searches them from the start.
type model struct {
	matcher  Matcher[receive, message]
	sources  []Source
	receives []*receive
	messages []*message
	waits    map[*receive]bool
	waiting  map[*message]bool
	hidden   map[*message]bool
	stalled  map[Source]bool
}

func wants(p Pattern, from Source, tag uint64) bool {
	return (p.From == Any || p.From == from) && p.Tag|p.Ignore == tag|p.Ignore
}

func (m *model) tag(t *rapid.T) uint64 { return rapid.Uint64Range(0, 5).Draw(t, "tag") }

func (m *model) source(t *rapid.T) Source { return rapid.SampledFrom(m.sources).Draw(t, "source") }

func (m *model) pattern(t *rapid.T) Pattern {
	return Pattern{
		From:   rapid.SampledFrom(append([]Source{Any, Any}, m.sources...)).Draw(t, "from"),
		Tag:    m.tag(t),
		Ignore: rapid.SampledFrom([]uint64{0, 0, 1, 4, 6, math.MaxUint64}).Draw(t, "ignore"),
	}
}

func (m *model) Post(t *rapid.T) {
	r := &receive{size: rapid.IntRange(0, 1).Draw(t, "size")}
	r.entry.Pattern, r.entry.Value = m.pattern(t), r
	m.matcher.NumberReceive(&r.entry)
	m.matcher.AddReceive(&r.entry)
	m.receives, m.waits[r] = append(m.receives, r), true
}

func (m *model) Arrive(t *rapid.T) {
	a := &message{}
	a.entry.From, a.entry.Tag, a.entry.Value = m.source(t), m.tag(t), a
	m.matcher.NumberMessage(&a.entry)
	m.matcher.AddMessage(&a.entry)
	m.messages, m.waiting[a], m.hidden[a] = append(m.messages, a), true, m.stalled[a.entry.From]
}

func pick[T any](t *rapid.T, from []*T) *T {
	if len(from) == 0 {
		t.Skip()
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "index")]
}

func (m *model) TakeOrReturnReceive(t *rapid.T) {
	r := pick(t, m.receives)
	if m.waits[r] = !m.waits[r]; m.waits[r] {
		m.matcher.AddReceive(&r.entry)
	} else {
		m.matcher.RemoveReceive(&r.entry)
	}
}

func (m *model) TakeOrReturnMessage(t *rapid.T) {
	a := pick(t, m.messages)
	if m.waiting[a] = !m.waiting[a]; m.waiting[a] {
		m.matcher.Restore(&a.entry)
	} else {
		m.matcher.RemoveMessage(&a.entry)
	}
}

func (m *model) Hide(t *rapid.T) {
	a := pick(t, m.messages)
	m.matcher.Hide(&a.entry)
	m.stalled[a.entry.From] = true
	for _, later := range m.messages[slices.Index(m.messages, a):] {
		m.hidden[later] = m.hidden[later] || later.entry.From == a.entry.From
	}
}

func (m *model) Show(t *rapid.T) {
	from := m.source(t)
	var want []*Message[message]
	for _, a := range m.messages {
		if a.entry.From == from {
			if m.hidden[a] && m.waiting[a] {
				want = append(want, &a.entry)
			}
			m.hidden[a] = false
		}
	}
	if m.stalled[from] = false; !slices.Equal(m.matcher.Show(from), want) {
		t.Fatal("Show returned other messages than were hidden")
	}
}

func (m *model) Trim(*rapid.T) { m.matcher.Trim() }

func first[T any](all []*T, chosen func(*T) bool) *T {
	if i := slices.IndexFunc(all, chosen); i >= 0 {
		return all[i]
	}
	return nil
}

func (m *model) Check(t *rapid.T) {
	for range 4 {
		p := m.pattern(t)
		if m.matcher.FindMessage(p) != first(m.messages, func(a *message) bool {
			return m.waiting[a] && wants(p, a.entry.From, a.entry.Tag) && (p.From != Any || !m.hidden[a])
		}) {
			t.Fatalf("%+v found another message than the oldest that it wants", p)
		}
		from, tag, size := m.source(t), m.tag(t), rapid.IntRange(0, 1).Draw(t, "size")
		var fits func(*receive) bool
		if size > 0 {
			fits = func(r *receive) bool { return r.size >= size }
		}
		if m.matcher.FindReceive(from, tag, fits) != first(m.receives, func(r *receive) bool {
			return m.waits[r] && wants(r.entry.Pattern, from, tag) && r.size >= size
		}) {
			t.Fatalf("tag %d found another receive than the oldest that wants it", tag)
		}
	}
}

func TestMatcherAgreesWithTwoPlainLists(t *testing.T) {
	testenv.NoError(t, flag.Set("rapid.steps", "150"))
	rapid.Check(t, func(t *rapid.T) {
		m := &model{
			matcher: New[receive, message](), waits: map[*receive]bool{},
			waiting: map[*message]bool{}, hidden: map[*message]bool{}, stalled: map[Source]bool{},
		}
		m.matcher.longSearch = rapid.IntRange(1, 8).Draw(t, "long search")
		m.sources = []Source{m.matcher.NewSource(), m.matcher.NewSource(), m.matcher.NewSource()}
		t.Repeat(rapid.StateMachineActions(m))
	})
}

// The length of the queue that is searched stands in for time.
func TestASearchLooksAtOneReceiveOrMessage(t *testing.T) {
	const last = 9_999 << 8
	for _, ignore := range []uint64{0, 0xff} {
		x := New[receive, message]()
		from := x.NewSource()
		for tag := uint64(0); tag <= last; tag += 1 << 8 {
			r, a := &receive{}, &message{}
			r.entry.Pattern, r.entry.Value = Pattern{Tag: tag, Ignore: ignore}, r
			a.entry.From, a.entry.Tag, a.entry.Value = from, tag, a
			x.NumberReceive(&r.entry)
			x.AddReceive(&r.entry)
			x.NumberMessage(&a.entry)
			x.AddMessage(&a.entry)
		}
		testenv.Equal(t, "a receive for a tag that none wants", x.FindReceive(from, last+1<<8, nil), nil) // all are indexed now
		r := x.FindReceive(from, last, nil)
		testenv.Equal(t, "the receive found", r.entry.Tag, last)
		testenv.Equal(t, "receives searched", len(slices.Collect(x.receives.Queue(r.entry.group.key(from, last)))), 1)

		testenv.Equal(t, "the message found", x.FindMessage(r.entry.Pattern).entry.Tag, last)
		searched := append([]shape{x.classes[r.entry.class()]}, x.indexes...)[len(x.indexes)]
		testenv.Equal(t, "messages searched", len(slices.Collect(x.messages.Queue(searched.key(from, last)))), 1)
	}
}

func BenchmarkExactTag(b *testing.B) {
	for _, waiting := range []uint64{1, 100_000} {
		b.Run(fmt.Sprint(waiting, " waiting"), func(b *testing.B) {
			x := New[receive, message]()
			from := x.NewSource()
			for tag := range waiting {
				a, r := &message{}, &receive{}
				a.entry.From, a.entry.Tag, a.entry.Value = from, tag, a
				r.entry.Pattern, r.entry.Value = Pattern{Tag: waiting + tag}, r
				x.NumberMessage(&a.entry)
				x.AddMessage(&a.entry)
				x.NumberReceive(&r.entry)
				x.AddReceive(&r.entry)
			}
			for b.Loop() {
				if x.FindMessage(Pattern{Tag: waiting - 1}) == nil || x.FindReceive(from, 2*waiting-1, nil) == nil {
					b.Fatal("the newest was not found")
				}
			}
		})
	}
}
