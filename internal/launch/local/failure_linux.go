package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"

	"golang.org/x/sys/unix"
)

// Exit statuses follow the shell's conventions.
const (
	statusError         = 1
	statusNotExecutable = 126
	statusNotFound      = 127
	statusSignalBase    = 128
)

// A failure is why a job did not succeed. The zero value means success.
type failure struct {
	status  int
	message string // empty if there is nothing to report
}

func rankFailure(rank int, ws unix.WaitStatus) failure {
	if !ws.Signaled() {
		return failure{ws.ExitStatus(), fmt.Sprintf("rank %d exited with status %d", rank, ws.ExitStatus())}
	}
	sig := ws.Signal()
	name := unix.SignalName(sig)
	if name == "" {
		name = fmt.Sprintf("signal %d", sig)
	}
	return failure{statusSignalBase + int(sig), fmt.Sprintf("rank %d was killed by %s", rank, name)}
}

// startFailure tells a bad program from a host that is out of resources.
func startFailure(program string, rank int, err error) failure {
	cause := err
	for errors.Unwrap(cause) != nil { // the wrappers only repeat the program's name
		cause = errors.Unwrap(cause)
	}
	message := fmt.Sprintf("cannot run %q: %v", program, cause)
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return failure{statusNotFound, message}
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ENOMEM), errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return failure{statusError, fmt.Sprintf("cannot start rank %d: %v", rank, cause)}
	}
	return failure{statusNotExecutable, message}
}

// outputFailure is silent about a closed pipe, as other commands are in front of head.
func outputFailure(err error) failure {
	if errors.Is(err, unix.EPIPE) {
		return failure{status: statusSignalBase + int(unix.SIGPIPE)}
	}
	return launcherFailure(err)
}

func launcherFailure(err error) failure { return failure{statusError, err.Error()} }
