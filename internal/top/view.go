package top

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/weft/weft/internal/snapshot"
)

// A change is one thing in two snapshots. If seconds is 0, nothing is known of the first, and before is zero.
type change[T any] struct {
	before, now T
	seconds     float64
}

// rate returns by how much a total has grown per second, or NaN if that is unknown.
func (c change[T]) rate(total func(T) uint64) float64 {
	if c.seconds == 0 || total(c.now) < total(c.before) {
		return math.NaN()
	}
	return float64(total(c.now)-total(c.before)) / c.seconds
}

// changes pairs the elements of two lists. One that is new has started from zero, unless the first list has omitted some.
func changes[T any, K comparable](before, now []T, omitted int, seconds float64, key func(T) K) []change[T] {
	earlier := make(map[K]T, len(before))
	for _, element := range before {
		earlier[key(element)] = element
	}
	all := make([]change[T], len(now))
	for i, element := range now {
		all[i].now = element
		if old, found := earlier[key(element)]; found || omitted == 0 {
			all[i].before, all[i].seconds = old, seconds
		}
	}
	return all
}

// A comparison is a snapshot and the one before it.
type comparison struct {
	before, now *snapshot.Snapshot
	seconds     float64 // 0 if before is empty
}

// compare ignores a first snapshot that is nil, or is from before a restart.
func compare(before, now *snapshot.Snapshot) comparison {
	if before == nil || before.Instance != now.Instance || before.Uptime >= now.Uptime {
		return comparison{new(snapshot.Snapshot), now, 0}
	}
	return comparison{before, now, now.Uptime - before.Uptime}
}

// page returns all that there is to show.
func (c comparison) page(source string) page {
	peers, streams := c.peers(), c.streams()
	s, regions, regionBytes := c.now, 0, int64(0)
	for _, r := range s.Regions {
		regions, regionBytes = regions+r.Count, regionBytes+r.Bytes
	}
	p := page{
		heading: []string{
			fmt.Sprintf("%s, process %d, at %s", source, s.PID, s.Time.Local().Format(time.TimeOnly)),
			fmt.Sprintf("%s (%d held back), %s (%d held back), %s of %s",
				plural(len(s.Peers)+s.Omitted.Peers, "peer"), peers.heldBack(), plural(len(s.Streams)+s.Omitted.Streams, "stream"), streams.heldBack(),
				plural(regions, "region"), formatBytes(float64(regionBytes))),
		},
		tables: []table{peers, streams, c.methods(), c.listeners(), c.endpoints()},
	}
	for _, t := range p.tables {
		t.sort()
	}
	return p
}

func bytesOut(s snapshot.Stats) uint64 { return s.BytesSent + s.BytesWritten + s.BytesReadByPeer }
func bytesIn(s snapshot.Stats) uint64  { return s.BytesReceived + s.BytesRead + s.BytesWrittenByPeer }

func (c comparison) peers() table {
	t := table{omitted: c.now.Omitted.Peers, columns: []column{
		text("PEER"), text("WHERE"), text("VIA"), number("SENT/s"), number("RECV/s"), number("OUT/s"), number("IN/s"),
		number("PENDING"), number("UNMATCHED"), number("STALLS/s"), text("ENDPOINT"),
	}}
	endpoints := map[uint64]snapshot.Endpoint{}
	for _, e := range c.now.Endpoints {
		endpoints[e.ID] = e
	}
	for _, p := range changes(c.before.Peers, c.now.Peers, c.before.Omitted.Peers, c.seconds, func(p snapshot.Peer) uint64 { return p.ID }) {
		e := endpoints[p.now.Endpoint]
		out, in := p.rate(func(p snapshot.Peer) uint64 { return bytesOut(p.Stats) }), p.rate(func(p snapshot.Peer) uint64 { return bytesIn(p.Stats) })
		t.rows = append(t.rows, row{diagnosePeer(p, e), out + in, []string{
			nameOr(p.now.Name, p.now.ID), where(p.now.Connection), p.now.Transport,
			formatCount(p.rate(func(p snapshot.Peer) uint64 { return p.MessagesSent })),
			formatCount(p.rate(func(p snapshot.Peer) uint64 { return p.MessagesReceived })),
			formatBytes(out), formatBytes(in),
			strconv.Itoa(p.now.PendingSends + p.now.PendingMemoryOps), strconv.Itoa(p.now.Unmatched),
			formatCount(p.rate(func(p snapshot.Peer) uint64 { return p.BudgetStalls + p.LinkStalls })),
			nameOr(e.Name, p.now.Endpoint),
		}})
	}
	return t
}

func nameOr(name string, id uint64) string { return cmp.Or(name, fmt.Sprint("#", id)) }

// where returns what finds the other end best.
func where(c snapshot.Connection) string {
	if c.PID != 0 {
		return fmt.Sprint("pid ", c.PID)
	}
	return cmp.Or(c.RemoteAddr, c.Addr)
}

func (c comparison) streams() table {
	t := table{omitted: c.now.Omitted.Streams, columns: []column{
		text("STREAM"), text("WHERE"), text("VIA"), number("OUT/s"), number("IN/s"), number("STALLS/s"), text("LISTENER"),
	}}
	for _, s := range changes(c.before.Streams, c.now.Streams, c.before.Omitted.Streams, c.seconds, func(s snapshot.Stream) uint64 { return s.ID }) {
		out, in := s.rate(func(s snapshot.Stream) uint64 { return s.BytesWritten }), s.rate(func(s snapshot.Stream) uint64 { return s.BytesRead })
		t.rows = append(t.rows, row{diagnoseStream(s), out + in, []string{
			nameOr("", s.now.ID), where(s.now.Connection), s.now.Transport, formatBytes(out), formatBytes(in),
			formatCount(s.rate(func(s snapshot.Stream) uint64 { return s.WriteStalls })), s.now.Listener,
		}})
	}
	return t
}

func (c comparison) methods() table {
	t := table{omitted: c.now.Omitted.Methods, columns: []column{
		text("METHOD"), text("ROLE"), number("CALLS/s"), number("ERRORS/s"), number("MEAN"), number("RUNNING"), text("NAME"),
	}}
	key := func(m snapshot.Method) [3]string { return [3]string{m.Name, m.Role, m.Method} }
	for _, m := range changes(c.before.Methods, c.now.Methods, c.before.Omitted.Methods, c.seconds, key) {
		calls := m.rate(func(m snapshot.Method) uint64 { return m.Calls })
		mean := (m.now.LatencySeconds - m.before.LatencySeconds) / m.seconds / m.rate(func(m snapshot.Method) uint64 { return m.LatencyCount })
		t.rows = append(t.rows, row{activity: calls + float64(m.now.InProgress), cells: []string{
			m.now.Method, m.now.Role, formatCount(calls), formatCount(m.rate(func(m snapshot.Method) uint64 { return m.Errors })),
			formatSeconds(mean), strconv.Itoa(m.now.InProgress), m.now.Name,
		}})
	}
	return t
}

func (c comparison) listeners() table {
	t := table{columns: []column{text("LISTENER"), number("STREAMS"), number("BACKLOG"), number("NEW/s"), number("OUT/s"), number("IN/s")}}
	for _, l := range changes(c.before.Listeners, c.now.Listeners, 0, c.seconds, func(l snapshot.Listener) string { return l.Name }) {
		out, in := l.rate(func(l snapshot.Listener) uint64 { return l.BytesWritten }), l.rate(func(l snapshot.Listener) uint64 { return l.BytesRead })
		t.rows = append(t.rows, row{diagnoseListener(l), out + in, []string{
			l.now.Name, strconv.Itoa(l.now.Open), strconv.Itoa(l.now.Backlog),
			formatCount(l.rate(func(l snapshot.Listener) uint64 { return l.Accepted })), formatBytes(out), formatBytes(in),
		}})
	}
	return t
}

func (c comparison) endpoints() table {
	t := table{omitted: c.now.Omitted.Endpoints, columns: []column{
		text("ENDPOINT"), number("PEERS"), number("BUDGET"), number("USED"), number("RECEIVES"), number("OUT/s"), number("IN/s"), number("ERRORS/s"),
	}}
	key := func(e snapshot.Endpoint) uint64 { return e.ID }
	for _, e := range changes(c.before.Endpoints, c.now.Endpoints, c.before.Omitted.Endpoints, c.seconds, key) {
		t.rows = append(t.rows, row{activity: float64(e.now.UnmatchedBytes), cells: []string{
			nameOr(e.now.Name, e.now.ID), strconv.Itoa(e.now.Peers),
			formatBytes(float64(e.now.Budget)), formatBytes(float64(e.now.UnmatchedBytes)), strconv.Itoa(e.now.PendingReceives),
			formatBytes(e.rate(func(e snapshot.Endpoint) uint64 { return bytesOut(e.Stats) })),
			formatBytes(e.rate(func(e snapshot.Endpoint) uint64 { return bytesIn(e.Stats) })),
			formatCount(e.rate(func(e snapshot.Endpoint) uint64 { return e.Errors })),
		}})
	}
	return t
}
