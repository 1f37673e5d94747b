package metrics

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"time"
	"weak"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/snapshot"
)

func (m *Monitor) snapshot() *snapshot.Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := &snapshot.Snapshot{
		Version: snapshot.Version, Instance: m.instance, PID: os.Getpid(), Time: time.Now(), Uptime: time.Since(m.start).Seconds(),
		Regions: m.regions(),
	}
	endpoints, peers := m.describeEndpoints()
	s.Endpoints, s.Omitted.Endpoints = shorten(endpoints, m.maxList, func(e snapshot.Endpoint) int { return urgency(e.Stats) })
	s.Peers, s.Omitted.Peers = shorten(peers, m.maxList, func(p snapshot.Peer) int { return urgency(p.Stats) })
	s.Streams, s.Omitted.Streams = shorten(m.describeStreams(), m.maxList, func(c snapshot.Stream) int { return c.Full + c.Unread })
	s.Methods, s.Omitted.Methods = shorten(m.describeMethods(), m.maxList, func(c snapshot.Method) int { return c.InProgress })
	s.Listeners = slices.AppendSeq(snapshot.List[snapshot.Listener]{}, maps.Values(m.streams.read()))
	slices.SortFunc(s.Listeners, func(a, b snapshot.Listener) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// shorten keeps the most urgent elements of a list that is too long. It never returns nil, which would not be an array in JSON.
func shorten[T any](list []T, limit int, urgency func(T) int) (kept []T, omitted int) {
	if len(list) == 0 {
		return []T{}, 0
	}
	if len(list) <= limit {
		return list, 0
	}
	slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(urgency(b), urgency(a)) })
	return list[:limit], len(list) - limit
}

func urgency(s snapshot.Stats) int {
	return 2*(s.HeldBack+s.AwaitingBudget+s.AwaitingLink+s.Stalled) + min(s.PendingSends+s.PendingMemoryOps+s.Unmatched, 1)
}

func (m *Monitor) endpoints() (all []*weft.Endpoint) {
	for _, d := range m.domains {
		all = append(all, d.Endpoints()...)
	}
	return all
}

func (m *Monitor) describeEndpoints() (endpoints []snapshot.Endpoint, peers []snapshot.Peer) {
	m.ids.endpoints.begin()
	m.ids.peers.begin()
	for _, e := range m.endpoints() {
		id, cfg, connected := m.ids.endpoints.of(e), e.Config(), e.Peers()
		endpoints = append(endpoints, snapshot.Endpoint{
			ID: id, Name: cfg.Name, Peers: len(connected), Budget: int64(cfg.Budget), PeerBudget: int64(cfg.PeerBudget),
			Stats: snapshot.Stats(e.Stats()),
		})
		for _, p := range connected {
			peers = append(peers, snapshot.Peer{
				ID: m.ids.peers.of(p), Endpoint: id, Name: p.Info().Name, Connection: connectionOf(p.Info()), Stats: snapshot.Stats(p.Stats()),
			})
		}
	}
	return endpoints, peers
}

func connectionOf(info weft.PeerInfo) snapshot.Connection {
	c := snapshot.Connection{
		Transport: info.Transport, Route: info.Route, Addr: info.Addr, Inbound: info.Inbound, PID: info.PID, UID: info.UID, TLS: info.TLS != nil,
	}
	if info.RemoteAddr.IsValid() {
		c.RemoteAddr = info.RemoteAddr.String()
	}
	return c
}

// regions adds them up by kind and rights. A region has no name that could tell one from another.
func (m *Monitor) regions() []snapshot.Regions {
	sums := []snapshot.Regions{}
	places := map[snapshot.Regions]int{}
	for _, d := range m.domains {
		for _, r := range d.Regions() {
			class := snapshot.Regions{Kind: r.Kind, RemoteRead: r.Access&weft.RemoteRead != 0, RemoteWrite: r.Access&weft.RemoteWrite != 0}
			at, known := places[class]
			if !known {
				at, places[class], sums = len(sums), len(sums), append(sums, class)
			}
			sums[at].Count++
			sums[at].Bytes += r.Size
		}
	}
	slices.SortFunc(sums, func(a, b snapshot.Regions) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(b.Bytes, a.Bytes))
	})
	return sums
}

func (m *Monitor) describeStreams() (streams []snapshot.Stream) {
	m.ids.streams.begin()
	for c, name := range m.streams.all() {
		if s := c.Stats(); s.Open > 0 {
			streams = append(streams, snapshot.Stream{
				ID: m.ids.streams.of(c), Listener: name, Connection: connectionOf(c.Info()),
				StreamStats: snapshot.StreamStats{
					BytesRead: s.BytesRead, BytesWritten: s.BytesWritten, WriteStalls: s.WriteStalls, Full: s.Full, Unread: s.Unread,
				},
			})
		}
	}
	slices.SortFunc(streams, func(a, b snapshot.Stream) int { return cmp.Compare(a.ID, b.ID) })
	return streams
}

func (m *Monitor) describeMethods() (methods []snapshot.Method) {
	sums := m.services.read()
	for _, key := range sums.sortedKeys() {
		s := sums[key]
		method := snapshot.Method{
			Name: key.name, Role: key.role, Method: key.method, Calls: s.Calls, InProgress: s.InProgress, LatencySeconds: s.LatencySeconds,
		}
		for _, n := range s.Errors {
			method.Errors += n
		}
		for _, n := range s.Latency {
			method.LatencyCount += n
		}
		methods = append(methods, method)
	}
	return methods
}

// A numbering gives things IDs that are the same in every snapshot, and are never used again. It forgets what a snapshot has not had.
type numbering[T any] struct {
	last              uint64
	previous, current map[weak.Pointer[T]]uint64
}

// begin starts the next snapshot.
func (n *numbering[T]) begin() {
	n.previous, n.current = n.current, make(map[weak.Pointer[T]]uint64, len(n.current))
}

func (n *numbering[T]) of(thing *T) uint64 {
	key := weak.Make(thing)
	id, known := n.previous[key]
	if !known {
		n.last++
		id = n.last
	}
	n.current[key] = id
	return id
}
