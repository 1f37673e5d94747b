package sys

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// YieldCPU offers this thread's processor to another thread that is ready to run.
func YieldCPU() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// CPU returns the number of the processor on which this thread has just run, or -1 if that is unknown.
func CPU() int {
	cpu, _ := getcpu()
	return cpu
}

// NUMANode is CPU for that processor's NUMA node.
func NUMANode() int {
	_, node := getcpu()
	return node
}

func getcpu() (cpu, node int) {
	var c, n uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&c)), uintptr(unsafe.Pointer(&n)), 0); errno != 0 {
		return -1, -1
	}
	return int(c), int(n)
}

// Nap has this thread sleep for the shortest time that makes it leave its processor.
func Nap() {
	length := unix.NsecToTimespec(int64(time.Microsecond))
	_, _, _ = unix.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&length)), 0, 0)
}

// PollEpoll returns the events that an epoll set has now, as many as fit in buf.
func PollEpoll(fd int, buf []unix.EpollEvent) []unix.EpollEvent {
	n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(fd), uintptr(unsafe.Pointer(&buf[0])),
		uintptr(len(buf)), 0, 0, 0)
	if errno != 0 {
		return nil
	}
	return buf[:n]
}

// ControlEpoll is epoll_ctl for events that carry their descriptor.
func ControlEpoll(set, op, fd int, events uint32) error {
	return unix.EpollCtl(set, op, fd, &unix.EpollEvent{Events: events, Fd: int32(fd)})
}

// SignalEventfd adds one to an eventfd.
func SignalEventfd(fd int) {
	one := uint64(1)
	_, _, _ = unix.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&one)), 8)
}

// SetTimerfd has a timerfd go off once, after a time.
func SetTimerfd(fd int, after time.Duration) {
	spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(after))}
	_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, uintptr(fd), 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}
