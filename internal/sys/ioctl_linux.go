package sys

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Ioctl makes a request whose argument is a structure without pointers, which the kernel may change.
func Ioctl(fd int, request uintptr, argument []byte) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(&argument[0]))); errno != 0 {
		return errno
	}
	return nil
}
