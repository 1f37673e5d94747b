package perf

import (
	"golang.org/x/sys/unix"
)

func kernelRelease() string {
	var name unix.Utsname
	err := unix.Uname(&name)
	if err != nil {
		return unknown
	}
	return unix.ByteSliceToString(name.Release[:])
}

func lockedMemoryLimit() string {
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit)
	switch {
	case err != nil:
		return unknown
	case limit.Cur == unix.RLIM_INFINITY:
		return "unlimited"
	}
	return Size(limit.Cur).String()
}
