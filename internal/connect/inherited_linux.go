package connect

import (
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/internal/sys"
)

var errWrongType = errors.New("it is neither a TCP socket nor a Unix stream socket; in a socket unit, use ListenStream=")

// listeningAddr returns where fd listens, or why it cannot serve as a listener. It changes nothing.
func listeningAddr(fd int) (net.Addr, error) {
	name, err := unix.Getsockname(fd)
	option := func(which int) int {
		value, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, which) // an option that a socket lacks is off
		return value
	}
	switch {
	case errors.Is(err, unix.EBADF), errors.Is(err, unix.ENOTSOCK):
		return nil, fmt.Errorf("no socket was passed there: %w", err)
	case option(unix.SO_TYPE) != unix.SOCK_STREAM:
		return nil, errWrongType
	case option(unix.SO_ACCEPTCONN) == 0:
		return nil, errors.New("the socket does not listen; in a socket unit, use Accept=no")
	}
	protocol := option(unix.SO_PROTOCOL)
	isTCP := protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_MPTCP // package net listens with the latter by default
	switch name := name.(type) {
	case *unix.SockaddrUnix:
		// Connections inherit these options, and their control messages would displace the descriptors that peers send.
		if option(unix.SO_PASSCRED)|option(unix.SO_PASSSEC)|option(unix.SO_PASSPIDFD) != 0 {
			return nil, errors.New("the socket has SO_PASSCRED, SO_PASSSEC or SO_PASSPIDFD set; " +
				"in a socket unit, leave out PassCredentials= and PassSecurity=")
		}
		return &net.UnixAddr{Net: "unix", Name: name.Name}, nil
	case *unix.SockaddrInet4:
		if isTCP {
			return &net.TCPAddr{IP: name.Addr[:], Port: name.Port}, nil
		}
	case *unix.SockaddrInet6:
		if isTCP {
			return &net.TCPAddr{IP: name.Addr[:], Port: name.Port, Zone: zoneName(name.ZoneId)}, nil
		}
	}
	return nil, errWrongType
}

func zoneName(index uint32) string {
	if index == 0 {
		return ""
	}
	return strconv.FormatUint(uint64(index), 10)
}

// adopt returns a listener on a duplicate of fd. The original stays open, since the program may listen on it again or
// hand it to its successor, but no other child inherits it.
func adopt(fd int) (net.Listener, error) {
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if dup, err = sys.OutsideReserve("dup", dup, err); err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(dup), "inherited socket")
	defer func() { _ = file.Close() }()
	l, err := net.FileListener(file)
	if err != nil {
		return nil, cause(err)
	}
	// A dialler's SO_PEERCRED shows whoever last called listen, which so far is the parent. The kernel lowers the
	// backlog to net.core.somaxconn.
	if _, local := l.(*net.UnixListener); local {
		if err := unix.Listen(dup, math.MaxInt32); err != nil {
			return nil, errors.Join(os.NewSyscallError("listen", err), l.Close())
		}
	}
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETFD, unix.FD_CLOEXEC); err != nil {
		return nil, errors.Join(os.NewSyscallError("fcntl", err), l.Close())
	}
	return sharedSocket{l}, nil
}

// A sharedSocket is a listening socket that other processes have too.
type sharedSocket struct{ net.Listener }

func (s sharedSocket) SyscallConn() (syscall.RawConn, error) {
	return s.Listener.(syscall.Conn).SyscallConn()
}

// Accept sets O_NONBLOCK again, which all those processes share. Package os/exec and systemd clear it when they pass the
// socket on, and Close cannot interrupt an accept that blocks in the kernel.
func (s sharedSocket) Accept() (net.Conn, error) {
	_ = sys.WithFD(s, func(fd int) error { return unix.SetNonblock(fd, true) }) // Accept reports a closed socket
	return s.Listener.Accept()
}
