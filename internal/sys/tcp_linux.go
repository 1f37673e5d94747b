package sys

import (
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ErrTimedOut is what a socket gives when the kernel's own probes have gone unanswered.
const ErrTimedOut = unix.ETIMEDOUT

// socketChannel stands for all sockets, for the race detector.
const socketChannel = 0

// Send writes as much of first and then second as a socket has room for.
func Send(fd int, first, second []byte) (int, error) {
	RaceRelease(socketChannel)
	n, errno := transfer(unix.SYS_SENDTO, unix.SYS_SENDMSG, fd, first, second)
	if errno != 0 && errno != unix.EAGAIN {
		return 0, os.NewSyscallError("send", errno)
	}
	return n, nil
}

// Receive reads what has come on a socket, to first and then second. At the end of the stream the error is io.EOF.
func Receive(fd int, first, second []byte) (int, error) {
	n, errno := transfer(unix.SYS_RECVFROM, unix.SYS_RECVMSG, fd, first, second)
	RaceAcquire(socketChannel)
	switch {
	case errno == 0 && n == 0:
		return 0, io.EOF
	case errno != 0 && errno != unix.EAGAIN:
		return 0, os.NewSyscallError("recv", errno)
	}
	return n, nil
}

// transfer makes the system call for one buffer, which is cheaper, or that for two.
func transfer(forOne, forTwo uintptr, fd int, first, second []byte) (int, unix.Errno) {
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	if len(first) == 0 {
		first, second = second, nil
	}
	var n uintptr
	var errno unix.Errno
	if len(second) == 0 {
		n, _, errno = unix.RawSyscall6(forOne, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(first))), uintptr(len(first)), flags, 0, 0)
	} else {
		vector := [...]unix.Iovec{{Base: &first[0]}, {Base: &second[0]}}
		vector[0].SetLen(len(first))
		vector[1].SetLen(len(second))
		message := unix.Msghdr{Iov: &vector[0], Iovlen: 2}
		n, _, errno = unix.RawSyscall(forTwo, uintptr(fd), uintptr(unsafe.Pointer(&message)), flags)
	}
	if errno != 0 {
		return 0, errno
	}
	return int(n), 0
}

// PollNow is poll without waiting. It reports whether any of fds has events.
func PollNow(fds []unix.PollFd) bool {
	var zero unix.Timespec
	n, _, errno := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&zero)), 0, 0, 0)
	return errno == 0 && n > 0
}

// Writable reports whether a third of a socket's buffer is free, or it has failed.
func Writable(fd int) bool { return PollNow([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}) }

// ShutWrite ends what a socket sends.
func ShutWrite(fd int) { _ = unix.Shutdown(fd, unix.SHUT_WR) }

// CloseGently closes a TCP socket so that what was written still leaves. With anything unread, closing would send
// a reset instead.
func CloseGently(fd int) {
	ShutWrite(fd) // a child between fork and exec may have a copy
	// MSG_TRUNC drops the bytes, and needs no buffer.
	_, _, _ = unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), 0, 1<<30, unix.MSG_DONTWAIT|unix.MSG_TRUNC, 0, 0)
	CloseFD(fd)
}

// Abort ends a TCP connection that is given up. What has come can still be read, and closing drops what has not left.
func Abort(fd int) {
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	Hangup(fd)
}

// SetBuffers fixes the size of a socket's buffers, as far as the kernel's limits allow.
func SetBuffers(fd, bytes int) {
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, bytes)
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, bytes)
}

// LimitBackoff has a TCP socket try again at least so often, as far as the kernel lets it: from Linux 6.15, and
// between a second and two minutes.
func LimitBackoff(fd int, limit time.Duration) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_RTO_MAX_MS, int(min(max(limit, time.Second), 2*time.Minute).Milliseconds()))
}

// Undelivered is Unacknowledged for a socket of package net.
func Undelivered(c syscall.Conn) bool { return askFD(c, Unacknowledged) }

// Unacknowledged reports whether a TCP connection that is still alive has something that its peer's kernel has not.
// Closing too early loses data, so this does not rest on TCPStateOf, of which an emulator may give only zeros.
func Unacknowledged(fd int) bool {
	const closed = unix.BPF_TCP_CLOSE
	if tcpInfo(fd).State == closed {
		return false
	}
	var bytes int32
	_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCOUTQ, uintptr(unsafe.Pointer(&bytes)))
	return errno != 0 || bytes != 0
}

// tcpInfo returns zeros if the kernel does not tell. Unlike unix.GetsockoptTCPInfo, it does not allocate.
func tcpInfo(fd int) (info unix.TCPInfo) {
	size := uint32(unix.SizeofTCPInfo)
	_, _, _ = unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.IPPROTO_TCP, unix.TCP_INFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return info
}

// A TCPState is what the kernel knows of a connection's peer.
type TCPState struct {
	InFlight                bool          // something is sent and unacknowledged
	Silent                  time.Duration // since the last acknowledgement or data
	SegmentsIn, SegmentsOut uint32
}

// TCPStateOf returns the zero state if the kernel does not tell.
func TCPStateOf(fd int) TCPState {
	info := tcpInfo(fd)
	return TCPState{
		InFlight:   info.Unacked > 0,
		Silent:     time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond,
		SegmentsIn: info.Segs_in, SegmentsOut: info.Segs_out,
	}
}
