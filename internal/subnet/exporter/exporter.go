// Package exporter sweeps a fabric at intervals, and gives Prometheus what the last sweep found.
package exporter

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weft/weft/ib"
)

// A Sweep discovers a fabric and reads its counters. It may return both a partial fabric and an error.
type Sweep func(ctx context.Context) (*ib.Fabric, error)

// An Exporter is a [prometheus.Collector]. A scrape neither touches the fabric nor waits for a sweep.
type Exporter struct {
	sweep  Sweep
	status atomic.Pointer[status]
}

// A status is all that a scrape needs. It is replaced, never changed.
type status struct {
	sweeps, failures int
	succeeded        bool

	// These are of the last sweep that gave a fabric. Until there is one, series is nil.
	began  time.Time
	series []series
}

// New returns an Exporter, which has no fabric until Run has swept it.
func New(sweep Sweep) *Exporter {
	e := &Exporter{sweep: sweep}
	e.status.Store(&status{})
	return e
}

// Run sweeps at once and then at that interval, until ctx ends. A sweep that overruns delays the next. Call it once.
func (e *Exporter) Run(ctx context.Context, every time.Duration) {
	for ctx.Err() == nil {
		next := time.After(every)
		e.sweepOnce(ctx)
		select {
		case <-ctx.Done():
		case <-next:
		}
	}
}

func (e *Exporter) sweepOnce(ctx context.Context) {
	began := time.Now()
	f, err := e.sweep(ctx)
	if err != nil && ctx.Err() != nil { // cut short, which says nothing of the fabric
		return
	}
	s := *e.status.Load()
	s.sweeps++
	if s.succeeded = f != nil && err == nil; !s.succeeded {
		s.failures++
	}
	if f != nil {
		s.began, s.series = began, seriesOf(f, began, time.Since(began))
	}
	e.status.Store(&s)
}

// Describe implements [prometheus.Collector].
func (e *Exporter) Describe(ch chan<- *prometheus.Desc) {
	for _, f := range families {
		ch <- f.desc
	}
	for _, f := range counters {
		ch <- f.desc
	}
}

// Collect implements [prometheus.Collector].
func (e *Exporter) Collect(ch chan<- prometheus.Metric) {
	s := e.status.Load()
	ch <- &series{family: sweeps, value: float64(s.sweeps)}
	ch <- &series{family: sweepFailures, value: float64(s.failures)}
	ch <- &series{family: sweepSuccess, value: oneIf(s.succeeded)}
	if s.series == nil {
		return
	}
	ch <- &series{family: sweepAge, value: time.Since(s.began).Seconds()}
	for i := range s.series {
		ch <- &s.series[i]
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
