package metrics

import (
	"maps"
	"weak"

	"github.com/weft/weft/internal/snapshot"
	"github.com/weft/weft/stream"
)

// listeners is those that a monitor watches.
type listeners struct {
	names   labelSet
	watched map[weak.Pointer[stream.Listener]]*listener
	retired map[string]snapshot.Listener // by name: the totals of those that are no longer watched
	pruning pruning
}

type listener struct {
	name string
	// view is a copy, which shares the state of the original and does not keep that alive. So the streams of a listener that the program
	// has dropped are still counted.
	view stream.Listener
}

func (ls *listeners) add(name string, l *stream.Listener) {
	if ls.watched == nil {
		ls.watched, ls.retired = map[weak.Pointer[stream.Listener]]*listener{}, map[string]snapshot.Listener{}
	}
	if key := weak.Make(l); ls.watched[key] == nil {
		ls.watched[key] = &listener{ls.names.valueFor(name, maxNames), *l}
	}
	ls.pruning.ifDue(len(ls.watched), func() int {
		ls.read()
		return len(ls.watched)
	})
}

// read returns the sums by name, and retires the listeners whose totals are final.
func (ls *listeners) read() map[string]snapshot.Listener {
	sums := maps.Clone(ls.retired)
	for original, l := range ls.watched {
		dropped := original.Value() == nil // before the figures, since it accepts nothing from then on
		s := l.view.Stats()
		sums[l.name] = l.addTo(sums[l.name], s)
		if dropped && s.Open+s.Backlog+s.Full+s.Unread == 0 {
			ls.retired[l.name] = l.addTo(ls.retired[l.name], s)
			delete(ls.watched, original)
		}
	}
	return sums
}

func (l *listener) addTo(sum snapshot.Listener, s stream.Stats) snapshot.Listener {
	sum.Name = l.name
	sum.Accepted += s.Accepted
	sum.Open += s.Open
	sum.Backlog += s.Backlog
	sum.BytesRead += s.BytesRead
	sum.BytesWritten += s.BytesWritten
	sum.WriteStalls += s.WriteStalls
	sum.Full += s.Full
	sum.Unread += s.Unread
	return sum
}
