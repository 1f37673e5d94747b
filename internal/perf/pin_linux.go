package perf

import (
	"os"

	"golang.org/x/sys/unix"
)

// PinThread confines the calling thread, and what it starts, to one CPU.
func PinThread(cpu int) error {
	var set unix.CPUSet
	set.Set(cpu)
	return os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &set))
}
