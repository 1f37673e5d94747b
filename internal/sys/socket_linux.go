package sys

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The calls on the message path are raw: they never block, and telling the scheduler about them would
// wake its monitor thread.

// SendByte writes one byte to a socket, if it has room. It reports false if the other end has hung up.
func SendByte(fd int) bool {
	var b byte
	_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&b)), 1,
		unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	return errno != unix.EPIPE && errno != unix.ECONNRESET
}

// DiscardBytes reads and drops as many bytes as SendByte can queue on a socket.
func DiscardBytes(fd int) {
	var b [1024]byte
	_, _, _ = unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&b)), uintptr(len(b)),
		unix.MSG_DONTWAIT, 0, 0)
}

// SendFile is SendByte with a copy of the descriptor file. It reports whether that is on its way.
func SendFile(socket, file int) bool {
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(file), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) == nil
}

// ReceiveFile is DiscardBytes that returns the first descriptor that came with them, or -1.
func ReceiveFile(socket int) int {
	var b [1024]byte
	control := make([]byte, unix.CmsgLen(4)) // the kernel drops those that do not fit
	_, n, _, _, err := unix.Recvmsg(socket, b[:], control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil || n < len(control) {
		return -1
	}
	DiscardBytes(socket) // a descriptor ends a read
	return int(*View[int32](control[unix.CmsgLen(0):]))
}

// CloseFD closes a descriptor through which nothing is left to be written.
func CloseFD(fd int) { _ = unix.Close(fd) }

// Hangup ends a socket at once. Closing does not, while a child between fork and exec has a copy.
func Hangup(fd int) { _ = unix.Shutdown(fd, unix.SHUT_RDWR) }

// HangupConn is Hangup for a socket of package net.
func HangupConn(c syscall.Conn) {
	_ = WithFD(c, func(fd int) error {
		Hangup(fd)
		return nil
	})
}

// Readable reports whether a socket has something to read or to accept.
func Readable(c syscall.Conn) bool {
	return askFD(c, func(fd int) bool { return PollNow([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}) })
}

// askFD is WithFD for a question, to which the answer is no once c is closed.
func askFD(c syscall.Conn, question func(fd int) bool) (yes bool) {
	_ = WithFD(c, func(fd int) error {
		yes = question(fd)
		return nil
	})
	return yes
}

// WithFD calls f with the descriptor of c, which stays open meanwhile.
func WithFD(c syscall.Conn, f func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var inner error
	if err := raw.Control(func(fd uintptr) { inner = f(int(fd)) }); err != nil {
		return err
	}
	return inner
}

// Disconnected reports whether a TCP connection is over in both directions, as after a reset.
func Disconnected(c syscall.Conn) bool {
	return errors.Is(WithFD(c, func(fd int) error {
		_, err := unix.Getpeername(fd)
		return err
	}), unix.ENOTCONN)
}

// PeerCredentials returns who was at the other end of a Unix socket when it connected or listened, as
// this process's namespaces see them. The primary group comes first.
func PeerCredentials(c syscall.Conn) (pid, uid int, gids []int, err error) {
	err = WithFD(c, func(fd int) error {
		cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err != nil {
			return os.NewSyscallError("getsockopt SO_PEERCRED", err)
		}
		pid, uid, gids = int(cred.Pid), int(cred.Uid), append([]int{int(cred.Gid)}, peerGroups(fd)...)
		return nil
	})
	return pid, uid, gids, err
}

// peerGroups returns the supplementary groups of a socket's peer, or none if the kernel cannot tell.
func peerGroups(fd int) []int {
	size := uint32(32 * 4)
	for {
		raw := make([]uint32, size/4)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(&raw[0])), uintptr(unsafe.Pointer(&size)), 0)
		if errno == unix.ERANGE { // size now says how much it takes
			continue
		}
		if errno != 0 {
			return nil
		}
		groups := make([]int, size/4)
		for i := range groups {
			groups[i] = int(raw[i])
		}
		return groups
	}
}
