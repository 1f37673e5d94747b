package rma

import (
	"sync/atomic"

	"github.com/weft/weft/internal/list"
	"github.com/weft/weft/internal/sys"
	"github.com/weft/weft/internal/wire"
)

// Stats has the fields of weft.Stats that are about remote memory, which documents them.
type Stats struct {
	BytesRead, BytesWritten             uint64
	BytesReadByPeer, BytesWrittenByPeer uint64
}

// The indexes of a pair of sums.
const (
	gets = iota
	puts
)

// traffic is the bytes of one link's Gets and Puts. The endpoint's lock is enough to read it.
type traffic[P any] struct {
	initiated, served [2]atomic.Uint64 // written with the connection's lock held
	unlocked          sys.Tally        // initiated without it; nil until something is mapped

	counted  bool // by the endpoint, from the first attach in either direction
	counting list.Link[Link[P]]
}

// countInitiated notes that w has succeeded. It needs the connection's lock.
func (t *traffic[P]) countInitiated(w *Work) {
	switch w.Kind {
	case wire.Get:
		sys.AddAlone(&t.initiated[gets], uint64(w.size()))
	case wire.Put:
		sys.AddAlone(&t.initiated[puts], uint64(w.size()))
	}
}

func (t *traffic[P]) addTo(s *Stats) {
	s.BytesRead += t.initiated[gets].Load() + t.unlocked.Sum(gets)
	s.BytesWritten += t.initiated[puts].Load() + t.unlocked.Sum(puts)
	s.BytesReadByPeer += t.served[gets].Load()
	s.BytesWrittenByPeer += t.served[puts].Load()
}

// startCounting lists l with its endpoint until it ends. Connect cannot, as a connection that fails to start never ends.
func (l *Link[P]) startCounting() {
	if !l.counted {
		l.ep.mu.Lock()
		defer l.ep.mu.Unlock()
		l.counted, l.counting.Value = true, l
		l.ep.counting.Push(&l.counting)
	}
}

// Stats returns the figures of one connection. It takes the endpoint's lock.
func (l *Link[P]) Stats() (s Stats) {
	l.ep.mu.Lock()
	defer l.ep.mu.Unlock()
	l.addTo(&s)
	return s
}

// Stats returns the figures of all connections that the endpoint ever had.
func (e *Endpoint[P]) Stats() Stats {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.departed
	for l := range e.counting.All() {
		l.addTo(&s)
	}
	return s
}

// RegionInfo has the fields of weft.RegionInfo, which documents them.
type RegionInfo struct {
	Kind   string
	Size   int64
	Access Access
}

// Regions describes the open regions.
func (t *Table[P]) Regions() []RegionInfo {
	t.mu.Lock()
	defer t.mu.Unlock()
	regions := make([]RegionInfo, 0, len(t.regions))
	for _, r := range t.regions {
		regions = append(regions, RegionInfo{r.kind(), r.size, r.access})
	}
	return regions
}

func (r *Region[P]) kind() string {
	switch {
	case r.parent != nil:
		return "window"
	case r.only != nil:
		return "pool"
	case r.file != nil:
		return "file"
	case r.mapping != nil:
		return "allocated"
	}
	return "registered"
}
