package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// ranks maps the process ID of each rank that has not been reaped to its number.
type ranks map[int]int

// findProgram searches PATH as a shell does, which includes the working directory if PATH names it.
func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if errors.Is(err, exec.ErrDot) {
		return path, nil
	}
	return path, err
}

// start starts one rank. The kernel sends Pdeathsig when the calling thread exits, so the goroutine must be locked to its thread.
func (r ranks) start(rank int, path string, job Job, env []string, out *output) error {
	stdin := os.Stdin
	if rank > 0 {
		null, err := os.Open(os.DevNull)
		if err != nil {
			return err
		}
		defer func() { _ = null.Close() }()
		stdin = null
	}
	var label string
	if job.Label {
		label = fmt.Sprintf("[%d] ", rank)
	}
	files := []*os.File{stdin}
	for _, to := range []*sink{out.stdout, out.stderr} {
		pipe, err := out.newPipe(to, label)
		if err != nil {
			return err
		}
		defer func() { _ = pipe.Close() }()
		files = append(files, pipe)
	}
	process, err := os.StartProcess(path, job.Command, &os.ProcAttr{
		Env:   rankEnvironment(env, rank),
		Files: files,
		Sys:   &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL},
	})
	if err != nil {
		return err
	}
	r[process.Pid] = rank
	return process.Release()
}

// signal sends sig to each rank's process group, as a terminal would, so that it also reaches a program behind a wrapper script.
func (r ranks) signal(sig unix.Signal) {
	for pid := range r {
		if group, _ := unix.Getpgid(pid); group == pid {
			_ = unix.Kill(-pid, sig)
		} else { // the rank has left its group
			_ = unix.Kill(pid, sig)
		}
	}
}

// reap collects every child that has exited, including orphans, and returns the first failure of a rank among them.
func (r ranks) reap() (first failure) {
	for {
		var ws unix.WaitStatus
		pid, _ := unix.Wait4(-1, &ws, unix.WNOHANG, nil)
		if pid <= 0 {
			return first
		}
		if rank, ok := r[pid]; ok && ws.ExitStatus() != 0 && first.status == 0 {
			first = rankFailure(rank, ws)
		}
		delete(r, pid)
	}
}
