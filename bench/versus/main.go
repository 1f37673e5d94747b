//go:build linux

// Command versus measures Weft beside UCX, libfabric, MPI, Redis, Unix sockets, infiniband-diags and OpenSM, and prints how each
// target stands. It needs Linux, two idle cores, and ucx_perftest, fi_pingpong, redis-server, ibsim and both MPIs;
// rows whose peer is missing are skipped. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"time"
)

var (
	only      = flag.String("rows", "", "run only the rows whose name matches this `regexp`")
	pairs     = flag.Int("pairs", 5, "how many steady pairs of trials make a row")
	trialTime = flag.Duration("trial", 200*time.Millisecond, "how long one trial runs")
	seek      = flag.Duration("seek", 0, "how long a row waits for the cores to be placed the other way, near or far")
	verbose   = flag.Bool("v", false, "print every pair to standard error")
	cpus      = [2]int{0, 1}
)

func main() {
	flag.IntVar(&cpus[0], "server-cpu", cpus[0], "the CPU of the answering end")
	flag.IntVar(&cpus[1], "client-cpu", cpus[1], "the CPU of the measuring end")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "versus:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if role, ok := os.LookupEnv(roleVariable); ok {
		return play(ctx, role)
	}
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	fmt.Println("| row | cores | Weft | peer | Weft / peer | target | |")
	fmt.Println("|---|---|---|---|---|---|---|")
	for _, r := range rows() {
		if !wanted.MatchString(r.name) {
			continue
		}
		lines, err := r.measure(ctx)
		if errors.Is(err, exec.ErrNotFound) {
			lines = []line{{verdict: "skipped: " + err.Error()}}
		} else if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		for _, l := range lines {
			l.print(r.name)
		}
	}
	return nil
}

// A row is one question, whose answer may take several lines.
type row struct {
	name    string
	measure func(context.Context) ([]line, error)
}

// A line is one figure and its target.
type line struct {
	detail, cores, weft, peer, ratio, target, verdict string
}

func (l line) print(name string) {
	if l.detail != "" {
		name += ", " + l.detail
	}
	fmt.Printf("| %s | %s | %s | %s | %s | %s | %s |\n", name, l.cores, l.weft, l.peer, l.ratio, l.target, l.verdict)
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "**missed**"
}
