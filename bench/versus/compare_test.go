//go:build linux

package main

import (
	"testing"

	"github.com/weft/weft/internal/perf"
)

func TestSummariseJudgesTheMedianPair(t *testing.T) {
	timed := func(weft, peer float64) pair {
		return pair{weft: perf.Result{MeanNanos: weft}, peer: perf.Result{MeanNanos: peer}}
	}
	pairs := []pair{timed(900, 100), timed(50, 100), timed(125, 100)}
	for _, c := range []struct {
		scale scale
		goal  float64
		ratio string
		met   bool
	}{
		{usualScale(perf.Latency), 1, "1.25", false}, {usualScale(perf.Latency), 1.5, "1.25", true},
		{usualScale(perf.Rate), 1, "0.80", false}, {usualScale(perf.Rate), 0.8, "0.80", true},
		{scale{test: perf.Latency}, 0.9, "0.80", false}, {scale{test: perf.Latency}, 0.8, "0.80", true},
	} {
		if l := summarise("near", pairs, c.scale, "peer", c.goal); l.ratio != c.ratio || l.verdict != verdict(c.met) {
			t.Errorf("%+v against %v: got %+v", c.scale, c.goal, l)
		}
	}
}
