package local

import (
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// signalBacklog is how many signals may wait to be passed on.
const signalBacklog = 64

// terminating has the signals that ask a program to exit.
var terminating = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT}

// ignoredAtStart is read before main runs, because signal.Notify erases the answer. The Go runtime has by then replaced
// an inherited SIG_IGN for the other terminating signals, and for SIGUSR1 and SIGUSR2.
var ignoredAtStart = map[os.Signal]bool{
	unix.SIGINT: signal.Ignored(unix.SIGINT),
	unix.SIGHUP: signal.Ignored(unix.SIGHUP),
}

// catchSignals catches the signals that are passed on to the ranks. Those that were ignored at start stay ignored, and
// child processes inherit that.
func catchSignals() chan os.Signal {
	caught := make(chan os.Signal, signalBacklog)
	for _, sig := range append(slices.Clip(terminating), unix.SIGUSR1, unix.SIGUSR2, unix.SIGCONT) {
		if ignoredAtStart[sig] {
			signal.Ignore(sig)
		} else {
			signal.Notify(caught, sig)
		}
	}
	if stopsOnSIGTSTP() {
		signal.Notify(caught, unix.SIGTSTP)
	}
	return caught
}

// stopsOnSIGTSTP reports whether Ctrl-Z would stop this process by default. It would not in the session leader's process
// group, as under ssh -t, where no shell could continue it.
func stopsOnSIGTSTP() bool {
	session, _ := unix.Getsid(0)
	return session != unix.Getpgrp() && !ignoredByKernel(unix.SIGTSTP)
}

// ignoredByKernel is for the job control signals, of which signal.Ignored does not know the inherited state.
func ignoredByKernel(sig unix.Signal) bool {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nSigIgn:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	mask, err := strconv.ParseUint(digits, 16, 64)
	return err == nil && mask&(1<<(sig-1)) != 0
}
