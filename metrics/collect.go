package metrics

import (
	"math"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/snapshot"
	"github.com/weft/weft/rpc"
)

// A family is the metrics of one name. It is a counter if that ends in _total, and otherwise a gauge or a histogram.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// families has all that were made, for Describe.
var families []family

func newFamily(name, help string, labels ...string) family {
	f := family{prometheus.NewDesc("weft_"+name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		f.kind = prometheus.CounterValue
	}
	families = append(families, f)
	return f
}

var (
	endpoints        = newFamily("endpoints", "Endpoints that are open.")
	peers            = newFamily("peers", "Peers that are connected.", "transport")
	messagesSent     = newFamily("messages_sent_total", "Messages that were sent.")
	messagesReceived = newFamily("messages_received_total", "Messages that have arrived. A large one counts when it has been received.")
	bytesSent        = newFamily("sent_bytes_total", "Bytes of the messages that were sent.")
	bytesReceived    = newFamily("received_bytes_total", "Bytes of the messages that have arrived.")
	memoryBytes      = newFamily("memory_bytes_total", "Bytes of the Gets and Puts that this process has made on the memory of peers.", "op")
	servedBytes      = newFamily("memory_served_bytes_total",
		"Bytes of the Gets and Puts that this process has served. What a peer does through a mapping or by RDMA is left out.", "op")
	stalls    = newFamily("stalls_total", "Times that sending had to wait for the peer's budget, or for room in the link.", "reason")
	wakeups   = newFamily("wakeups_total", "Doorbells that were rung for an end that was not polling.", "direction")
	failures  = newFamily("errors_total", "Operations that started and then failed or were cancelled.")
	unmatched = newFamily("unmatched_messages", "Messages that have arrived and wait for a receive.")
	budgeted  = newFamily("unmatched_bytes", "What the messages that wait for a receive take of the budgets.")
	waiting   = newFamily("waiting_peers",
		"Peers that are held back now: by a full budget here or at their end, by a full link, or stopped in a large message.", "reason")
	pending     = newFamily("pending_operations", "Operations that have started and not finished.", "kind")
	regions     = newFamily("regions", "Regions that are open.", "kind")
	regionBytes = newFamily("region_bytes", "Sizes of the regions that are open.", "kind")
	attached    = newFamily("attached_regions", "Regions and pools of peers that this process has attached.")

	streams         = newFamily("streams", "Streams that were accepted and are open.", "listener")
	streamsAccepted = newFamily("streams_accepted_total", "Streams that were accepted.", "listener")
	streamsWaiting  = newFamily("waiting_streams", "Streams that wait for Accept, are full, or have bytes that no call is reading.", "listener", "reason")
	streamRead      = newFamily("stream_read_bytes_total", "Bytes that were read from accepted streams.", "listener")
	streamWritten   = newFamily("stream_written_bytes_total", "Bytes that were written to accepted streams.", "listener")
	streamStalls    = newFamily("stream_write_stalls_total", "Times that a write slept because its stream was full.", "listener")

	callFamilies = map[string]methodFamilies{
		serverRole: newMethodFamilies(serverRole, "served", "from their arrival until the handler returns"),
		clientRole: newMethodFamilies(clientRole, "made", "including any wait for a connection"),
	}
)

type methodFamilies struct{ calls, errors, inProgress, duration family }

func newMethodFamilies(role, verb, span string) methodFamilies {
	prefix, subject := "rpc_"+role+"_", "Calls "+verb+" by this process that "
	return methodFamilies{
		calls:      newFamily(prefix+"calls_total", subject+"have ended. The count is exact.", "name", "method"),
		errors:     newFamily(prefix+"errors_total", subject+"have failed. The count is exact.", "name", "method", "code"),
		inProgress: newFamily(prefix+"calls_in_progress", subject+"have not ended.", "name", "method"),
		duration: newFamily(prefix+"duration_seconds", "Durations of the calls "+verb+" by this process, "+span+
			". Above about 10,000 calls of a method per second it is an estimate, from a random 1 in 64 that each count 64 times.", "name", "method"),
	}
}

// Describe implements [prometheus.Collector].
func (m *Monitor) Describe(out chan<- *prometheus.Desc) {
	for _, f := range families {
		out <- f.desc
	}
}

// Collect implements [prometheus.Collector].
func (m *Monitor) Collect(out chan<- prometheus.Metric) {
	if len(m.domains) > 0 {
		m.collectContents(out)
		m.collectStats(out)
	}
	m.mu.Lock()
	listeners, methods := m.streams.read(), m.services.read()
	m.mu.Unlock()
	for _, l := range listeners {
		collectListener(out, l)
	}
	for key, s := range methods {
		collectMethod(out, key, s)
	}
}

func emit[N int | int64 | uint64 | float64](out chan<- prometheus.Metric, f family, value N, labels ...string) {
	out <- prometheus.MustNewConstMetric(f.desc, f.kind, float64(value), labels...)
}

// collectContents counts what the domains have.
func (m *Monitor) collectContents(out chan<- prometheus.Metric) {
	open, byTransport := 0, map[string]int{}
	for _, e := range m.endpoints() {
		open++
		for _, p := range e.Peers() {
			byTransport[p.Info().Transport]++
		}
	}
	emit(out, endpoints, open)
	for _, transport := range []string{"shm", "rdma", "tcp"} {
		emit(out, peers, byTransport[transport], transport)
	}
	counts, sizes := map[string]int{}, map[string]int64{}
	for _, r := range m.regions() {
		counts[r.Kind] += r.Count
		sizes[r.Kind] += r.Bytes
	}
	for _, kind := range []string{"allocated", "registered", "file", "window", "pool"} {
		emit(out, regions, counts[kind], kind)
		emit(out, regionBytes, sizes[kind], kind)
	}
}

func (m *Monitor) collectStats(out chan<- prometheus.Metric) {
	sums := make([]float64, len(domainSeries))
	for _, d := range m.domains {
		s := d.Stats()
		for i, series := range domainSeries {
			sums[i] += series.value(&s)
		}
	}
	for i, series := range domainSeries {
		emit(out, series.family, sums[i], series.labels...)
	}
}

// A series is one figure of a domain's Stats.
type series struct {
	family family
	value  func(*weft.Stats) float64
	labels []string
}

func newSeries[N int | uint64](f family, value func(*weft.Stats) N, labels ...string) series {
	return series{f, func(s *weft.Stats) float64 { return float64(value(s)) }, labels}
}

var domainSeries = []series{
	newSeries(messagesSent, func(s *weft.Stats) uint64 { return s.MessagesSent }),
	newSeries(messagesReceived, func(s *weft.Stats) uint64 { return s.MessagesReceived }),
	newSeries(bytesSent, func(s *weft.Stats) uint64 { return s.BytesSent }),
	newSeries(bytesReceived, func(s *weft.Stats) uint64 { return s.BytesReceived }),
	newSeries(memoryBytes, func(s *weft.Stats) uint64 { return s.BytesRead }, "get"),
	newSeries(memoryBytes, func(s *weft.Stats) uint64 { return s.BytesWritten }, "put"),
	newSeries(servedBytes, func(s *weft.Stats) uint64 { return s.BytesReadByPeer }, "get"),
	newSeries(servedBytes, func(s *weft.Stats) uint64 { return s.BytesWrittenByPeer }, "put"),
	newSeries(stalls, func(s *weft.Stats) uint64 { return s.BudgetStalls }, "budget"),
	newSeries(stalls, func(s *weft.Stats) uint64 { return s.LinkStalls }, "link"),
	newSeries(wakeups, func(s *weft.Stats) uint64 { return s.WakeupsSent }, "sent"),
	newSeries(wakeups, func(s *weft.Stats) uint64 { return s.WakeupsReceived }, "received"),
	newSeries(failures, func(s *weft.Stats) uint64 { return s.Errors }),
	newSeries(unmatched, func(s *weft.Stats) int { return s.Unmatched }),
	newSeries(budgeted, func(s *weft.Stats) int { return s.UnmatchedBytes }),
	newSeries(waiting, func(s *weft.Stats) int { return s.HeldBack }, "budget_here"),
	newSeries(waiting, func(s *weft.Stats) int { return s.AwaitingBudget }, "budget_there"),
	newSeries(waiting, func(s *weft.Stats) int { return s.AwaitingLink }, "link"),
	newSeries(waiting, func(s *weft.Stats) int { return s.Stalled }, "large_message"),
	newSeries(pending, func(s *weft.Stats) int { return s.PendingSends }, "send"),
	newSeries(pending, func(s *weft.Stats) int { return s.PendingReceives }, "receive"),
	newSeries(pending, func(s *weft.Stats) int { return s.PendingMemoryOps }, "memory"),
	newSeries(attached, func(s *weft.Stats) int { return s.Attached }),
}

func collectListener(out chan<- prometheus.Metric, l snapshot.Listener) {
	emit(out, streams, l.Open, l.Name)
	emit(out, streamsAccepted, l.Accepted, l.Name)
	emit(out, streamsWaiting, l.Backlog, l.Name, "accept")
	emit(out, streamsWaiting, l.Full, l.Name, "full")
	emit(out, streamsWaiting, l.Unread, l.Name, "unread")
	emit(out, streamRead, l.BytesRead, l.Name)
	emit(out, streamWritten, l.BytesWritten, l.Name)
	emit(out, streamStalls, l.WriteStalls, l.Name)
}

func collectMethod(out chan<- prometheus.Metric, key methodKey, s rpc.MethodStats) {
	f := callFamilies[key.role]
	emit(out, f.calls, s.Calls, key.name, key.method)
	emit(out, f.inProgress, s.InProgress, key.name, key.method)
	for code, n := range s.Errors {
		emit(out, f.errors, n, key.name, key.method, strings.ReplaceAll(code.Error(), " ", "_"))
	}
	count, buckets := uint64(0), map[float64]uint64{}
	for i, n := range s.Latency {
		count += n
		if i < len(s.Latency)-1 { // the last is +Inf, which is the count
			buckets[math.Ldexp(1e-6, i)] = count
		}
	}
	out <- prometheus.MustNewConstHistogram(f.duration.desc, count, s.LatencySeconds, buckets, key.name, key.method)
}
