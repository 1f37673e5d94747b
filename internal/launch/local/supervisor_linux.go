package local

import (
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// grace is how long the ranks of a job that is ending have between SIGTERM and SIGKILL.
const grace = 2 * time.Second

// A supervisor runs one job. A single goroutine starts, signals and reaps the ranks, so it never signals one that is reaped.
type supervisor struct {
	job     Job
	front   frontEvents
	out     *output
	running ranks

	failure     failure          // the first
	sentSIGTERM bool             // for any reason
	graceOver   <-chan time.Time // nil unless the job is ending
}

// Supervise runs the job that the front sends. The process must exit when it returns.
func Supervise() error {
	runtime.LockOSThread() // for ranks.start
	// Signals count only if they come through the front, and a closed pipe must give EPIPE. The signals are caught and dropped,
	// because the ranks would inherit SIG_IGN.
	signal.Notify(catchSignals(), unix.SIGPIPE)
	fd, err := strconv.ParseUint(strings.TrimPrefix(os.Args[1], supervisorFlag), 10, 31)
	if err != nil {
		return fmt.Errorf("finding the control socket: %w", err)
	}
	unix.CloseOnExec(int(fd))
	c := controlAt(int(fd))
	job, front, err := c.receiveJob()
	if err != nil {
		return err
	}
	if err := setSubreaper(true); err != nil {
		return err
	}
	s := supervisor{job: job, front: front, out: newOutput(os.Stdout, os.Stderr), running: ranks{}}
	c.sendStatus(s.run())
	return nil
}

func (s *supervisor) run() (status int) {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	s.startRanks()
	s.awaitRanks(exits)
	if err := killChildren(func(int) bool { return false }); err != nil {
		s.fail(launcherFailure(err))
	}
	return s.awaitOutput()
}

// startRanks leaves signals queued, so that they reach the last rank too.
func (s *supervisor) startRanks() {
	program := s.job.Command[0]
	path, err := findProgram(program)
	if err != nil {
		s.fail(startFailure(program, 0, err))
		return
	}
	env, err := jobEnvironment(s.job.Ranks)
	if err != nil {
		s.fail(launcherFailure(err))
		return
	}
	for rank := 0; rank < s.job.Ranks && !s.ending() && !s.frontGone(); rank++ {
		if err := s.running.start(rank, path, s.job, env, s.out); err != nil {
			s.fail(startFailure(program, rank, err))
		}
		s.reap()
	}
}

// awaitRanks returns when the last rank has exited, or the front has died.
func (s *supervisor) awaitRanks(exits <-chan os.Signal) {
	for len(s.running) > 0 {
		select {
		case <-exits:
			s.reap()
		case sig := <-s.front.signals:
			s.signal(sig)
		case err := <-s.out.errors:
			s.fail(outputFailure(err))
		case <-s.graceOver:
			s.signal(unix.SIGKILL)
		case <-s.front.gone:
			return
		}
	}
}

// awaitOutput delivers the remaining output, reports the failure, and returns the job's status. The reader may never take the
// output, so a terminating signal or the front's death ends the wait.
func (s *supervisor) awaitOutput() (status int) {
	done := make(chan int, 1)
	go func() {
		f := s.failure
		if err := s.out.drain(); err != nil {
			f = cmp.Or(f, outputFailure(err))
		}
		if f.message != "" {
			s.out.report(f.message)
		}
		done <- f.status
	}()
	for {
		select {
		case status := <-done:
			return status
		case sig := <-s.front.signals:
			if slices.Contains(terminating, os.Signal(sig)) {
				return awaitBriefly(done, cmp.Or(s.failure.status, statusSignalBase+int(sig)))
			}
		case <-s.front.gone:
			return statusError
		}
	}
}

// awaitBriefly keeps a signal that arrives just after the last rank's exit from discarding output that is being read.
func awaitBriefly(done <-chan int, otherwise int) int {
	select {
	case status := <-done:
		return status
	case <-time.After(grace):
		return otherwise
	}
}

func (s *supervisor) reap() {
	switch f := s.running.reap(); {
	case f.status == 0:
	case s.job.KeepGoing:
		s.failure = cmp.Or(s.failure, f)
	default:
		s.fail(f)
	}
}

// fail records the failure if it is the first, and begins to end the job.
func (s *supervisor) fail(f failure) {
	s.failure = cmp.Or(s.failure, f)
	if s.ending() {
		return
	}
	s.graceOver = time.After(grace)
	if !s.sentSIGTERM { // many programs skip their cleanup on a second SIGTERM
		s.signal(unix.SIGTERM)
	}
}

func (s *supervisor) signal(sig unix.Signal) {
	s.sentSIGTERM = s.sentSIGTERM || sig == unix.SIGTERM
	s.running.signal(sig)
}

func (s *supervisor) ending() bool { return s.graceOver != nil }

func (s *supervisor) frontGone() bool {
	select {
	case <-s.front.gone:
		return true
	default:
		return false
	}
}
