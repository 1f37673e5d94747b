//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/weft/weft/internal/subnet/ibsim"
)

// An outing is one run of a command on the simulator.
type outing struct {
	took      time.Duration
	megabytes int64
}

func (o outing) String() string { return fmt.Sprintf("%.3g s", o.took.Seconds()) }

func withDirectory(f func(dir string) error) error {
	dir, err := os.MkdirTemp("", "versus")
	if err != nil {
		return err
	}
	err = f(dir)
	return cmp.Or(err, os.RemoveAll(dir))
}

// withCommand builds the weft command for f.
func withCommand(ctx context.Context, f func(weft string) error) error {
	if missing := ibsim.Missing(); missing != "" { // before the command is built for nothing
		return fmt.Errorf("it needs %s: %w", missing, exec.ErrNotFound)
	}
	return withDirectory(func(dir string) error {
		weft := filepath.Join(dir, "weft")
		if out, err := exec.CommandContext(ctx, "go", "build", "-o", weft, "github.com/weft/weft/cmd/weft").CombinedOutput(); err != nil {
			return fmt.Errorf("building the command: %w: %s", err, out)
		}
		return f(weft)
	})
}

func withSimulator(ctx context.Context, plan *ibsim.Plan, f func(sim *ibsim.Simulator, dir string) error) error {
	return withDirectory(func(dir string) error {
		sim, err := ibsim.Start(ctx, dir, plan.String())
		if err != nil {
			return err
		}
		defer sim.Stop()
		return f(sim, dir)
	})
}

func ownCommand(ctx context.Context, sim *ibsim.Simulator, weft string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, weft, args...)
	cmd.Env = append(os.Environ(), "IBSIM_SOCKNAME="+sim.Socket)
	return cmd
}

// timeCommand runs one from its start to its exit.
func timeCommand(cmd *exec.Cmd) (outing, error) {
	debug.FreeOSMemory() // a child's peak starts at that of this process
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		return outing{}, err
	}
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return outing{}, fmt.Errorf("%v: %w", cmd, err)
	}
	return outing{time.Since(start), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024 / 1e6}, nil
}

// compareOutings judges the median of pairs, of which Weft's is the first, by how many times faster that is.
func compareOutings(runs [][2]outing, peer string, target float64) (line, [2]outing) {
	speedUp := func(pair [2]outing) float64 { return pair[1].took.Seconds() / pair[0].took.Seconds() }
	slices.SortFunc(runs, func(a, b [2]outing) int { return cmp.Compare(speedUp(a), speedUp(b)) })
	median := runs[len(runs)/2]
	return line{
		weft: median[0].String(), peer: peer + " " + median[1].String(), ratio: fmt.Sprintf("%.2f", speedUp(median)),
		target: fmt.Sprintf("≥ %g", target), verdict: verdict(speedUp(median) >= target),
	}, median
}
