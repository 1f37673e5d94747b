//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/weft/weft/internal/perf"
)

// farFloor is the cache-line time, in nanoseconds, from which two cores are taken not to share a cache. Cores that do
// take up to 160 on a Xeon, and cores that do not take 210 and more on an EPYC.
const farFloor = 185

// A contender can run a trial.
type contender struct {
	name    string
	measure func(context.Context, perf.Trial) (perf.Result, error)
}

// A target is the ratio that Weft must reach: at most this for a ratio of times, at least this otherwise.
type target struct{ near, far float64 }

// A pair is a trial of Weft and one of its peer, between two probes of the floor that agree.
type pair struct {
	floor      float64
	weft, peer perf.Result
}

// A scale says how a row shows its figures and their ratio.
type scale struct {
	test perf.Test
	// ofTimes makes the ratio Weft's time over the peer's. Otherwise it is how many times as fast Weft is.
	ofTimes bool
}

// format has the p99 of a call beside the rate of calls.
func (s scale) format(r perf.Result) string {
	if s.test != perf.Callers {
		return s.test.Format(r)
	}
	return s.test.Format(r) + ", p99 " + perf.FormatNanos(r.P99Nanos)
}

func usualScale(test perf.Test) scale { return scale{test, test.Timed()} }

func (p pair) ratio(s scale) float64 {
	if s.ofTimes {
		return p.weft.MeanNanos / p.peer.MeanNanos
	}
	return p.peer.MeanNanos / p.weft.MeanNanos
}

func compare(name string, t perf.Trial, where placement, peer contender, goal target) row {
	return contest(name, t, weftAt("Weft", where), peer, goal, 0)
}

// contest is compare of any two. Unless nearRate is 0, Weft must also reach so many a second between near cores.
func contest(name string, t perf.Trial, weft, peer contender, goal target, nearRate float64) row {
	return usualScale(t.Test).contest(name, t, weft, peer, goal, nearRate)
}

// timesAsFast is a contest whose ratio is how many times as fast Weft is, even for a latency.
func timesAsFast(name string, t perf.Trial, weft, peer contender, goal target) row {
	return scale{test: t.Test}.contest(name, t, weft, peer, goal, 0)
}

func (s scale) contest(name string, t perf.Trial, weft, peer contender, goal target, nearRate float64) row {
	return row{name, func(ctx context.Context) (lines []line, err error) {
		near, far, err := steadyPairs(ctx, t, weft, peer)
		if len(near) >= *pairs {
			lines = append(lines, summarise("near", near, s, peer.name, goal.near))
			if nearRate > 0 {
				lines = append(lines, summariseRate(near, nearRate))
			}
		}
		if len(far) >= *pairs {
			lines = append(lines, summarise("far", far, s, peer.name, goal.far))
		}
		if lines == nil {
			lines = []line{{verdict: "no figure: the cores kept moving"}}
		}
		return lines, err
	}}
}

// steadyPairs runs pairs until there are enough for the placement of the cores that it finds, and then waits a
// while for the other placement, which only some virtual machines ever bring.
func steadyPairs(ctx context.Context, t perf.Trial, weft, peer contender) (near, far []pair, err error) {
	found := map[bool][]pair{} // by whether the cores were far
	enough := func(far bool) bool { return len(found[far]) >= *pairs }
	var sought time.Duration
	for tries := 0; tries < 8**pairs && (!enough(false) || !enough(true)); {
		start := time.Now()
		floor, err := perf.Floor(cpus[:]...)
		if err != nil {
			return nil, nil, err
		}
		if enough(floor >= farFloor) {
			time.Sleep(20 * time.Millisecond) // idle CPUs are the ones that get moved
			if sought += time.Since(start); sought > *seek || ctx.Err() != nil {
				break
			}
			continue
		}
		p, steady, err := runPair(ctx, t, floor, weft, peer)
		if tries++; err != nil {
			return nil, nil, err
		} else if steady {
			found[floor >= farFloor] = append(found[floor >= farFloor], p)
		}
	}
	return found[false], found[true], ctx.Err()
}

func runPair(ctx context.Context, t perf.Trial, before float64, weft, peer contender) (p pair, steady bool, err error) {
	if p.peer, err = peer.measure(ctx, t); err == nil {
		p.weft, err = weft.measure(ctx, t)
	}
	if err != nil {
		return p, false, err
	}
	after, err := perf.Floor(cpus[:]...)
	p.floor = (before + after) / 2
	if *verbose {
		fmt.Fprintf(os.Stderr, "floor %.0f, %.0f ns: Weft %s, %s %s\n",
			before, after, t.Test.Format(p.weft), peer.name, t.Test.Format(p.peer))
	}
	return p, max(before, after) <= 1.5*min(before, after), err
}

// summarise reports the pair with the median ratio.
func summarise(cores string, pairs []pair, s scale, peer string, goal float64) line {
	slices.SortFunc(pairs, func(a, b pair) int { return cmp.Compare(a.ratio(s), b.ratio(s)) })
	median := pairs[len(pairs)/2]
	ratio := median.ratio(s)
	l := line{
		cores: fmt.Sprintf("%s, %.0f ns", cores, median.floor),
		weft:  s.format(median.weft), peer: peer + " " + s.format(median.peer), ratio: fmt.Sprintf("%.2f", ratio),
		target: fmt.Sprintf("≥ %.3g", goal), verdict: verdict(ratio >= goal),
	}
	if goal == 0 {
		l.target, l.verdict = "", ""
	} else if s.ofTimes {
		l.target, l.verdict = fmt.Sprintf("≤ %.3g", goal), verdict(ratio <= goal)
	}
	return l
}

// summariseRate reports Weft's median rate.
func summariseRate(near []pair, goal float64) line {
	slices.SortFunc(near, func(a, b pair) int { return cmp.Compare(a.weft.MessagesPerSec, b.weft.MessagesPerSec) })
	median := near[len(near)/2]
	return line{
		detail: "rate", cores: fmt.Sprintf("near, %.0f ns", median.floor), weft: perf.Rate.Format(median.weft),
		target: "≥ " + perf.Rate.Format(perf.Result{MessagesPerSec: goal}), verdict: verdict(median.weft.MessagesPerSec >= goal),
	}
}
