//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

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
		{"fabric: every counter, 2,000 hosts", survey{20, true, "ib counters --sim", "ibqueryerrors -o 16 --skip-sl --data", 3, 0}.measure},
	}
}

func (s survey) measure(ctx context.Context) ([]line, error) {
	plan, runs := ibsim.ThreeLevels(s.radix), make([][2]outing, *pairs)
	if err := withCommand(ctx, func(weft string) error {
		return withSimulator(ctx, plan, func(sim *ibsim.Simulator, dir string) (err error) {
			if s.configured {
				err = sim.Manager(ctx, "-o").Run()
			}
			for i := range runs {
				for side, cmd := range []*exec.Cmd{ownCommand(ctx, sim, weft, strings.Fields(s.weft)...), sim.Tool(ctx, strings.Fields(s.tool)...)} {
					if err == nil {
						runs[i][side], err = runToEnd(cmd, filepath.Join(dir, "output"), plan.Links)
					}
				}
			}
			return err
		})
	}); err != nil {
		return nil, err
	}
	l, median := compareOutings(runs, strings.Fields(s.tool)[0], s.speedUp)
	if s.megabytes > 0 {
		l.weft += fmt.Sprintf(", %d MB", median[0].megabytes)
		l.target += fmt.Sprintf(", < %d MB", s.megabytes)
	}
	if s.megabytes > 0 && median[0].megabytes >= s.megabytes {
		l.verdict = verdict(false)
	}
	return []line{l}, nil
}

var (
	portLines    = regexp.MustCompile(`(?m)^\[\d+\]|^\S.*\[\d+\]`) // of a topology, and of Weft's counters
	portsChecked = regexp.MustCompile(`(\d+) ports checked`)
)

// runToEnd checks that the command has printed or counted each end of so many cables, as a tool can fail and exit with 0.
func runToEnd(cmd *exec.Cmd, output string, cables int) (outing, error) {
	file, err := os.Create(output)
	if err != nil {
		return outing{}, err
	}
	defer func() { _ = file.Close() }()
	cmd.Stdout = file
	o, err := timeCommand(cmd)
	if err != nil {
		return o, err
	}
	text, err := os.ReadFile(output)
	ports := len(portLines.FindAll(text, -1))
	if m := portsChecked.FindSubmatch(text); m != nil {
		ports, _ = strconv.Atoi(string(m[1]))
	}
	if err == nil && ports < 2*cables {
		err = fmt.Errorf("%v has seen only %d ports", cmd, ports)
	}
	return o, err
}
