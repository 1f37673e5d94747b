package queuetool

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft/weft/queue"
)

// A Collector reads the status of all queues at each scrape.
type Collector struct{ Client *queue.Client }

type series struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value float64
	label []string
}

// seriesOf lists the metrics of one queue.
func seriesOf(s *queue.Status) (all []series) {
	add := func(kind prometheus.ValueType, name, help string, value float64, label ...string) {
		names, values := []string{"queue"}, []string{s.Name}
		if len(label) > 0 {
			names, values = append(names, label[0]), append(values, label[1])
		}
		all = append(all, series{prometheus.NewDesc("weft_queue_"+name, help, names, nil), kind, value, values})
	}
	gauge := func(name, help string, value int, label ...string) {
		add(prometheus.GaugeValue, name, help, float64(value), label...)
	}
	counter := func(name, help string, value uint64, label ...string) {
		add(prometheus.CounterValue, name+"_total", help, float64(value), label...)
	}
	const waiting, drops, events = "Calls that are blocked.", "Items dropped.", "Events sent to clients."
	gauge("depth", "Items that wait for a get.", s.Depth)
	gauge("unacknowledged", "Items that consumers hold, or that wait for room in another queue.", s.Unacknowledged)
	gauge("bytes", "Payloads of the items that wait or are unacknowledged.", s.Bytes)
	gauge("max_items", "The bound in items.", s.MaxItems)
	gauge("max_bytes", "The bound in bytes.", s.MaxBytes)
	gauge("pool_bytes", "Size of the pool, which other queues may share.", s.PoolBytes)
	gauge("pool_free_bytes", "What is free of the pool.", s.PoolFree)
	gauge("clients", "Clients that have a handle.", s.Clients)
	gauge("waiting_calls", waiting, s.WaitingPuts, "call", "put")
	gauge("waiting_calls", waiting, s.WaitingGets, "call", "get")
	var longest queue.Holder
	if len(s.Holders) > 0 {
		longest = s.Holders[0]
	}
	add(prometheus.GaugeValue, "longest_hold_seconds", "For how long the oldest item that a consumer holds has been held.", longest.Held.Seconds())
	counter("puts", "Items put.", s.Puts)
	counter("gets", "Deliveries.", s.Gets)
	counter("redeliveries", "Deliveries that were not an item's first.", s.Redeliveries)
	counter("holds_expired", "Deliveries that were held past the time limit.", s.HoldsExpired)
	counter("acks", "Items acknowledged.", s.Acks)
	counter("routed", "Items moved along the routes.", s.Routed)
	counter("dead_lettered", "Items moved to the dead-letter queue.", s.DeadLettered)
	counter("drops", drops, s.Overwritten, "reason", "overwritten")
	counter("drops", drops, s.Expired, "reason", "expired")
	counter("drops", drops, s.Exhausted, "reason", "exhausted")
	counter("events", events, s.NotEmptyEvents, "event", "not_empty")
	counter("events", events, s.NotFullEvents, "event", "not_full")
	return all
}

// Describe implements prometheus.Collector.
func (Collector) Describe(out chan<- *prometheus.Desc) {
	for _, s := range seriesOf(&queue.Status{}) {
		out <- s.desc
	}
}

// Collect implements prometheus.Collector.
func (c Collector) Collect(out chan<- prometheus.Metric) {
	queues, err := c.Client.List(context.Background())
	if err != nil {
		out <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
	}
	for i := range queues {
		for _, s := range seriesOf(&queues[i]) {
			out <- prometheus.MustNewConstMetric(s.desc, s.kind, s.value, s.label...)
		}
	}
}
