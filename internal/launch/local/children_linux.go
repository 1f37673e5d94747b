package local

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// reapInterval is how long killChildren lets killed processes exit before it looks again.
const reapInterval = 2 * time.Millisecond

// setSubreaper decides whether orphaned descendants become children of this process.
func setSubreaper(on bool) error {
	var value uintptr
	if on {
		value = 1
	}
	return os.NewSyscallError("prctl PR_SET_CHILD_SUBREAPER", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, value, 0, 0, 0))
}

// children returns the IDs of this process's children, including zombies. It tests every process, because not all
// kernels have /proc/PID/task/TID/children.
func children() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && isChild(pid) {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}

func isChild(pid int) bool {
	return unix.Waitid(unix.P_PID, pid, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == nil
}

// killChildren kills and reaps all children that are not spared. A subreaper inherits their children in turn, so it repeats
// until none is left. It does not wait for a process that it may not signal, such as one that sudo started.
func killChildren(spare func(pid int) bool) error {
	for {
		pids, err := children()
		if err != nil {
			return err
		}
		found := false
		for _, pid := range slices.DeleteFunc(pids, spare) {
			killed := unix.Kill(pid, unix.SIGKILL) == nil
			// A blocking wait would never return for a child whose tracer is still to be killed.
			reaped, _ := unix.Wait4(pid, nil, unix.WNOHANG, nil)
			found = found || killed || reaped == pid
		}
		if !found {
			return nil
		}
		time.Sleep(reapInterval)
	}
}
