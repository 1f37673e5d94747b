//go:build linux

package main

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/perf"
)

// everydayRows has the shapes of ordinary Go programs. All run unpinned.
func everydayRows() []row {
	shm, tcp := placement{}, placement{tcp: true}
	noSpin := placement{serverConfig: weft.Config{MaxSpin: weft.NoSpin}}
	return []row{
		callersRow("everyday", tcp, 64, 1, 2),
		callersRow("everyday", tcp, 64, 8, 1),
		callersRow("everyday", tcp, 64, 64, 1),
		callersRow("everyday", tcp, 64, 512, 0.7),
		callersRow("everyday", shm, 64, 1, 0),
		callersRow("everyday", shm, 64, 8, 8),
		callersRow("everyday", shm, 64, 64, 2.5),
		callersRow("everyday", shm, 64, 512, 1.3),
		callersRow("everyday", shm, 4<<10, 64, 2),
		dispatcherRow("everyday: dispatcher, default Ps", shm, 2.5),
		dispatcherRow("everyday: dispatcher, one P", placement{oneP: true}, 6),
		timesAsFast("everyday: posted ahead, 8 B", perf.Trial{Test: perf.Latency, Size: 8},
			weftAt("Weft", placement{shape: shape{Name: postedAhead}}), ucx, target{0.8, 0.9}),
		fanInRow("everyday", 8, 0.7),
		fanInRow("everyday", 64, 0.5),
		coresRow(oneDomain, shm, 0.9),
		coresRow(oneDomain, tcp, 0.9),
		coresRow(onePair, shm, 0.8),
		coresRow(onePair, tcp, 0.8),
		pacedRow("everyday: CPU per call at 5,000/s", shm, 5000),
		pacedRow("everyday: CPU per call at 20,000/s", shm, 20000),
		pacedRow("everyday: CPU per call at 5,000/s, NoSpin", noSpin, 5000),
		pacedRow("everyday: CPU per call at 20,000/s, NoSpin", noSpin, 20000),
	}
}

// sweepRows has the points between the everyday rows, where a sudden loss of speed would show.
func sweepRows() (all []row) {
	for _, where := range []placement{{}, {tcp: true}} {
		for _, callers := range []int{2, 3, 4, 16, 32, 128, 256, 2048} {
			all = append(all, callersRow("sweep", where, 64, callers, 0))
		}
		for _, size := range []perf.Size{8, 512, 1 << 10, 16 << 10, 17 << 10, 64 << 10} {
			all = append(all, callersRow("sweep", where, size, 64, 0))
		}
	}
	for _, peers := range []int{2, 4, 16, 256} {
		all = append(all, fanInRow("sweep", peers, 0))
	}
	return all
}

func callersRow(group string, where placement, size perf.Size, callers int, goal float64) row {
	name := fmt.Sprintf("%s: %s, %v, %d callers", group, where.transport(), size, callers)
	if callers == 1 {
		name = fmt.Sprintf("%s: %s, %v, 1 caller", group, where.transport(), size)
	}
	trial := perf.Trial{Test: perf.Callers, Size: size, Callers: callers}
	return timesAsFast(name, trial, weftAt("Weft", where), baseline("hand-batched socket", where), target{goal, goal})
}

func dispatcherRow(name string, where placement, goal float64) row {
	where.shape = shape{Name: dispatcher}
	return timesAsFast(name, perf.Trial{Test: perf.Rate, Size: 64}, weftAt("Weft", where), baseline("Unix socket", where), target{goal, goal})
}

func fanInRow(group string, peers int, goal float64) row {
	from := func(peers int) placement { return placement{shape: shape{Name: fanIn, Peers: peers}} }
	return timesAsFast(fmt.Sprintf("%s: fan-in of %d peers", group, peers), perf.Trial{Test: perf.Rate, Size: 8},
		weftAt("Weft", from(peers)), weftAt("one peer", from(1)), target{goal, goal})
}

func coresRow(shared sharing, where placement, goal float64) row {
	return timesAsFast(fmt.Sprintf("everyday: cores, %s, %s", shared, where.transport()), perf.Trial{Test: perf.Rate, Size: 8 << 10},
		shared.at(where), domainEach.at(where), target{goal, goal})
}
