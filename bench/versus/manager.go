//go:build linux

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/weft/weft/internal/subnet/ibsim"
)

func managerRows() []row {
	// A plan is made when its row runs, since what this process holds is the least that a child seems to take.
	two := func() *ibsim.Plan { return ibsim.TwoLevels(36) }
	three := func() *ibsim.Plan { return ibsim.ThreeLevels(20) }
	large := func() *ibsim.Plan { return ibsim.ThreeLevels(36) }
	return []row{
		{"manager: cold bring-up, 648 hosts", duel{two, bringUp, 1, 0}.measure},
		{"manager: cold bring-up, 2,000 hosts", duel{three, bringUp, 1, 0}.measure},
		{"manager: cold bring-up, 11,664 hosts", duel{large, bringUp, 3, 3}.measure},
		{"manager: routes whole after a cable is pulled, 2,000 hosts", duel{three, pullCable, 3, 0}.measure},
		{"manager: most routes on a link, 648 hosts", duel{plan: two}.spread},
		{"manager: most routes on a link, 2,000 hosts", duel{plan: three}.spread},
	}
}

// A manager is Weft's or OpenSM.
type manager struct {
	command func(ctx context.Context, sim *ibsim.Simulator, dir string, once bool) *exec.Cmd
	// What its log says when the fabric is up, when it has new routes, and when it has nothing more to write after that.
	up, rerouted, settled string
}

func managers(weft string) [2]manager {
	ours := func(ctx context.Context, sim *ibsim.Simulator, dir string, once bool) *exec.Cmd {
		return ownCommand(ctx, sim, weft, "ib", "sm", "--sim", "--lid-file", filepath.Join(dir, "lids"), fmt.Sprint("--once=", once))
	}
	theirs := func(ctx context.Context, sim *ibsim.Simulator, _ string, once bool) *exec.Cmd {
		if once {
			return sim.Manager(ctx, "-R", "ftree", "-o")
		}
		return sim.Manager(ctx, "-R", "ftree", "-f", "stdout", "-d2")
	}
	// OpenSM has only queued its writes when it says so, which is to its advantage. Weft has had them confirmed.
	return [2]manager{{ours, "the subnet is up", "after=repair", ""}, {theirs, "SUBNET UP", "tables configured", "SUBNET UP"}}
}

// A duel gives each manager a new simulator for every trial.
type duel struct {
	plan    func() *ibsim.Plan
	trial   func(context.Context, arena) (outing, error)
	speedUp float64
	leaner  int64 // how many times less memory Weft is to take; 0 for any
}

type arena struct {
	manager
	plan *ibsim.Plan
	sim  *ibsim.Simulator
	dir  string
}

// rounds has both do something so many times.
func rounds[T any](ctx context.Context, plan *ibsim.Plan, count int, trial func(context.Context, arena) (T, error)) ([][2]T, error) {
	runs := make([][2]T, count)
	return runs, withCommand(ctx, func(weft string) error {
		for i := range runs {
			for side, c := range managers(weft) {
				if err := withSimulator(ctx, plan, func(sim *ibsim.Simulator, dir string) (err error) {
					runs[i][side], err = trial(ctx, arena{c, plan, sim, dir})
					return err
				}); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (c duel) measure(ctx context.Context) ([]line, error) {
	runs, err := rounds(ctx, c.plan(), *pairs, c.trial)
	if err != nil {
		return nil, err
	}
	l, median := compareOutings(runs, "OpenSM", c.speedUp)
	if median[0].megabytes > 0 {
		l.weft += fmt.Sprintf(", %d MB", median[0].megabytes)
		l.peer += fmt.Sprintf(", %d MB", median[1].megabytes)
	}
	if c.leaner > 0 {
		l.target += fmt.Sprintf(", ≤ 1/%d of the memory", c.leaner)
	}
	if c.leaner > 0 && median[0].megabytes*c.leaner > median[1].megabytes {
		l.verdict = verdict(false)
	}
	return []line{l}, nil
}

func (c duel) spread(ctx context.Context) ([]line, error) {
	runs, err := rounds(ctx, c.plan(), 1, func(ctx context.Context, a arena) (int, error) {
		if _, err := bringUp(ctx, a); err != nil {
			return 0, err
		}
		return a.busiest(ctx)
	})
	if err != nil {
		return nil, err
	}
	ours, theirs := runs[0][0], runs[0][1]
	return []line{{
		weft: fmt.Sprint(ours), peer: fmt.Sprint("OpenSM ", theirs), ratio: fmt.Sprintf("%.2f", float64(ours)/float64(theirs)),
		target: "≤ 1", verdict: verdict(ours <= theirs),
	}}, nil
}

// busiest also fails unless the routes are whole.
func (a arena) busiest(ctx context.Context) (int, error) {
	fabric, err := a.sim.ReadBack(ctx)
	if err != nil {
		return 0, err
	}
	return fabric.Busiest()
}

func bringUp(ctx context.Context, a arena) (outing, error) {
	o, err := timeCommand(a.command(ctx, a.sim, a.dir, true))
	if err != nil {
		return o, err
	}
	links, err := a.sim.Tool(ctx, "iblinkinfo", "-l", "-o", "16").Output()
	if active := strings.Count(string(links), "Active/") / 2; err == nil && active != a.plan.Links {
		err = fmt.Errorf("only %d of %d links are active", active, a.plan.Links)
	}
	return o, err
}

func pullCable(ctx context.Context, a arena) (o outing, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	cmd := a.command(ctx, a.sim, a.dir, false)
	output, err := cmd.StdoutPipe()
	if err != nil {
		return o, err
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return o, err
	}
	defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
	log := bufio.NewScanner(output)
	if err := awaitLine(log, a.up); err != nil {
		return o, err
	}
	if _, err := a.busiest(ctx); err != nil { // which also gives the manager time to come to rest
		return o, err
	}
	start := time.Now()
	if err := errors.Join(a.sim.Tell(ctx, `Unlink "L7_3"[14]`), awaitLine(log, a.rerouted)); err != nil {
		return o, err
	}
	if o.took = time.Since(start); a.settled != "" {
		err = awaitLine(log, a.settled)
	}
	if err == nil {
		_, err = a.busiest(ctx)
	}
	return o, err
}

func awaitLine(log *bufio.Scanner, text string) error {
	for log.Scan() {
		if strings.Contains(log.Text(), text) {
			return nil
		}
	}
	return fmt.Errorf("the manager has not said %q: %w", text, io.ErrUnexpectedEOF)
}
