package metrics

import (
	"iter"
	"maps"
	"weak"

	"github.com/weft/weft/internal/snapshot"
	"github.com/weft/weft/stream"
)

// streamSources is the listeners and the single streams that a monitor watches.
type streamSources struct {
	names     labelSet
	listeners map[weak.Pointer[stream.Listener]]*listener
	dialled   map[*stream.Conn]string      // with their names
	retired   map[string]snapshot.Listener // by name: the totals of those that are no longer watched
	pruning   pruning
}

type listener struct {
	name string
	// view is a copy, which shares the state of the original and does not keep that alive. So the streams of a listener that the program
	// has dropped are still counted.
	view stream.Listener
}

func newStreamSources() streamSources {
	return streamSources{
		listeners: map[weak.Pointer[stream.Listener]]*listener{}, dialled: map[*stream.Conn]string{}, retired: map[string]snapshot.Listener{},
	}
}

func (ss *streamSources) addListener(name string, l *stream.Listener) {
	if key := weak.Make(l); ss.listeners[key] == nil {
		ss.listeners[key] = &listener{ss.names.valueFor(name, maxNames), *l}
	}
	ss.pruneIfDue()
}

func (ss *streamSources) addStream(name string, c *stream.Conn) {
	if _, watched := ss.dialled[c]; !watched {
		ss.dialled[c] = ss.names.valueFor(name, maxNames)
	}
	ss.pruneIfDue()
}

func (ss *streamSources) pruneIfDue() {
	ss.pruning.ifDue(len(ss.listeners)+len(ss.dialled), func() int {
		ss.read()
		return len(ss.listeners) + len(ss.dialled)
	})
}

// read returns the sums by name, and retires the sources whose totals are final.
func (ss *streamSources) read() map[string]snapshot.Listener {
	sums := maps.Clone(ss.retired)
	for original, l := range ss.listeners {
		dropped := original.Value() == nil // before the figures, since it accepts nothing from then on
		s := l.view.Stats()
		addTo(sums, l.name, s)
		if dropped && s.Open+s.Backlog+s.Full+s.Unread == 0 {
			addTo(ss.retired, l.name, s)
			delete(ss.listeners, original)
		}
	}
	for c, name := range ss.dialled {
		s := c.Stats()
		s.Accepted = 1
		addTo(sums, name, s)
		if s.Open+s.Full == 0 {
			addTo(ss.retired, name, s)
			delete(ss.dialled, c)
		}
	}
	return sums
}

// all yields each stream with its name. Some may have closed.
func (ss *streamSources) all() iter.Seq2[*stream.Conn, string] {
	conns := maps.Clone(ss.dialled)
	for _, l := range ss.listeners {
		for _, c := range l.view.Conns() {
			conns[c] = l.name
		}
	}
	return maps.All(conns)
}

func addTo(sums map[string]snapshot.Listener, name string, s stream.Stats) {
	sum := sums[name]
	sum.Name = name
	sum.Accepted += s.Accepted
	sum.Open += s.Open
	sum.Backlog += s.Backlog
	sum.BytesRead += s.BytesRead
	sum.BytesWritten += s.BytesWritten
	sum.WriteStalls += s.WriteStalls
	sum.Full += s.Full
	sum.Unread += s.Unread
	sums[name] = sum
}
