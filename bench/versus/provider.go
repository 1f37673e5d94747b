//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/weft/weft/internal/perf"
)

// providerDir builds the libfabric provider, in the checkout's ignored directory dist.
var providerDir = sync.OnceValues(func() (string, error) {
	if _, err := exec.LookPath("fi_pingpong"); err != nil {
		return "", err
	}
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/weft/weft").Output()
	if err != nil {
		return "", fmt.Errorf("finding the checkout: %w", err)
	}
	checkout := strings.TrimSpace(string(root))
	dir := filepath.Join(checkout, "dist", "libfabric")
	build := exec.Command(filepath.Join(checkout, "libfabric", "build.sh"), dir)
	build.Stderr = os.Stderr
	return dir, build.Run()
})

func providerRows() (all []row) {
	goals := map[perf.Size]float64{8: 0.7, 64 << 10: 1.1, 1 << 20: 1.3}
	for _, size := range []perf.Size{8, 1 << 10, 16 << 10, 64 << 10, 1 << 20} {
		t, goal := perf.Trial{Test: perf.Latency, Size: size}, target{goals[size], goals[size]}
		all = append(all,
			timesAsFast(fmt.Sprint("provider: ping-pong ", size), t, pingPongOnWeft("shm"), pingPong("shm", "-p shm -m tagged"), goal),
			timesAsFast(fmt.Sprint("provider: TCP, ping-pong ", size), t, pingPongOnWeft("tcp"), pingPong("tcp", "-p tcp -d lo -m tagged"), target{}))
	}
	for _, m := range []*mpi{openMPI, mpich} {
		for _, test := range []perf.Test{perf.Latency, perf.AllReduce} {
			for _, size := range []perf.Size{8, 64 << 10, 1 << 20} {
				name := fmt.Sprintf("provider: %s, %s %v", m.name, test, size)
				all = append(all, timesAsFast(name, perf.Trial{Test: test, Size: size}, m.onProvider(), m.onItsOwn(), target{}))
			}
		}
	}
	return all
}

func pingPongOnWeft(transport string) contender {
	return contender{"Weft", calibrated(func(ctx context.Context, t perf.Trial, count int) (float64, error) {
		dir, err := providerDir()
		if err != nil {
			return 0, err
		}
		return runPingPong("FI_PROVIDER_PATH="+dir+" FI_WEFT_TRANSPORTS="+transport, "-p weft -m tagged")(ctx, t, count)
	})}
}

func pingPong(name, options string) contender {
	return contender{name, calibrated(runPingPong("", options))}
}

func (m *mpi) onItsOwn() contender {
	return contender{m.name, func(ctx context.Context, t perf.Trial) (perf.Result, error) { return m.measure(ctx, job{ranks: 2}, t) }}
}

func (m *mpi) onProvider() contender {
	return contender{"Weft", func(ctx context.Context, t perf.Trial) (perf.Result, error) {
		if m == mpich && *m.prefix == "" {
			return perf.Result{}, fmt.Errorf("an MPICH that uses libfabric, as Debian's does not; name one with -mpich: %w", exec.ErrNotFound)
		}
		dir, err := providerDir()
		if err != nil {
			return perf.Result{}, err
		}
		return m.measure(ctx, job{ranks: 2, provider: dir}, t)
	}}
}
