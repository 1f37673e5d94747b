package queuetool

import (
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runProcess runs cmd in a session of its own, so that stopping it stops what it has started, and it cannot wait for input from a
// terminal. It dies with the worker.
func runProcess(cmd *exec.Cmd, input []byte) error {
	file, err := fileWith(input)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	cmd.Stdin = file
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	cancelled := false // Run returns only after Cancel has
	cmd.Cancel = func() error {
		if err := cmd.Process.Signal(syscall.Signal(0)); err != nil { // it has ended by itself
			return err
		}
		cancelled = true
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) // WaitDelay follows in any case
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGCONT)
		return nil
	}
	runtime.LockOSThread() // the kernel sends Pdeathsig when this thread exits
	defer runtime.UnlockOSThread()
	err = cmd.Run()
	if cancelled {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // as a rule none is left
	}
	return err
}

// fileWith returns a file in memory. With a pipe, a process that outlives a killed worker would take part of an item for the whole.
func fileWith(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("weft-item", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "the item")
	if _, err = file.Write(data); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// outputIsGone reports whether the commands write to a pipe without a reader, or to a terminal that has hung up.
func outputIsGone() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdout)}, {Fd: int32(unix.Stderr)}}, 0) // with no events, only those two count
	return n > 0
}
