package manager

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type meters struct {
	traps, queries, writes *prometheus.CounterVec
	passes                 *prometheus.HistogramVec
	switches, hosts        prometheus.Gauge
	problems, heldDown     prometheus.Gauge
	unhealthy, lastSweep   prometheus.Gauge
	busiest, busiestRatio  prometheus.Gauge
	all                    []prometheus.Collector
}

const metricPrefix = "weft_ib_sm_"

var stateMetric = prometheus.NewDesc(metricPrefix+"state", "1 for the state that the manager says it is in.", []string{"state"}, nil)

func newMeters() *meters {
	m := new(meters)
	counter := func(name, help, label string, values ...string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + name, Help: help}, []string{label})
		for _, v := range values {
			c.WithLabelValues(v)
		}
		m.all = append(m.all, c)
		return c
	}
	gauge := func(name, help string) prometheus.Gauge {
		g := prometheus.NewGauge(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help})
		m.all = append(m.all, g)
		return g
	}
	m.traps = counter("traps_total", "Traps received.", "kind", "link", "port", "other")
	for _, kind := range faultKinds {
		m.traps.WithLabelValues(kind.label)
	}
	m.queries = counter("queries_total", "Requests to the administrator.", "result", "answered", "refused", "dropped")
	m.writes = counter("writes_total", "Attributes written to the fabric.", "attribute")
	m.switches, m.hosts = gauge("switches", "Switches that are managed."), gauge("hosts", "Ports of other nodes that are managed, without aggregation nodes.")
	m.problems = gauge("problems", "What the last sweep has left out, or could not read or write.")
	m.heldDown = gauge("held_down_ports", "Ports whose links are not used because they flap.")
	m.unhealthy = gauge("unhealthy_ports", "Ports that keep reporting errors on their links.")
	m.busiest = gauge("busiest_link_routes", "The most routes from host to host that one link between switches carries, one way.")
	m.busiestRatio = gauge("busiest_link_ratio", "The routes on the busiest link, divided by what it would carry if they were spread evenly.")
	m.lastSweep = gauge("sweep_timestamp_seconds", "When the whole fabric was last read.")
	m.passes = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: metricPrefix + "pass_duration_seconds", Help: "How long sweeps and repairs have taken.", Buckets: prometheus.ExponentialBuckets(0.001, 4, 9),
	}, []string{"kind"})
	m.all = append(m.all, m.passes)
	return m
}

func (m *meters) observe(s *subnet, kind string, took time.Duration) {
	m.switches.Set(float64(len(s.switches)))
	m.hosts.Set(float64(s.hosts()))
	m.busiest.Set(float64(s.routes.Busiest))
	m.busiestRatio.Set(s.routes.Imbalance())
	m.passes.WithLabelValues(kind).Observe(took.Seconds())
	if kind == "sweep" {
		m.lastSweep.SetToCurrentTime()
	}
}

// forgetSubnet zeroes what only a master knows.
func (m *meters) forgetSubnet() {
	for _, g := range []prometheus.Gauge{m.switches, m.hosts, m.heldDown, m.unhealthy, m.busiest, m.busiestRatio} {
		g.Set(0)
	}
}

// Describe implements prometheus.Collector.
func (m *Manager) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- stateMetric
	for _, c := range m.meters.all {
		c.Describe(descriptions)
	}
}

// Collect implements prometheus.Collector.
func (m *Manager) Collect(metrics chan<- prometheus.Metric) {
	now := m.self.get().state
	for s := range master + 1 {
		value := 0.0
		if s == now {
			value = 1
		}
		metrics <- prometheus.MustNewConstMetric(stateMetric, prometheus.GaugeValue, value, strings.ReplaceAll(s.String(), " ", "_"))
	}
	for _, c := range m.meters.all {
		c.Collect(metrics)
	}
}
