package queuetool

import (
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// runProcess runs cmd in a process group of its own, so that stopping it stops what it has started. It dies with the worker.
func runProcess(cmd *exec.Cmd, input []byte) error {
	file, err := fileWith(input)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	cmd.Stdin = file
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cancelled := false // Run returns only after Cancel has
	cmd.Cancel = func() error {
		if err := cmd.Process.Signal(syscall.Signal(0)); err != nil { // it has ended by itself
			return err
		}
		cancelled = true
		return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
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
