//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weft/weft/internal/subnet/ibsim"
)

// A survey is one job on a simulated fat-tree, for the weft command and for a tool of infiniband-diags.
type survey struct {
	radix      int
	configured bool // by OpenSM, first
	weft, tool string
	speedUp    float64
	megabytes  int64 // the most that Weft may take; 0 for any
}

func fabricRows() []row {
	const discover, theirs = "ib discover --sim --format net", "ibnetdiscover -o 16"
	return []row{
		{"fabric: discovery, 2,000 hosts", survey{20, false, discover, theirs, 1, 100}.measure},
		{"fabric: discovery, 11,664 hosts", survey{36, false, discover, theirs, 2, 100}.measure},
		{"fabric: every counter, 2,000 hosts", survey{20, true, "ib counters --sim", "ibqueryerrors --skip-sl --data", 3, 0}.measure},
	}
}

// An outing is one run of a command, from its start to its exit.
type outing struct {
	took      time.Duration
	megabytes int64
}

func (o outing) String() string { return fmt.Sprintf("%.2f s", o.took.Seconds()) }

func (s survey) measure(ctx context.Context) (_ []line, err error) {
	if missing := ibsim.Missing(); missing != "" {
		return []line{{verdict: "skipped: it needs " + missing}}, nil
	}
	dir, err := os.MkdirTemp("", "versus")
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, os.RemoveAll(dir)) }()
	weft, plan := filepath.Join(dir, "weft"), ibsim.ThreeLevels(s.radix)
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", weft, "github.com/weft/weft/cmd/weft").CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building the command: %w: %s", err, out)
	}
	sim, err := ibsim.Start(ctx, dir, plan.String())
	if err != nil {
		return nil, err
	}
	defer sim.Stop()
	if s.configured {
		if err := sim.Manager(ctx, "-o").Run(); err != nil {
			return nil, err
		}
	}
	runs := make([][2]outing, *pairs)
	for i := range runs {
		own := exec.CommandContext(ctx, weft, strings.Fields(s.weft)...)
		own.Env = append(os.Environ(), "IBSIM_SOCKNAME="+sim.Socket)
		for side, cmd := range []*exec.Cmd{own, sim.Tool(ctx, strings.Fields(s.tool)...)} {
			if runs[i][side], err = runToEnd(cmd, filepath.Join(dir, "output"), plan.Links); err != nil {
				return nil, err
			}
		}
	}
	return []line{s.summarise(runs)}, nil
}

var portsChecked = regexp.MustCompile(`(\d+) ports checked`)

// runToEnd checks that the command has printed or counted each end of so many cables, as a tool can fail and exit with 0.
func runToEnd(cmd *exec.Cmd, output string, cables int) (outing, error) {
	file, err := os.Create(output)
	if err != nil {
		return outing{}, err
	}
	defer func() { _ = file.Close() }()
	cmd.Stdout = file
	debug.FreeOSMemory() // a child's peak starts at that of this process
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		return outing{}, err
	}
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return outing{}, fmt.Errorf("%v: %w", cmd, err)
	}
	o := outing{time.Since(start), cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024 / 1e6}
	text, err := os.ReadFile(output)
	ports := strings.Count(string(text), "\n")
	if m := portsChecked.FindSubmatch(text); m != nil {
		ports, _ = strconv.Atoi(string(m[1]))
	}
	if err == nil && ports < 2*cables {
		err = fmt.Errorf("%v has seen only %d ports", cmd, ports)
	}
	return o, err
}

func (s survey) summarise(runs [][2]outing) line {
	speedUp := func(pair [2]outing) float64 { return pair[1].took.Seconds() / pair[0].took.Seconds() }
	slices.SortFunc(runs, func(a, b [2]outing) int { return cmp.Compare(speedUp(a), speedUp(b)) })
	median := runs[len(runs)/2]
	l := line{
		weft: median[0].String(), peer: strings.Fields(s.tool)[0] + " " + median[1].String(),
		ratio: fmt.Sprintf("%.2f", speedUp(median)), target: fmt.Sprintf("≥ %g", s.speedUp),
		verdict: verdict(speedUp(median) >= s.speedUp && (s.megabytes == 0 || median[0].megabytes < s.megabytes)),
	}
	if s.megabytes > 0 {
		l.weft += fmt.Sprintf(", %d MB", median[0].megabytes)
		l.target += fmt.Sprintf(", < %d MB", s.megabytes)
	}
	return l
}
