package exporter

import (
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A family is the series that have one name.
type family struct {
	desc      *prometheus.Desc
	isCounter bool
}

func gauge(name, help string, labels ...string) *family {
	return &family{desc: prometheus.NewDesc("weft_ib_"+name, help, labels, nil)}
}

func counter(name, help string, labels ...string) *family {
	f := gauge(name+"_total", help, labels...)
	f.isCounter = true
	return f
}

type labels []*dto.LabelPair

func (f *family) with(values ...string) labels { return prometheus.MakeLabelPairs(f.desc, values) }

// A series is a [prometheus.Metric]. Unlike those of NewConstMetric, the many of a port share their labels, which matters
// when there are half a million.
type series struct {
	family *family
	labels labels
	value  float64
}

func (s *series) Desc() *prometheus.Desc { return s.family.desc }

func (s *series) Write(out *dto.Metric) error {
	out.Label = s.labels
	if s.family.isCounter {
		out.Counter = &dto.Counter{Value: &s.value}
	} else {
		out.Gauge = &dto.Gauge{Value: &s.value}
	}
	return nil
}
