package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Launch runs the job and returns the status to exit with. If that is not 0, the cause has been written to stderr. An error means
// that the launcher itself failed.
//
// Launch passes this process's signals on to the ranks, so a process runs one job at a time. The context only keeps the job from
// starting: after that, the ranks decide what a signal means.
func Launch(ctx context.Context, job Job, stdin *os.File, stdout, stderr io.Writer) (status int, err error) {
	signals := catchSignals()
	defer signal.Stop(signals)
	if err := errors.Join(job.Check(), ctx.Err()); err != nil {
		return 0, err
	}
	unrelated, err := unrelatedChildren()
	if err != nil {
		return 0, err
	}
	if err := setSubreaper(true); err != nil {
		return 0, err
	}
	defer func() { _ = setSubreaper(false) }()
	supervisor, c, err := startSupervisor(stdin, stdout, stderr)
	if err != nil {
		return 0, fmt.Errorf("starting the supervisor: %w", err)
	}
	defer func() { _ = c.Close() }()
	c.sendJob(job)
	relayUntilExit(signals, c, supervisor)
	if status, ok := c.receiveStatus(); ok {
		return status, nil
	}
	return 0, errors.Join(fmt.Errorf("the supervisor of the ranks died (%v)", supervisor.ProcessState), killChildren(unrelated))
}

// unrelatedChildren returns a test for children that cannot belong to the job that is about to start: those that exist
// already, and those in this process's session.
func unrelatedChildren() (func(pid int) bool, error) {
	earlier, err := children()
	own, _ := unix.Getsid(0)
	return func(pid int) bool {
		session, _ := unix.Getsid(pid)
		return session == own || slices.Contains(earlier, pid)
	}, err
}

func startSupervisor(stdin *os.File, stdout, stderr io.Writer) (*exec.Cmd, control, error) {
	c, inherited, err := newControl()
	if err != nil {
		return nil, control{}, err
	}
	defer func() { _ = inherited.Close() }()
	cmd := &exec.Cmd{
		// The name and the arguments differ from the front's, so that killing the command by name leaves one process to clean up.
		Path:        "/proc/self/exe",
		Args:        []string{"rank-supervisor", fmt.Sprint(supervisorFlag, inherited.Fd())},
		Stdin:       stdin,
		Stdout:      stdout,
		Stderr:      stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, control{}, errors.Join(err, c.Close())
	}
	return cmd, c, nil
}

// relayUntilExit passes on signals until the supervisor has exited.
func relayUntilExit(signals <-chan os.Signal, c control, supervisor *exec.Cmd) {
	exited := make(chan error, 1)
	go func() { exited <- supervisor.Wait() }()
	for {
		select {
		case sig := <-signals:
			c.sendSignal(sig.(unix.Signal))
			if sig == unix.SIGTSTP { // the shell waits for this process to stop, and Go cannot restore the default action
				_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
			}
		case <-exited:
			return
		}
	}
}
