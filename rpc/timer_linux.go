package rpc

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A timer is a timerfd on Go's poller, since Go's own timers are a millisecond late in a process that is otherwise idle.
type timer struct {
	fd   int
	file *os.File
}

func newTimer(fire func()) (*timer, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC|unix.TFD_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	t := &timer{fd, os.NewFile(uintptr(fd), "timerfd")}
	go func() {
		var count [8]byte
		for {
			if _, err := t.file.Read(count[:]); err != nil {
				return
			}
			fire()
		}
	}()
	return t, nil
}

func (t *timer) set(after time.Duration) {
	_ = unix.TimerfdSettime(t.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(after))}, nil) // the arguments are valid
}

func (t *timer) close() { _ = t.file.Close() }
