package ibsim

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Missing names the tools that are not installed, or returns "".
func Missing() string {
	for _, tool := range []string{"ibsim", "ibsim-run", "opensm", "ibnetdiscover", "ibdmchk"} {
		if _, err := exec.LookPath(tool); err != nil {
			return tool + " on PATH, from the packages ibsim-utils, opensm, infiniband-diags and ibutils"
		}
	}
	return ""
}

// A Simulator is one that is running.
type Simulator struct {
	Socket string

	dir     string
	cmd     *exec.Cmd
	console io.Writer
	marks   chan struct{}
}

// mark is no command, so that the console complains of it.
const mark = "weftmark"

// Start starts a simulator of a fabric, which keeps its files in dir. The options are those of ibsim.
func Start(ctx context.Context, dir, fabric string, options ...string) (*Simulator, error) {
	s := &Simulator{Socket: "weft" + rand.Text()[:12], dir: dir, marks: make(chan struct{}, 1)}
	if err := os.WriteFile(filepath.Join(dir, "fabric.net"), []byte(fabric), 0o600); err != nil {
		return nil, err
	}
	size := func(least, perLine int) string { return fmt.Sprint(least + perLine*strings.Count(fabric, "\n")/4) }
	usual := []string{"-s", "-N", size(100, 1), "-S", size(100, 1), "-P", size(5000, 4), "-L", "49152"}
	s.cmd = s.command(ctx, "ibsim", slices.Concat(usual, options, []string{"fabric.net"})...)
	console, inErr := s.cmd.StdinPipe()
	output, outErr := s.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	s.console = console
	go s.watch(output)
	if err := s.Tell(ctx); err != nil { // the console is read only once the sockets are bound
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Simulator) watch(output io.Reader) {
	defer close(s.marks)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if bytes.Contains(lines.Bytes(), []byte(mark)) {
			s.marks <- struct{}{}
		}
	}
}

// Tell gives the console commands, such as `Unlink "L1"[3]`, and waits until it has done them.
func (s *Simulator) Tell(ctx context.Context, commands ...string) error {
	if len(commands) == 0 {
		commands = []string{""}
	}
	for _, command := range commands {
		if _, err := fmt.Fprintf(s.console, "%s\n%s\n", command, mark); err != nil {
			return err
		}
		select {
		case _, ok := <-s.marks:
			if !ok {
				return errors.New("ibsim has ended")
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *Simulator) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.WaitDelay = s.dir, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} // left alone, the simulator spins and the tools wait for ever
	cmd.Env = append(os.Environ(), "IBSIM_SOCKNAME="+s.Socket, "OSM_CACHE_DIR="+s.dir, "OSM_TMP_DIR="+s.dir)
	return cmd
}

// Tool returns the command for a program that is to see the simulated fabric.
func (s *Simulator) Tool(ctx context.Context, args ...string) *exec.Cmd {
	return s.command(ctx, "ibsim-run", args...)
}

// Manager returns the command for OpenSM.
func (s *Simulator) Manager(ctx context.Context, args ...string) *exec.Cmd {
	return s.Tool(ctx, append([]string{"opensm", "-f", filepath.Join(s.dir, "opensm.log"), "--maxsmps", "32"}, args...)...)
}

// Stop ends the simulator.
func (s *Simulator) Stop() { _, _ = s.cmd.Process.Kill(), s.cmd.Wait() }
