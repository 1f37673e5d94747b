//go:build linux

package main

import (
	"context"
	"fmt"

	"github.com/weft/weft/internal/perf"
)

func rows() []row {
	latency, rate := perf.Trial{Test: perf.Latency, Size: 8}, perf.Trial{Test: perf.Rate, Size: 8}
	apart, unpinned := placement{cpus: cpus[:]}, placement{}
	all := append([]row{{"data checked", checkData}}, everydayRows()...)
	all = append(all,
		compare("latency 8 B", latency, apart, ucx, target{1, 1}),
		compare("latency 8 B, libfabric", latency, apart, libfabric, target{1, 1}),
		compare("latency 8 B, Weft unpinned", latency, unpinned, ucx, target{1, 1}),
		compare("rate 8 B", rate, apart, ucx, target{1, 1}),
		compare("rate 8 B, Weft unpinned", rate, unpinned, ucx, target{1, 1}),
		compare("bandwidth 1 MiB, Weft unpinned", perf.Trial{Test: perf.Bandwidth, Size: 1 << 20}, unpinned, ucx, target{2.5, 1.3}),
	)
	// Each change of protocol, in either library, has a size on both sides.
	sizes := []perf.Size{64, 256, 512, 1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 17 << 10, 32 << 10,
		64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, 64 << 20}
	for _, size := range sizes {
		goal := target{0.9, 0.9}
		if size == 64<<10 || size == 1<<20 {
			goal = target{2.5, 1.3}
		}
		all = append(all, compare("bandwidth "+size.String(), perf.Trial{Test: perf.Bandwidth, Size: size}, apart, ucx, goal))
	}
	for _, size := range []perf.Size{64, 256, 1 << 10, 4 << 10, 16 << 10, 17 << 10, 64 << 10, 1 << 20, 64 << 20} {
		trial := perf.Trial{Test: perf.Latency, Size: size}
		all = append(all, compare("latency "+size.String(), trial, apart, ucx, target{1 / 0.9, 1 / 0.9}))
	}
	all = append(append(all, sweepRows()...), callRows()...)
	all = append(append(all, copyRows(apart)...), batchRows()...)
	all = append(append(all, memoryRows(apart)...), fileRow(apart))
	all = append(all, tcpRows()...)
	all = append(all, streamRows(apart)...)
	all = append(append(all, queueRows(apart)...), collectiveRows()...)
	all = append(all, providerRows()...)
	all = append(append(all, fabricRows()...), managerRows()...)
	oneCore := []int{cpus[0], cpus[0]}
	for _, c := range []struct {
		name  string
		where placement
	}{
		{"one core", placement{cpus: oneCore}},
		{"GOMAXPROCS=1", placement{oneP: true}},
		{"beside a CPU hog", placement{hogs: 1}},
		{"beside two CPU hogs", placement{hogs: 2}},
		{"one core shared with a hog", placement{cpus: oneCore, hogs: 1}},
	} {
		all = append(all, compare("crowded latency, "+c.name, latency, c.where, baseline("Unix socket", c.where), target{1.1, 1.1}))
	}
	return append(all,
		compare("latency among 1,000 idle peers", latency, placement{cpus: cpus[:], bystanders: crowdSize},
			weftAt("Weft alone", apart), target{1.5, 1.5}),
		row{"allocations", countAllocations},
		row{"beside a saturated ping-pong", answerBesidePingPong(unpinned)},
		row{"beside a saturated ping-pong, GOMAXPROCS=1", answerBesidePingPong(placement{oneP: true})},
		row{"1,000 idle peers", idleCrowd("idle peers")},
	)
}

func memoryRows(apart placement) (all []row) {
	for _, c := range []struct {
		name  string
		trial perf.Trial
	}{
		{"Put 1 MiB", perf.Trial{Test: perf.Put, Size: 1 << 20, Blocking: true}},
		{"PostPut 1 MiB", perf.Trial{Test: perf.Put, Size: 1 << 20}},
		{"Get 1 MiB", perf.Trial{Test: perf.Get, Size: 1 << 20}},
	} {
		registered := c.trial
		registered.Registered = true
		all = append(all,
			compare("memory: "+c.name+", allocated, local copy", c.trial, apart, baseline("copy", apart), target{0.9, 0.9}),
			compare("memory: "+c.name+", allocated", c.trial, apart, ucx, target{2, 2}),
			compare("memory: "+c.name+", registered", registered, apart, ucx, target{1, 1}))
	}
	return append(all,
		compare("memory: FetchAdd, allocated", perf.Trial{Test: perf.FetchAdd, Size: 8}, apart, ucx, target{0.6, 0.6}),
		compare("memory: Attach, Get 64 MiB, Close", perf.Trial{Test: perf.Visit, Size: 64 << 20}, apart,
			baseline("Unix socket", apart), target{1, 1}))
}

func tcpRows() []row {
	apart, unpinned := placement{cpus: cpus[:], tcp: true}, placement{tcp: true}
	latency, conn := perf.Trial{Test: perf.Latency, Size: 8}, baseline("net.Conn", apart)
	all := []row{
		compare("tcp: latency 8 B", latency, apart, ucxOverTCP, target{1.1, 1.1}),
		compare("tcp: latency 8 B, Weft unpinned", latency, unpinned, ucxOverTCP, target{1.1, 1.1}),
		compare("tcp: latency 8 B, net.Conn", latency, apart, conn, target{0.7, 0.7}),
		compare("tcp: latency 8 B, net.Conn, both unpinned", latency, unpinned, baseline("net.Conn", unpinned), target{0.7, 0.7}),
		timesAsFast("tcp: latency 64 KiB, net.Conn", perf.Trial{Test: perf.Latency, Size: 64 << 10}, weftAt("Weft", apart), conn, target{1, 1}),
		compare("tcp: rate 8 B", perf.Trial{Test: perf.Rate, Size: 8}, apart, ucxOverTCP, target{20, 20}),
	}
	for _, c := range []struct {
		name  string
		trial perf.Trial
	}{
		{"messages", perf.Trial{Test: perf.Bandwidth}},
		{"Put", perf.Trial{Test: perf.Put, Blocking: true}},
		{"PostPut", perf.Trial{Test: perf.Put}},
		{"Get", perf.Trial{Test: perf.Get}},
		{"PostGet", perf.Trial{Test: perf.Get, Posted: true}},
	} {
		c.trial.Size = 1 << 20
		all = append(all,
			compare("tcp: "+c.name+" 1 MiB, net.Conn", c.trial, apart, conn, target{0.95, 0.95}),
			compare("tcp: "+c.name+" 1 MiB", c.trial, apart, ucxOverTCP, target{1, 1}))
	}
	return all
}

// everyPath runs a trial of each test on each of Weft's ways to carry a message or a stream, or to reach a region,
// and also the given trials.
func everyPath(ctx context.Context, check bool, trials ...perf.Trial) (results []perf.Result, err error) {
	for _, size := range []perf.Size{8, 4 << 10, 64 << 10, 4 << 20} {
		for _, stream := range []bool{false, true} {
			trials = append(trials, perf.Trial{Test: perf.Latency, Size: size, Stream: stream},
				perf.Trial{Test: perf.Bandwidth, Size: size, Stream: stream})
		}
	}
	for _, registered := range []bool{false, true} {
		for _, test := range []perf.Test{perf.Put, perf.Get, perf.FetchAdd} {
			for _, size := range test.Sizes() {
				trials = append(trials, perf.Trial{Test: test, Size: size, Registered: registered})
			}
		}
	}
	for _, t := range trials {
		for _, where := range []placement{{}, {tcp: true}} {
			t.Check = check
			r, err := where.measure(ctx, t)
			if err != nil {
				return nil, err
			}
			results = append(results, r)
		}
	}
	return results, nil
}

func checkData(ctx context.Context) ([]line, error) {
	small := perf.Trial{Test: perf.Callers, Size: 64, Callers: 512}
	large := perf.Trial{Test: perf.Callers, Size: 64 << 10, Callers: 64}
	results, err := everyPath(ctx, true, small, large) // a wrong byte is an error
	messages := 0
	for _, r := range results {
		messages += r.Messages
	}
	return []line{{weft: fmt.Sprintf("%d operations right", messages)}}, err
}

// countAllocations allows each trial a few, for its request, its answer and the runtime's own work.
func countAllocations(ctx context.Context) ([]line, error) {
	results, err := everyPath(ctx, false)
	var messages, allocations, most float64
	for _, r := range results {
		inTrial := r.Allocations * float64(r.Messages)
		messages, allocations, most = messages+float64(r.Messages), allocations+inTrial, max(most, inTrial)
	}
	return []line{{
		weft:    fmt.Sprintf("%.0f in %.0f operations, at most %.0f in a trial", allocations, messages, most),
		target:  "0 each",
		verdict: verdict(most < 50),
	}}, err
}
