// Package local starts the ranks of a job on this host, and makes sure that none of the job's processes outlives it.
//
// A process cannot clean up after its own SIGKILL, so the work is split between two, and each cleans up if the other dies:
//
//	front        calls [Launch], in the session and process group where the user started it
//	  |            control socket: the Job and then signal numbers go down, and the exit status comes back
//	supervisor   the same executable, which calls [Supervise] in a new session
//	  |            two pipes for the output of each rank
//	ranks        each in its own process group
//
// Because of the new session, a signal from the terminal or to the front's process group reaches only the front, which
// passes it on once. Rank 0 can still read an inherited terminal, since job control applies only to a controlling terminal.
//
// Both processes are child subreapers, so an orphaned descendant becomes their child even if it has called setsid. They
// signal only children that they have not yet reaped, and the process groups of those, so a reused ID is never signalled.
package local

import (
	"errors"
	"fmt"
	"os"
	"strings"
)

// MaxRanks is the most ranks that a job may have. It keeps a mistyped number from exhausting the host.
const MaxRanks = 1024

// A Job is a program to run several times at once.
type Job struct {
	Ranks     int
	Command   []string // the program and its arguments
	Label     bool     // each line of output starts with "[RANK] "
	KeepGoing bool     // a rank that fails does not end the others
}

// Check returns an error if the job has no program, or a number of ranks that is out of range.
func (j Job) Check() error {
	switch {
	case j.Ranks < 1 || j.Ranks > MaxRanks:
		return fmt.Errorf("the number of ranks must be from 1 to %d, and is %d", MaxRanks, j.Ranks)
	case len(j.Command) == 0:
		return errors.New("name a program to run")
	}
	return nil
}

// supervisorFlag is the supervisor's only argument. The number of its control socket follows.
const supervisorFlag = "--supervisor-fd="

// IsSupervisor reports whether [Launch] started this process. If so, main must call [Supervise] and do nothing else.
func IsSupervisor() bool {
	return len(os.Args) == 2 && strings.HasPrefix(os.Args[1], supervisorFlag)
}
