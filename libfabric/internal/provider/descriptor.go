//go:build linux

package provider

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// A descriptor is the wait object FI_WAIT_FD: an eventfd that the program polls. Its owner's lock guards it.
type descriptor struct {
	fd             int
	isOpen, raised bool
}

func (d *descriptor) open() (fd int, err error) {
	if !d.isOpen {
		d.fd, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
		d.isOpen = err == nil
	}
	return d.fd, err
}

// raise makes it readable, and lower undoes that. Neither can fail on an eventfd whose count is 0 or 1.
func (d *descriptor) raise() {
	if d.isOpen && !d.raised {
		_, _ = unix.Write(d.fd, binary.NativeEndian.AppendUint64(nil, 1))
		d.raised = true
	}
}

func (d *descriptor) lower() {
	if d.raised {
		_, _ = unix.Read(d.fd, make([]byte, 8))
		d.raised = false
	}
}

func (d *descriptor) close() error {
	if !d.isOpen {
		return nil
	}
	return unix.Close(d.fd)
}
