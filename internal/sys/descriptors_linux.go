package sys

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Weft leaves the highest descriptor numbers to the program: an eighth of its limit, and at most maxReserve. The kernel
// gives out the lowest free number, so a new descriptor is among them only if all the others are in use.
const maxReserve = 64

// CheckDescriptor returns nil if fd, which is new, leaves the program its reserve. Otherwise the caller must close it,
// and the error is an EMFILE that names the limit.
func CheckDescriptor(fd int) error {
	limit := MaxDescriptors()
	if reserve := min(limit/8, maxReserve); limit > 0 && uint64(fd) >= limit-reserve {
		return fmt.Errorf("%w, %w", NameLimit(unix.EMFILE), ReserveError(reserve))
	}
	return nil
}

// CheckConn is CheckDescriptor for a socket of package net.
func CheckConn(c syscall.Conn) error { return WithFD(c, CheckDescriptor) }

// CheckRoom returns the error of CheckDescriptor unless n more descriptors could be opened now.
func CheckRoom(n int) error {
	for range n {
		fd, err := SpareFD()
		if err != nil {
			return err
		}
		defer CloseFD(fd)
	}
	return nil
}

// SpareFD returns a descriptor that is good for nothing but to be closed when one is needed.
func SpareFD() (int, error) {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	return OutsideReserve("eventfd", fd, err)
}

// Dup returns a second descriptor for c, which Go's poller does not watch and children do not inherit.
func Dup(c syscall.Conn) (dup int, err error) {
	err = WithFD(c, func(fd int) error {
		dup, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		dup, err = OutsideReserve("dup", dup, err)
		return err
	})
	return dup, err
}

// OutsideReserve takes the results of a system call that opens a descriptor, and closes one that is the program's.
func OutsideReserve(call string, fd int, err error) (int, error) {
	if err != nil {
		return -1, NameLimit(os.NewSyscallError(call, err))
	}
	if err := CheckDescriptor(fd); err != nil {
		CloseFD(fd)
		return -1, err
	}
	return fd, nil
}
